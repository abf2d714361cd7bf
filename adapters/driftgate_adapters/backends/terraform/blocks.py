"""Editing one resource's block to match its live values. Values come masked, as for a diff."""

import json
import re
import textwrap
from collections.abc import Iterator
from typing import Any

from driftgate_adapters.backends._shared.diff import (
    Placeholder,
    Secret,
    as_document,
    is_empty,
    same_meaning,
)
from driftgate_adapters.backends.terraform import hcl
from driftgate_adapters.backends.terraform.document import Json
from driftgate_adapters.backends.terraform.hcl import Node
from driftgate_adapters.editing.text import CannotRewrite, Splice, line_end, line_start, next_line

# A provider can generate these, but a block needs them to identify its resource.
_IDENTIFYING = ("name", "bucket", "identifier", "cidr_block", "vpc_id")
_IS_SECRET = "its value is secret, and no secret goes in a patch"


def _require_public(value: Any) -> Any:
    def refuse(_: object) -> None:
        raise CannotRewrite(_IS_SECRET)

    json.dumps(value, default=refuse)
    return value


def _agrees(live: Any, wanted: Any) -> bool:
    if isinstance(wanted, dict) and isinstance(live, dict):
        return all(_agrees(live.get(key), wanted.get(key)) for key in {*live, *wanted})
    return isinstance(wanted, Placeholder) or same_meaning(live, wanted)


def _nested(schema: Json, name: str) -> Json | None:
    """Return the schema of an argument that is written as blocks, or None for any other."""
    if found := schema.get("block_types", {}).get(name):
        return dict(found["block"])
    match schema.get("attributes", {}).get(name, {}).get("type"):
        case ["set" | "list", ["object", fields]]:
            return {"attributes": {field: {"optional": True} for field in fields}}
    return None


def _as_list(value: Any) -> list[Any]:
    if isinstance(value, Secret):
        raise CannotRewrite(_IS_SECRET)
    return [value] if isinstance(value, dict) else value or []


def new_block(head: str, values: Json, schema: Json, indent: str = "") -> str:
    inner, attributes, blocks = indent + "  ", {}, []
    for name, value in values.items():
        attribute = schema.get("attributes", {}).get(name, {})
        if is_empty(value) and not attribute.get("required"):
            continue
        if attribute.get("computed") and not (attribute.get("optional") and name in _IDENTIFYING):
            continue
        if (nested := _nested(schema, name)) is not None:
            blocks += [
                "",
                *(inner + new_block(name, item, nested, inner) for item in _as_list(value)),
            ]
        elif not attribute.get("deprecated"):
            attributes[name] = hcl.written(_require_public(value), inner)
    return "\n".join([f"{head} {{", *hcl.aligned(attributes, inner), *blocks, f"{indent}}}"])


def with_comments(node: Node) -> tuple[int, int]:
    """Return the span of a node's lines, with the comments directly above it."""
    source, start = node.source, line_start(node.source, node.start)
    while start > line_start(source, 0):
        above = line_start(source, start - 1)
        if not source[above:start].lstrip().startswith(("#", "//")):
            break
        start = above
    return start, next_line(source, node.end)


def removal(node: Node) -> Splice:
    source = node.source
    before = source[line_start(source, node.start) : node.start]
    after = source[node.end : line_end(source, node.end)]
    if before.strip() or not re.fullmatch(r"\s*,?\s*((#|//).*)?", after):
        comma = re.match(r"\s*,\s*", after)
        if comma:
            return node.start, node.end + comma.end(), ""
        return node.start - len(before) + len(before.rstrip(", ")), node.end, ""
    if node.kind != "block":
        return line_start(source, node.start), next_line(source, node.end), ""
    start, end = with_comments(node)
    # One empty line goes with it.
    if blank := re.search(r"(?<=\n)\r?\n\Z", source[:start]):
        return blank.start(), end, ""
    return start, end + len(source[end:]) - len(source[end:].lstrip("\r\n")), ""


def _addition(owner: Node, lines: str, after: Node | None = None) -> Splice:
    """Insert lines into a block or an object, after the given part or else at its top."""
    if "\n" not in owner.text:
        raise CannotRewrite(
            f"it is written on one line, at {owner.where}. Split it over several lines first"
        )
    position = min(line_end(owner.source, after.end if after else owner.start), owner.end - 1)
    return position, position, f"\n{lines}"


def _new_entry(owner: Node, name: str, value: Any, last: Node | None) -> Splice:
    indent = last.indent if last else owner.indent + "  "
    written = hcl.written(_require_public(value), indent)
    if last and owner.kind == "object" and "\n" not in owner.text:
        return last.end, last.end, f", {hcl.key(name)} = {written}"
    width = last.text.find("=") - 1 if last else 0
    return _addition(owner, f"{indent}{hcl.key(name):<{width}} = {written}", last)


def _heredoc(node: Node, value: str) -> str | None:
    opening, *body, closing = node.text.splitlines()
    indent = min(
        (line[: len(line) - len(line.lstrip())] for line in body if line.strip()),
        key=len,
        default="",
    )
    indented = opening.startswith("<<-")
    fits = value.endswith("\n") and "\r" not in value and closing.strip() not in value.split()
    if not fits or (indented and textwrap.dedent(value) != value) or "\r" in node.text:
        return None
    return f"{opening}\n{textwrap.indent(hcl.escaped(value), indent if indented else '')}{closing}"


def _edit_tuple(node: Node, live: list[Any]) -> Iterator[Splice]:
    """Edit a tuple that has one item per line, keeping the comments of unchanged items."""
    items = node.of("expression")
    kept = [each for each in items if each.core.literal in live]
    yield from (removal(each) for each in items if each not in kept)
    if new := [each for each in _require_public(live) if each not in node.literal]:
        last = kept[-1]
        if not node.source[last.end :].lstrip().startswith(","):
            yield last.end, last.end, ","
        position = line_end(node.source, last.end)
        yield (
            position,
            position,
            "".join(f"\n{last.indent}{hcl.written(item, last.indent)}," for item in new),
        )


def _can_edit_by_key(node: Node, live: Any, wanted: Any) -> bool:
    """Whether an object is better edited key by key than written anew."""
    are_objects = isinstance(live, dict) and isinstance(wanted, dict)
    return are_objects and bool(
        "\n" in node.text or node.origin or live.keys() & node.entries.keys()
    )


def _edit_value(node: Node, live: Any, wanted: Any) -> Iterator[Splice]:
    documents = as_document(live), as_document(wanted)
    if node.kind == "function_call" and node.labels == ["jsonencode"] and all(documents):
        yield from _edit_value(node.of("function_arguments")[0].value, *documents)
    elif node.kind == "object" and _can_edit_by_key(node, live or {}, wanted or {}):
        yield from _edit_entries(node, live or {}, wanted or {}, None)
    elif origin := node.origin:
        raise CannotRewrite(f"its value comes from {origin}, at {node.where}")
    elif (
        node.kind == "tuple"
        and isinstance(live, list)
        and hcl.UNREAD not in node.literal
        and any(each in live for each in node.literal)
        and node.text.count("\n") > len(node.literal)
    ):
        yield from _edit_tuple(node, live)
    else:
        as_before = (
            node.kind == "heredoc_template" and isinstance(live, str) and _heredoc(node, live)
        )
        yield node.start, node.end, as_before or hcl.written(_require_public(live), node.indent)


def _describes(block: Node, item: Json) -> bool:
    literals = {name: entry.value.literal for name, entry in block.entries.items()}
    return all(
        same_meaning(value, item.get(name))
        for name, value in literals.items()
        if value is not hcl.UNREAD and not (isinstance(value, list) and hcl.UNREAD in value)
    )


def _edit_blocks(
    owner: Node, name: str, live: list[Any], wanted: list[Any], schema: Json
) -> Iterator[Splice]:
    if loops := owner.blocks("dynamic", name):
        raise CannotRewrite(f"its {name} comes from a loop, at {loops[0].where}")
    written = owner.blocks(name)
    removed = [item for item in wanted if not any(_agrees(each, item) for each in live)]
    new = [item for item in live if not any(_agrees(item, each) for each in wanted)]
    to_remove = [
        [block for block in written if len(written) == 1 or _describes(block, item)]
        for item in removed
    ]
    if any(len(each) != 1 for each in to_remove):
        raise CannotRewrite(f"its {name} blocks can't be told apart, at {owner.where}")
    if len(removed) == len(new) == 1:
        yield from _edit_entries(to_remove[0][0], new[0], removed[0], schema)
        return
    yield from (removal(each) for (each,) in to_remove)
    inner = owner.indent + "  "
    kept = [part for part in owner.of("attribute", "block") if [part] not in to_remove]
    last = next(reversed([part for part in kept if part in written] or kept), None)
    for item in new:
        yield _addition(owner, f"\n{inner}{new_block(name, item, schema, inner)}", last)


def _edit_entries(owner: Node, live: Json, wanted: Json, schema: Json | None) -> Iterator[Splice]:
    """Edit the entries of a block or, with no schema, of an object."""
    entries = owner.entries
    kept = [
        entry
        for name, entry in entries.items()
        if live.get(name) is not None or wanted.get(name) is None
    ]
    for name in sorted({*live, *wanted}):
        live_value, declared = live.get(name), wanted.get(name)
        if _agrees(live_value, declared):
            continue
        nested = _nested(schema, name) if schema and name not in entries else None
        computed = schema and schema.get("attributes", {}).get(name, {}).get("computed")
        if name in entries:
            value = entries[name].value
            if live_value is None and not value.origin:
                yield removal(entries[name])
            else:
                yield from _edit_value(value, live_value, declared)
        elif nested is not None:
            yield from _edit_blocks(owner, name, _as_list(live_value), _as_list(declared), nested)
        elif not computed and live_value is not None:
            yield _new_entry(owner, name, live_value, kept[-1] if kept else None)


def edits(block: Node, live: Json, wanted: Json, schema: Json) -> list[Splice]:
    if found := list(_edit_entries(block, live, wanted, schema)):
        return found
    raise CannotRewrite(f"what differs isn't set by its block, at {block.where}")
