"""Asking the tool what a root's plan doesn't say: modules' outputs, and the IDs of rules."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from driftgate_adapters.backends.terraform import hcl
from driftgate_adapters.backends.terraform.additions.parts import Part
from driftgate_adapters.backends.terraform.resources import Resource
from driftgate_adapters.backends.terraform.schema import Schema
from driftgate_adapters.backends.terraform.scratch import (
    ProxyResource,
    ScratchPlanError,
    ScratchRoot,
)

_CALL = re.compile(r'module\.[^.\[]+(?:\[(?:\d+|"(?:[^"\\]|\\.)*")\])?')
_NAMES = ("id", "name", "bucket", "arn")
_RULES = "aws_vpc_security_group_rules"
_RULE = "aws_vpc_security_group_rule"


def _strings(expression: str, value: Any) -> Iterator[tuple[str, str]]:
    """Yield each string in a value, with the expression that gives it."""
    if isinstance(value, str):
        yield value, expression
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _strings(f"{expression}[{index}]", item)
    elif isinstance(value, dict):
        for name, item in value.items():
            step = f".{name}" if hcl.key(name) == name else f"[{hcl.written(name)}]"
            yield from _strings(expression + step, item)


class References:
    """The expressions by which a root can name its resources."""

    def __init__(self, resources: Sequence[Resource], outputs: Mapping[str, Any]) -> None:
        self._resources, self._outputs = resources, outputs

    @classmethod
    async def find(cls, scratch: ScratchRoot, resources: Sequence[Resource]) -> "References":
        found = (_CALL.match(each.entry["address"]) for each in resources if each.live)
        calls = sorted({call[0] for call in found if call})
        # Without the outputs, an ID is written as it is.
        with suppress(ScratchPlanError):
            values = await scratch.evaluate(calls) if calls else []
            return cls(resources, dict(zip(calls, values, strict=True)))
        return cls(resources, {})

    def to(self, resource: Resource, value: str) -> str | None:
        """Return an expression for this ID or name of the resource, if the root can reach one."""
        address = resource.entry["address"]
        # Where the ID is the name too, people write the name.
        names = [name for name in reversed(_NAMES) if resource.live.get(name) == value]
        if not (call := _CALL.match(address)):
            return f"{address}.{names[0]}" if names else None
        outputs = _strings(call[0], self._outputs.get(call[0]))
        noun = resource.type.rpartition("_")[2]
        # A module's `name` may equal its role's without following it.
        return min(
            (expression for text, expression in outputs if text == value),
            key=lambda each: (noun not in each[len(call[0]) :], not _follows(each, resource), each),
            default=None,
        )

    def to_any(self, value: Any) -> str | None:
        """Return an expression for a value that is the ID or ARN of one of the root's resources."""
        if not isinstance(value, str):
            return None
        for resource in self._resources:
            arn = resource.live.get("arn")
            # A child often has its parent's ID, but has no ARN.
            if arn and value in (arn, resource.live.get("id")) and not resource.is_destroyed:
                return self.to(resource, value)
        return None


def _follows(expression: str, resource: Resource) -> bool:
    """Whether an output is named after the resource, as `private_ids` is after `table.private`."""
    return bool(resource.entry["name"] in expression.rpartition(".")[2])


async def with_rule_ids(
    scratch: ScratchRoot, parent: Resource, parts: Sequence[Part]
) -> list[Part]:
    """Return the parts, with the import ID of each security group rule that the cloud lists."""
    if all(part.import_id for part in parts):
        return list(parts)
    where = {"provider": parent.provider}
    of_group = {"filter": [{"name": "group-id", "values": [parent.live["id"]]}]}
    each_rule = {
        "for_each": f"${{toset(data.{_RULES}.driftgate.ids)}}",
        "security_group_rule_id": "${each.key}",
    }
    data = {_RULES: {"driftgate": where | of_group}, _RULE: {"driftgate": where | each_rule}}
    try:
        (rules,) = await scratch.evaluate([f"data.{_RULE}.driftgate"], data)
    except ScratchPlanError:
        # The older rule resource needs no such ID.
        return list(parts)

    def rule_id(part: Part) -> str:
        matching = (
            key
            for key, rule in (rules or {}).items()
            if rule["is_egress"] == ("egress" in part.type)
            and all(rule.get(name) == value for name, value in part.arguments.items())
        )
        return str(next(matching, ""))

    return [part if part.import_id else replace(part, import_id=rule_id(part)) for part in parts]


async def with_unread(scratch: ScratchRoot, parent: Resource, part: Part, schema: Schema) -> Part:
    """Return the part with the argument that its parent doesn't show."""
    state = {"id": part.import_id, **part.arguments}
    proxy = ProxyResource(parent, part.type, 0, schema.version, state, None)
    found = (await scratch.plan_proxies([proxy])).get(proxy.address, {}).get("before")
    if not found:
        raise ScratchPlanError("the provider didn't find it", {})
    return replace(part, arguments=part.arguments | {part.unread: found[part.unread]}, unread="")
