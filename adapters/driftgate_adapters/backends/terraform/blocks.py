"""Making one resource's block say what is live. Values come masked, as for a diff."""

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
from driftgate_adapters.backends.terraform.hcl import Piece
from driftgate_adapters.editing.text import CannotRewrite, Splice, line_end, line_start, next_line

# A provider would make these up, but a block without them no longer says which thing it is.
_NAMING = ("name", "bucket", "identifier", "cidr_block", "vpc_id")


def _public(value: Any) -> Any:
    def refuse(_: object) -> None:
        raise CannotRewrite("its value is secret, and no secret goes in a patch")

    json.dumps(value, default=refuse)
    return value


def _agrees(live: Any, wanted: Any) -> bool:
    if isinstance(wanted, dict) and isinstance(live, dict):
        return all(_agrees(live.get(key), wanted.get(key)) for key in {*live, *wanted})
    return isinstance(wanted, Placeholder) or same_meaning(live, wanted)


def _nested(schema: Json, name: str) -> Json | None:
    """The schema of an argument that is written as blocks."""
    if found := schema.get("block_types", {}).get(name):
        return dict(found["block"])
    match schema.get("attributes", {}).get(name, {}).get("type"):
        case ["set" | "list", ["object", fields]]:
            return {"attributes": {it: {"optional": True} for it in fields}}
    return None


def _as_list(value: Any) -> list[Any]:
    return (
        _public(value)
        if isinstance(value, Secret)
        else [value]
        if isinstance(value, dict)
        else value or []
    )


def new_block(head: str, values: Json, schema: Json, indent: str = "") -> str:
    inner, attributes, blocks = indent + "  ", {}, []
    for name, value in values.items():
        about = schema.get("attributes", {}).get(name, {})
        if is_empty(value) and not about.get("required"):
            continue
        if about.get("computed") and not (about.get("optional") and name in _NAMING):
            continue
        if (nested := _nested(schema, name)) is not None:
            blocks += ["", *(inner + new_block(name, it, nested, inner) for it in _as_list(value))]
        elif not about.get("deprecated"):
            attributes[name] = hcl.written(_public(value), inner)
    return "\n".join([f"{head} {{", *hcl.aligned(attributes, inner), *blocks, f"{indent}}}"])


def with_comments(piece: Piece) -> tuple[int, int]:
    """Its lines, and those of the comments that sit right on top of it."""
    source, start = piece.source, line_start(piece.source, piece.start)
    while start > line_start(source, 0):
        above = line_start(source, start - 1)
        if not source[above:start].lstrip().startswith(("#", "//")):
            break
        start = above
    return start, next_line(source, piece.end)


def removal(piece: Piece) -> Splice:
    source = piece.source
    before = source[line_start(source, piece.start) : piece.start]
    after = source[piece.end : line_end(source, piece.end)]
    if before.strip() or not re.fullmatch(r"\s*,?\s*((#|//).*)?", after):
        comma = re.match(r"\s*,\s*", after)
        if comma:
            return piece.start, piece.end + comma.end(), ""
        return piece.start - len(before) + len(before.rstrip(", ")), piece.end, ""
    if piece.kind != "block":
        return line_start(source, piece.start), next_line(source, piece.end), ""
    start, end = with_comments(piece)
    # One empty line goes with it.
    if blank := re.search(r"(?<=\n)\r?\n\Z", source[:start]):
        return blank.start(), end, ""
    return start, end + len(source[end:]) - len(source[end:].lstrip("\r\n")), ""


def _addition(owner: Piece, lines: str, after: Piece | None = None) -> Splice:
    """Lines of their own, after that part of a block or an object, or else at its top."""
    if "\n" not in owner.text:
        raise CannotRewrite(
            f"it is written on one line, at {owner.where}. Give it lines of its own first"
        )
    place = min(line_end(owner.source, after.end if after else owner.start), owner.end - 1)
    return place, place, f"\n{lines}"


def _new_entry(owner: Piece, name: str, value: Any, last: Piece | None) -> Splice:
    indent = last.indent if last else owner.indent + "  "
    written = hcl.written(_public(value), indent)
    if last and owner.kind == "object" and "\n" not in owner.text:
        return last.end, last.end, f", {hcl.key(name)} = {written}"
    width = last.text.find("=") - 1 if last else 0
    return _addition(owner, f"{indent}{hcl.key(name):<{width}} = {written}", last)


def _heredoc(piece: Piece, value: str) -> str | None:
    opening, *body, closing = piece.text.splitlines()
    indent = min(
        (it[: len(it) - len(it.lstrip())] for it in body if it.strip()), key=len, default=""
    )
    indented = opening.startswith("<<-")
    fits = value.endswith("\n") and "\r" not in value and closing.strip() not in value.split()
    if not fits or (indented and textwrap.dedent(value) != value) or "\r" in piece.text:
        return None
    return f"{opening}\n{textwrap.indent(hcl.escaped(value), indent * indented)}{closing}"


def _in_tuple(piece: Piece, live: list[Any]) -> Iterator[Splice]:
    """An item to a line, each perhaps with its comment."""
    items = piece.of("expression")
    kept = [each for each in items if each.core.literal in live]
    yield from (removal(each) for each in items if each not in kept)
    if new := [each for each in _public(live) if each not in piece.literal]:
        last = kept[-1]
        if not piece.source[last.end :].lstrip().startswith(","):
            yield last.end, last.end, ","
        place = line_end(piece.source, last.end)
        yield place, place, "".join(f"\n{last.indent}{hcl.written(it, last.indent)}," for it in new)


def _can_stay(piece: Piece, live: Any, wanted: Any) -> bool:
    """Whether an object is better edited key by key than written anew."""
    alike = isinstance(live, dict) and isinstance(wanted, dict)
    return alike and bool("\n" in piece.text or piece.origin or live.keys() & piece.entries.keys())


def _in_value(piece: Piece, live: Any, wanted: Any) -> Iterator[Splice]:
    documents = as_document(live), as_document(wanted)
    if piece.kind == "function_call" and piece.labels == ["jsonencode"] and all(documents):
        yield from _in_value(piece.of("function_arguments")[0].value, *documents)
    elif piece.kind == "object" and _can_stay(piece, live or {}, wanted or {}):
        yield from _in_entries(piece, live or {}, wanted or {}, None)
    elif origin := piece.origin:
        raise CannotRewrite(f"its value comes from {origin}, at {piece.where}")
    elif (
        piece.kind == "tuple"
        and isinstance(live, list)
        and hcl.UNREAD not in piece.literal
        and any(each in live for each in piece.literal)
        and piece.text.count("\n") > len(piece.literal)
    ):
        yield from _in_tuple(piece, live)
    else:
        as_before = (
            piece.kind == "heredoc_template" and isinstance(live, str) and _heredoc(piece, live)
        )
        yield piece.start, piece.end, as_before or hcl.written(_public(live), piece.indent)


def _describes(block: Piece, item: Json) -> bool:
    literals = {name: entry.value.literal for name, entry in block.entries.items()}
    return all(
        same_meaning(value, item.get(name))
        for name, value in literals.items()
        if value is not hcl.UNREAD and not (isinstance(value, list) and hcl.UNREAD in value)
    )


def _in_blocks(
    owner: Piece, name: str, live: list[Any], wanted: list[Any], schema: Json
) -> Iterator[Splice]:
    if loops := owner.blocks("dynamic", name):
        raise CannotRewrite(f"its {name} comes from a loop, at {loops[0].where}")
    written = owner.blocks(name)
    gone = [it for it in wanted if not any(_agrees(each, it) for each in live)]
    new = [it for it in live if not any(_agrees(it, each) for each in wanted)]
    doomed = [[it for it in written if not written[1:] or _describes(it, item)] for item in gone]
    if any(len(each) != 1 for each in doomed):
        raise CannotRewrite(f"its {name} blocks can't be told apart, at {owner.where}")
    if len(gone) == len(new) == 1:
        yield from _in_entries(doomed[0][0], new[0], gone[0], schema)
        return
    yield from (removal(each) for (each,) in doomed)
    inner = owner.indent + "  "
    kept = [it for it in owner.of("attribute", "block") if [it] not in doomed]
    last = next(reversed([it for it in kept if it in written] or kept), None)
    for item in new:
        yield _addition(owner, f"\n{inner}{new_block(name, item, schema, inner)}", last)


def _in_entries(owner: Piece, live: Json, wanted: Json, schema: Json | None) -> Iterator[Splice]:
    """Of a block, or with no schema, of an object."""
    entries = owner.entries
    kept = [
        it for name, it in entries.items() if live.get(name) is not None or wanted.get(name) is None
    ]
    for name in sorted({*live, *wanted}):
        now, declared = live.get(name), wanted.get(name)
        if _agrees(now, declared):
            continue
        nested = _nested(schema, name) if schema and name not in entries else None
        computed = schema and schema.get("attributes", {}).get(name, {}).get("computed")
        if name in entries:
            value = entries[name].value
            if now is None and not value.origin:
                yield removal(entries[name])
            else:
                yield from _in_value(value, now, declared)
        elif nested is not None:
            yield from _in_blocks(owner, name, _as_list(now), _as_list(declared), nested)
        elif not computed and now is not None:
            yield _new_entry(owner, name, now, kept[-1] if kept else None)


def edits(block: Piece, live: Json, wanted: Json, schema: Json) -> list[Splice]:
    if found := list(_in_entries(block, live, wanted, schema)):
        return found
    raise CannotRewrite(f"what differs isn't set by its block, at {block.where}")
