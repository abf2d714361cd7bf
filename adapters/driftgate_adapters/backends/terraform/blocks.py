"""Edits to the text of blocks, objects and lists, in HCL or JSON, that keep its layout."""

import json
import re
import textwrap
from typing import Any

from driftgate_adapters.backends._shared.diff import Secret, is_empty
from driftgate_adapters.backends.terraform import hcl
from driftgate_adapters.backends.terraform.document import Json
from driftgate_adapters.backends.terraform.hcl import Node
from driftgate_adapters.editing.text import CannotRewrite, Splice, line_end, line_start, next_line

# A provider can generate these, but a block needs them to identify its resource.
_IDENTIFYING = ("name", "bucket", "identifier", "cidr_block", "vpc_id")
_IS_SECRET = "its value is secret, and no secret goes in a patch"
# What may stand between a member and its comma.
_BLANKS = r"(?:[ \t]|/\*.*?\*/)*+"


def require_public(value: Any) -> Any:
    def refuse(_: object) -> None:
        raise CannotRewrite(_IS_SECRET)

    json.dumps(value, default=refuse)
    return value


def nested_schema(schema: Json, name: str) -> Json | None:
    """Return the schema of an argument that is written as blocks, or None for any other."""
    if found := schema.get("block_types", {}).get(name):
        return dict(found["block"])
    match schema.get("attributes", {}).get(name, {}).get("type"):
        case ["set" | "list", ["object", fields]]:
            return {"attributes": {field: {"optional": True} for field in fields}}
    return None


def as_list(value: Any) -> list[Any]:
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
        if (nested := nested_schema(schema, name)) is not None:
            blocks += [
                "",
                *(inner + new_block(name, item, nested, inner) for item in as_list(value)),
            ]
        elif not attribute.get("deprecated"):
            attributes[name] = hcl.written(require_public(value), inner)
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
    if before.strip() or not re.fullmatch(rf"{_BLANKS},?{_BLANKS}((#|//).*)?", after):
        comma = re.match(rf"{_BLANKS},\s*", after)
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


def _written(value: Any, beside: Node, indent: str, *, on_one_line: bool = False) -> str:
    """Write a value in the syntax of the file that has this node."""
    if not beside.is_json:
        return hcl.written(require_public(value), indent, on_one_line=on_one_line)
    step = None if on_one_line else 2
    text = json.dumps(require_public(value), ensure_ascii=False, indent=step)
    return (hcl.escaped(text) if beside.has_templates else text).replace("\n", f"\n{indent}")


def replacement(node: Node, value: Any) -> Splice:
    is_heredoc = node.kind == "heredoc_template" and isinstance(value, str)
    text = _heredoc(node, value) if is_heredoc else None
    on_one_line = "\n" not in node.text
    return node.start, node.end, text or _written(value, node, node.indent, on_one_line=on_one_line)


def _members(owner: Node) -> list[Node]:
    return owner.of("attribute", "object_elem", "expression")


def without(owner: Node, member: Node) -> list[Splice]:
    """Remove an entry or an item."""
    members = _members(owner)
    if len(members) == 1 and owner.kind in ("object", "tuple") and not owner.of("comment"):
        return [(owner.start + 1, owner.end - 1, "")]
    if owner.is_json and len(members) > 1 and member.end == members[-1].end:
        # JSON allows no comma after the last.
        return [(members[-2].end, member.end, "")]
    return [removal(member)]


def _is_on_last_line(owner: Node, member: Node) -> bool:
    return owner.kind != "config_file" and line_end(owner.source, member.end) >= owner.end


def _after(owner: Node, last: Node, texts: list[str], indent: str) -> list[Splice]:
    """Add members after the last one, with commas where the syntax or the author has them."""
    source = owner.source
    if _is_on_last_line(owner, last):
        return [(last.end, last.end, "".join(f", {text}" for text in texts))]
    if owner.is_json:
        return [(last.end, last.end, "".join(f",\n{indent}{text}" for text in texts))]
    has_comma = re.compile(f"{_BLANKS},").match(source, last.end)
    comma = "," if has_comma or owner.kind == "tuple" else ""
    end = line_end(source, last.end)
    lines = end, end, "".join(f"\n{indent}{text}{comma}" for text in texts)
    return [(last.end, last.end, ","), lines] if comma and not has_comma else [lines]


def _into_block(block: Node, text: str, after: Node | None) -> list[Splice]:
    """Add text to a block, after the given part or else at its top."""
    inner = block.indent + "  "
    if "\n" in block.text:
        position = line_end(block.source, after.end if after else block.start)
        return [(position, position, f"\n{text}")]
    # A block on one line can hold only one argument.
    start = block.of("block_start")[0].end
    old = block.source[start : block.end - 1].strip()
    lines = [f"{inner}{old}", text] if old else [text.lstrip("\n")]
    return [(start, block.end - 1, "\n".join(["", *lines, block.indent]))]


def new_entry(owner: Node, name: str, value: Any) -> list[Splice]:
    """Add an argument to a block or a file, or an element to an object."""
    last = next(reversed(_members(owner)), None)
    if last is None and owner.kind == "object" and not owner.of("comment"):
        return [(owner.start, owner.end, _written({name: value}, owner, owner.indent))]
    is_one_line = "\n" not in owner.text
    indent = last.indent if last and not is_one_line else owner.indent + "  "
    indent = "" if owner.kind == "config_file" else indent
    written = _written(value, owner, indent, on_one_line=is_one_line and owner.kind == "object")
    is_aligned = last and not is_one_line and "\n" not in last.text + written
    width = max(last.text.find("=") - 1, 0) if last and is_aligned else 0
    text = f"{hcl.key(name):<{width}} = {written}"
    if owner.is_json:
        text = f"{json.dumps(name, ensure_ascii=False)}: {written}"
    if last and owner.kind != "block":
        return _after(owner, last, [text], indent)
    if owner.kind == "config_file":
        end = len(owner.source)
        is_ended = line_start(owner.source, end) == end
        return [(end, end, f"{text}\n" if is_ended else f"\n{text}\n")]
    return _into_block(owner, indent + text, last)


def new_items(owner: Node, items: list[Any], removed: list[Node]) -> list[Splice]:
    """Add items to the end of a list, and remove others."""
    starts = {node.start for node in removed}
    kept = [member for member in _members(owner) if member.start not in starts]
    is_one_line = "\n" not in owner.text
    has_comments = bool(owner.of("comment"))
    if not kept and has_comments and items:
        added = ", ".join(_written(item, owner, "", on_one_line=True) for item in items)
        return [*map(removal, removed), (owner.start + 1, owner.start + 1, added)]
    if not kept:
        return [*map(removal, removed)] if has_comments else [replacement(owner, items)]
    indent = kept[-1].indent
    texts = [_written(item, owner, indent, on_one_line=is_one_line) for item in items]
    if owner.is_json or (is_one_line and not has_comments):
        members = _members(owner)
        between = ", " if is_one_line else f",\n{indent}"
        joined = between.join([*(member.text for member in kept), *texts])
        return [(members[0].start, members[-1].end, joined)]
    return [*map(removal, removed), *(_after(owner, kept[-1], texts, indent) if texts else [])]


def new_nested(owner: Node, name: str, values: Json, schema: Json) -> list[Splice]:
    """Add a block to another, after those with its name."""
    if owner.is_json:
        given = {key: value for key, value in values.items() if not is_empty(value)}
        return new_entry(owner, name, [given])
    inner = owner.indent + "  "
    last = next(reversed(owner.blocks(name) or owner.of("attribute", "block")), None)
    return _into_block(owner, f"\n{inner}{new_block(name, values, schema, inner)}", last)
