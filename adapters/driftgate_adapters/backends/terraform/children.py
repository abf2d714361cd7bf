"""Which parts of a resource are declared as resources of their own.

A parent mirrors its children: a security group lists its rules, and a bucket its policy. No schema
says which resource is whose child, so this goes by references, names and values. A child is kept
as hashes, since other targets read it too.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from driftgate_adapters.backends.terraform.document import Json
from driftgate_adapters.backends.terraform.entries import LABEL, Entry
from driftgate_adapters.backends.terraform.resources import Resource
from driftgate_adapters.backends.terraform.schema import Schema
from driftgate_adapters.backends.terraform.values import Hasher, leaves
from driftgate_adapters.stored_keys import pin_keys
from driftgate_core.steps import giving_way

_NAMES = ("id", "name", "arn")
_REFERENCES = ("_id", "_arn", "_url", "_name")
_INCIDENTAL = {"id", "region", "tags", "tags_all", "timeouts", LABEL}
_FILLER_WORDS = {"rule", "status", "configuration"}
_PROTOCOLS = {"all": "-1", "icmp": "1", "tcp": "6", "udp": "17", "icmpv6": "58"}


@dataclass(frozen=True)
class Child:
    type: str
    # The hashes of each attribute's values. One that is there but unset has none.
    values: dict[str, list[str]]
    # The attributes that code can set.
    arguments: list[str]
    switches: dict[str, bool]
    # The names of its attributes, at any depth.
    keys: list[str]
    # The hash of its ID, or of the ID's first part.
    id: str


pin_keys(Child, "type values arguments switches keys id")


def names_of(resource: Resource) -> set[str]:
    """Return the names by which other resources can refer to this one."""
    values = (resource.live.get(key) for key in _NAMES)
    return {value for value in values if isinstance(value, str) and value}


def _sides(resource: Resource) -> list[Json]:
    """Return its live values, and those that its code wants if they differ."""
    return [resource.live] if resource.wanted == resource.live else [resource.live, resource.wanted]


def by_mentioned_text(resources: Sequence[Resource]) -> dict[str, dict[str, Resource]]:
    """Return, for each text in a value, the resources that have it, by address."""
    found: defaultdict[str, dict[str, Resource]] = defaultdict(dict)
    for resource in giving_way(resources):
        for side in _sides(resource):
            for value in leaves([value for value in side.values() if not isinstance(value, dict)]):
                if isinstance(value, str):
                    found[value][resource.address] = resource
    return found


def _stems(name: str) -> set[str]:
    return {word[:3] for word in name.split("_") if word not in _FILLER_WORDS}


def is_named_for(child_type: str, parent_type: str, attribute: str) -> bool:
    """Whether a child type is named after a parent's attribute.

    For example, `aws_s3_bucket_cors_configuration` is named after a bucket's `cors_rule`.
    """
    rest = child_type.removeprefix(f"{parent_type}_")
    return rest != child_type and _stems(rest) == _stems(attribute)


def owner_attributes(parent_type: str, attributes: Iterable[str]) -> list[str]:
    """Return the attributes that may name the parent.

    `source_group_id` beside `group_id` names a peer, and is left out.
    """
    noun = parent_type.rpartition("_")[2]
    named = [each for each in attributes if {noun, f"{noun}s"} & set(each.split("_"))]
    return [each for each in named if not any(each.endswith(f"_{other}") for other in named)]


def _may_name_a_parent(resource_type: str, key: str, schema: Schema) -> bool:
    """Whether an attribute may name a parent, as `security_group_id`, `bucket` and `roles` do."""
    if key.endswith(_REFERENCES):
        return schema.is_required(key)
    if "_" in key or not schema.can_be_set(key):
        return False
    is_plural = schema.is_collection(key) and not schema.is_block(key)
    return is_plural or key in resource_type.split("_")


def _keys(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _keys(item)


def _hashes(hasher: Hasher, key: str, value: Any) -> list[str]:
    """Hash the leaves of a value. 0 and -1 are skipped: both mean any port or ICMP type."""
    if "protocol" in key and isinstance(value, str):
        value = _PROTOCOLS.get(value.lower(), value)
    return [
        hasher(leaf) for leaf in leaves(value) if leaf and leaf != -1 and not isinstance(leaf, bool)
    ]


class Relations:
    """The resources of one root, and the children that other targets declare for them."""

    def __init__(
        self,
        resources: Sequence[Resource],
        schemas: Mapping[str, Schema],
        hasher: Hasher,
        external: Mapping[str, Sequence[Child]],
    ) -> None:
        """`external` has other targets' children, by the hash of their parent's name."""
        self._resources, self._schemas, self._hasher = resources, schemas, hasher
        self._referring = by_mentioned_text(resources)
        self._described: dict[str, list[Child]] = {}
        self._external = external

    def _describe(self, resource: Resource) -> list[Child]:
        """Describe a resource as a child, both live and as coded: either one declares a part."""
        if resource.address not in self._described:
            schema = self._schemas.get(resource.type)
            own_id = str(resource.live.get("id") or resource.recorded.get("id") or "")
            self._described[resource.address] = [
                Child(
                    type=resource.type,
                    values={key: _hashes(self._hasher, key, value) for key, value in side.items()},
                    arguments=[key for key in side if not schema or schema.can_be_set(key)],
                    switches={key: value for key, value in side.items() if isinstance(value, bool)},
                    keys=sorted(
                        set(_keys({k: v for k, v in side.items() if k not in _INCIDENTAL}))
                    ),
                    id=self._hasher(own_id.partition(",")[0]),
                )
                for side in _sides(resource)
                if side
            ]
        return self._described[resource.address]

    def for_others(self) -> dict[str, list[Child]]:
        """Return the children whose parent may be in another root, by the hash of its name."""
        local = {name for resource in self._resources for name in names_of(resource)}
        found = defaultdict[str, list[Child]](list)
        for resource in giving_way(self._resources):
            schema = self._schemas.get(resource.type)
            for key, value in resource.live.items():
                if value and schema and _may_name_a_parent(resource.type, key, schema):
                    for name in {leaf for leaf in leaves(value) if isinstance(leaf, str)} - local:
                        found[self._hasher(name)] += self._describe(resource)
        return dict(found)

    def has_resource_for(self, parent: Resource, attribute: str) -> bool:
        """Whether the provider has a resource type that is this attribute."""
        return any(is_named_for(kind, parent.type, attribute) for kind in self._schemas)

    def children_of(self, parent: Resource) -> "Children":
        names = names_of(parent)
        hashes = {self._hasher(name) for name in names}
        nearby = {
            key: resource
            for name in names
            for key, resource in self._referring.get(name, {}).items()
        }
        nearby.pop(parent.address, None)
        candidates = [child for each in nearby.values() for child in self._describe(each)]
        candidates += [child for name in hashes for child in self._external.get(name, ())]
        return Children(parent, self._schemas.get(parent.type), hashes, candidates, self._hasher)


class Children:
    """The child resources of one parent."""

    def __init__(
        self,
        parent: Resource,
        schema: Schema | None,
        names: Collection[str],
        candidates: Sequence[Child],
        hasher: Hasher,
    ) -> None:
        self._parent, self._names, self._hasher = parent, set(names), hasher
        self._schema, self._referrers = schema, {child.id for child in candidates}
        # Each with the hashes of its values, less the one that names the parent.
        self._children: list[tuple[Child, dict[str, list[str]]]] = []
        self._one_to_one = [
            child
            for child in candidates
            if child.id in self._names and child.type.startswith(f"{parent.type}_")
        ]
        for child in candidates:
            named = owner_attributes(parent.type, child.values)
            if owners := [
                attribute
                for attribute in named
                if self._names.intersection(child.values[attribute])
            ]:
                rest = {k: v for k, v in child.values.items() if k not in {*owners, *_INCIDENTAL}}
                self._children.append((child, rest))

    def manage(self, attribute: str) -> bool:
        """Whether a child is the whole attribute, so that its own plan shows any change."""
        return any(
            attribute in child.keys or is_named_for(child.type, self._parent.type, attribute)
            for child in self._one_to_one
        )

    def have(self, value: Any) -> bool:
        """Whether a child has this string among its values."""
        wanted = self._hasher(value)
        return any(wanted in each for _, values in self._children for each in values.values())

    def declare(self, attribute: str, entry: Entry) -> bool:
        if isinstance(entry.base, dict):
            # As an interface's attachment names the instance that asks for the interface.
            ids = (value for key, value in entry.base.items() if value and key != "name")
            if any(self._hasher(each) in self._referrers for each in ids):
                return True
        elif attribute.endswith("_names"):
            # Many things share a name, so it must be a child that has such a thing itself.
            kind, name = attribute.removesuffix("_names"), [self._hasher(entry.base)]
            return any(
                kind in values and values.get("name") == name for _, values in self._children
            )
        return any(
            not self._is_for_another_attribute(attribute, child, values)
            and self._matches(entry, child, values)
            for child, values in self._children
        )

    def _is_for_another_attribute(self, attribute: str, child: Child, values: Json) -> bool:
        """Whether a child belongs to another attribute.

        An egress rule doesn't declare an ingress rule that looks the same.
        """
        child_hashes = {leaf for each in values.values() for leaf in each}

        def names(name: str) -> bool:
            in_type = name in child.type.split("_")
            return in_type or child.switches.get(name, False) or self._hasher(name) in child_hashes

        schema = self._schema
        lists = (key for key, value in self._parent.live.items() if isinstance(value, list))
        same_shape = (
            key for key in lists if not schema or schema.shape(key) == schema.shape(attribute)
        )
        names_another = any(names(key) for key in same_shape if key != attribute)
        return child.switches.get(attribute) is False or (names_another and not names(attribute))

    def _matches(self, entry: Entry, child: Child, values: dict[str, list[str]]) -> bool:
        child_hashes = {leaf for each in values.values() for leaf in each}
        if not isinstance(entry.base, dict):
            return self._hasher(entry.base) in child_hashes
        base = {key: _hashes(self._hasher, key, value) for key, value in entry.base.items()}
        if base.get("name") and "name" in values:
            # An instance profile often has its role's name, and so may the role's inline policy.
            is_same_kind = len(base) == 1 or len(base.keys() & values.keys()) > 1
            return is_same_kind and base["name"] == values["name"]
        if any(set(base[key]) != set(values[key]) for key in base.keys() & values.keys()):
            return False
        shown = {leaf for each in base.values() for leaf in each}
        # An attachment has less than the entry that mirrors it, such as a disk with its size.
        arguments = {leaf for key in child.arguments for leaf in values.get(key, ())}
        if len(arguments) > 1 and arguments <= shown:
            return True
        if entry.source is None:
            return bool(shown) and shown <= child_hashes
        key, source = entry.source
        if source is True:
            # A group's `self` is also written as a reference to the group.
            return shown <= child_hashes and bool(
                child.switches.get(key) or child_hashes & self._names
            )
        # Another account's group is listed as ACCOUNT/GROUP.
        forms = {self._hasher(form) for form in (source, str(source).rpartition("/")[2])}
        return shown <= child_hashes and not child_hashes.isdisjoint(forms)
