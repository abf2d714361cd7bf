"""The AWS resources that declare one entry of their parent, and the IDs that import them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from driftgate_adapters.backends.terraform import children, entries
from driftgate_adapters.backends.terraform.added import Addition
from driftgate_adapters.backends.terraform.document import Json
from driftgate_adapters.backends.terraform.resources import Resource
from driftgate_adapters.backends.terraform.schema import Schema

# For each kind of source in a group: its argument in the current rule resource, and the older.
_SOURCES = {
    "cidr_blocks": ("cidr_ipv4", "cidr_blocks"),
    "ipv6_cidr_blocks": ("cidr_ipv6", "ipv6_cidr_blocks"),
    "prefix_list_ids": ("prefix_list_id", "prefix_list_ids"),
    "security_groups": ("referenced_security_group_id", "source_security_group_id"),
    "self": ("referenced_security_group_id", "self"),
}
_DESTINATIONS = {
    "cidr_block": "destination_cidr_block",
    "ipv6_cidr_block": "destination_ipv6_cidr_block",
    "destination_prefix_list_id": "destination_prefix_list_id",
}
_ALL_PROTOCOLS = "-1"


@dataclass(frozen=True)
class Part:
    """One way to declare an addition as a resource."""

    type: str
    # A few words to name it by.
    label: str
    # The argument that names the parent. It is one of `arguments`.
    owner: str
    arguments: Json = field(repr=False)
    # Empty where only the cloud knows it.
    import_id: str
    # An argument that the parent doesn't show, so that it has to be read.
    unread: str = ""


# The ways to declare one entry, best first.
Forms = tuple[Part, ...]


def _set(values: Json) -> Json:
    return {name: value for name, value in values.items() if value not in (None, "", [])}


def _group_rules(parent: Resource, direction: str, item: Json) -> Iterator[Forms]:
    group, protocol = parent.live["id"], item["protocol"]
    ports = {"from_port": item["from_port"], "to_port": item["to_port"]}
    is_any = protocol == _ALL_PROTOCOLS
    label = f"{direction} {'all' if is_any else item['from_port']}"
    shared = {"security_group_id": group, "description": item.get("description")}
    for kind, source in (entry.source for entry in entries.of([item]) if entry.source):
        current_name, older_name = _SOURCES[kind]
        current = {"ip_protocol": protocol, **({} if is_any else ports)}
        current[current_name] = group if kind == "self" else source
        older = {"type": direction, "protocol": protocol, **ports}
        older[older_name] = [source] if older_name == kind and kind != "self" else source
        words = (group, direction, "all" if is_any else protocol, *ports.values())
        older_id = "_".join(map(str, [*words, "self" if kind == "self" else source]))
        current_type, owner = f"aws_vpc_security_group_{direction}_rule", "security_group_id"
        yield (
            Part(current_type, label, owner, _set(shared | current), ""),
            Part("aws_security_group_rule", label, owner, _set(shared | older), older_id),
        )


def _routes(parent: Resource, _: str, item: Json) -> Iterator[Forms]:
    table = parent.live["id"]
    destination = next(item[name] for name in _DESTINATIONS if item.get(name))
    arguments = {"route_table_id": table}
    arguments |= {_DESTINATIONS.get(name, name): value for name, value in _set(item).items()}
    label, import_id = f"to {destination}", f"{table}_{destination}"
    yield (Part("aws_route", label, "route_table_id", arguments, import_id),)


def _acl_rules(parent: Resource, direction: str, item: Json) -> Iterator[Forms]:
    acl, number, is_egress = parent.live["id"], item["rule_no"], direction == "egress"
    arguments = {"network_acl_id": acl, "rule_number": number, "egress": is_egress}
    arguments["rule_action"] = item["action"]
    is_icmp = item["protocol"] in ("1", "58", "icmp")
    names = ("icmp_type", "icmp_code") if is_icmp else ("from_port", "to_port")
    arguments |= _set(
        {name: item.get(name) for name in ("protocol", "cidr_block", "ipv6_cidr_block", *names)}
    )
    import_id = f"{acl}:{number}:{item['protocol']}:{str(is_egress).lower()}"
    label = f"{direction} {number}"
    yield (Part("aws_network_acl_rule", label, "network_acl_id", arguments, import_id),)


def _attachments(parent: Resource, _: str, arn: str) -> Iterator[Forms]:
    owner, name = parent.type.rpartition("_")[2], parent.live["name"]
    kind, arguments = f"{parent.type}_policy_attachment", {owner: name, "policy_arn": arn}
    yield (Part(kind, arn.rpartition("/")[2], owner, arguments, f"{name}/{arn}"),)


def _inline_policies(parent: Resource, _: str, item: Json | str) -> Iterator[Forms]:
    owner, name = parent.type.rpartition("_")[2], parent.live["name"]
    policy = item if isinstance(item, dict) else {"name": item}
    unread = "" if "policy" in policy else "policy"
    label, import_id = policy["name"], f"{name}:{policy['name']}"
    yield (Part(f"{parent.type}_policy", label, owner, {owner: name, **policy}, import_id, unread),)


_BY_ATTRIBUTE: dict[tuple[str, str], Callable[[Resource, str, Any], Iterator[Forms]]] = {
    ("aws_security_group", "ingress"): _group_rules,
    ("aws_security_group", "egress"): _group_rules,
    ("aws_route_table", "route"): _routes,
    ("aws_network_acl", "ingress"): _acl_rules,
    ("aws_network_acl", "egress"): _acl_rules,
    ("aws_iam_role", "managed_policy_arns"): _attachments,
    ("aws_iam_user", "policy_arns"): _attachments,
    ("aws_iam_group", "policy_arns"): _attachments,
    ("aws_iam_role", "inline_policy"): _inline_policies,
    ("aws_iam_user", "policy_names"): _inline_policies,
    ("aws_iam_group", "policy_names"): _inline_policies,
}


def _whole_attribute(parent: Resource, addition: Addition, schema: Schema) -> Part:
    """Return a resource such as a bucket's policy. Its parent's ID imports it."""
    required = filter(schema.is_required, schema.attributes)
    owner = children.owner_attributes(parent.type, required)[0]
    arguments = {owner: addition.child[owner]} | {
        name: value
        for name, value in _set(addition.child).items()
        if schema.can_be_set(name) and name != "region"
    }
    return Part(addition.child_type, "", owner, arguments, parent.live["id"])


def of(parent: Resource, addition: Addition, child_schema: Schema | None) -> list[Forms]:
    """Return the forms of each added entry. It is empty if only the parent can declare them."""
    if make := _BY_ATTRIBUTE.get((parent.type, addition.attribute)):
        return [
            forms for item in addition.value for forms in make(parent, addition.attribute, item)
        ]
    return [(_whole_attribute(parent, addition, child_schema),)] if child_schema else []
