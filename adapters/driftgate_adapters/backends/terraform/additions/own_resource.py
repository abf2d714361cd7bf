"""Writing an addition as a resource of its own in the root, and the block that imports it."""

import re
from collections.abc import Collection
from typing import Any

from driftgate_adapters.backends._shared.diff import as_document
from driftgate_adapters.backends.terraform import hcl
from driftgate_adapters.backends.terraform.additions.lookups import References
from driftgate_adapters.backends.terraform.additions.parts import Part
from driftgate_adapters.backends.terraform.document import Json
from driftgate_adapters.backends.terraform.resources import Resource
from driftgate_adapters.backends.terraform.schema import Schema
from driftgate_adapters.backends.terraform.values import normalized


def identifier(words: str) -> str:
    """Return words as a name in code: `ReadOnlyAccess` becomes `read_only_access`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", words)
    name = "_".join(re.findall(r"[a-z0-9]+", spaced.lower()))
    return name if name[:1].isalpha() else f"added_{name}".rstrip("_")


def unused(name: str, taken: Collection[object]) -> str:
    numbered = (f"{name}_{number}" for number in range(2, len(taken) + 2))
    return next(each for each in (name, *numbered) if each not in taken)


def name_for(parent: Resource, part: Part) -> str:
    address = parent.entry["address"].replace(f"{parent.type}.", "")
    return identifier(re.sub(r"\bmodule\.|\bthis\w*|\[0\]", "", address) + f" {part.label}")


def _written(value: Any, indent: str) -> str:
    if document := as_document(value):
        return f"jsonencode({hcl.written(document, indent)})"
    return hcl.written(value, indent)


def _body(values: Json, schema: Schema | None, indent: str, expressions: Json) -> list[str]:
    attributes, blocks = dict(expressions), []
    for name, value in values.items():
        if name in expressions:
            continue
        if schema and schema.is_block(name):
            inner = schema.inside(name)
            for item in value if isinstance(value, list) else [value]:
                lines = _body(_settable(item, inner), inner, indent + "  ", {})
                blocks += ["", f"{indent}{name} {{", *lines, f"{indent}}}"]
        else:
            attributes[name] = _written(value, indent)
    lines = [*hcl.aligned(attributes, indent), *blocks]
    return lines if attributes else lines[1:]


def _settable(item: Json, schema: Schema) -> Json:
    def is_set(name: str, value: Any) -> bool:
        if schema.is_block(name):
            return bool(value)
        return schema.is_required(name) or normalized(value) is not None

    return {
        name: value
        for name, value in item.items()
        # Unlike a resource's own `id`, a block's is an ordinary argument.
        if (name == "id" or schema.can_be_set(name)) and is_set(name, value)
    }


def resource_block(
    parent: Resource, part: Part, name: str, schema: Schema | None, references: References
) -> str:
    found = {
        "provider": parent.provider if "." in parent.provider.rpartition(":")[2] else None,
        **{argument: references.to_any(value) for argument, value in part.arguments.items()},
        part.owner: references.to(parent, part.arguments[part.owner]),
    }
    expressions = {argument: each for argument, each in found.items() if each}
    lines = _body(part.arguments, schema, "  ", expressions)
    return "\n".join([f'resource "{part.type}" "{name}" {{', *lines, "}"])


def import_block(address: str, part: Part) -> str:
    region = part.arguments.get("region")
    import_id = f"{part.import_id}@{region}" if region else part.import_id
    return f"import {{\n  to = {address}\n  id = {hcl.written(import_id)}\n}}"
