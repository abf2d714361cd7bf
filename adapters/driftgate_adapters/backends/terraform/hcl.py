"""Parsing HCL with the position of every node, and writing values as HCL."""

import json
import re
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import tree_sitter
import tree_sitter_hcl

from driftgate_adapters.editing.text import line_number, line_start

_LANGUAGE = tree_sitter.Language(tree_sitter_hcl.language())
_WRAPPERS = ("expression", "collection_value", "template_expr", "literal_value", "operation")
_JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"')
# Stands for a literal whose value isn't worked out here.
UNREAD = object()


@dataclass(frozen=True)
class Node:
    """A node of a file's syntax tree. Its positions count characters, not bytes."""

    name: str
    source: str
    kind: str
    start: int
    end: int
    parts: tuple["Node", ...]
    # For an expression that was read out of a JSON string: that string.
    inside: "Node | None" = None

    @property
    def is_json(self) -> bool:
        return self.name.endswith(".json")

    @property
    def has_templates(self) -> bool:
        """Whether `${` starts an expression in this file's strings."""
        return not self.is_json or self.name.endswith((".tf.json", ".tofu.json"))

    @property
    def text(self) -> str:
        return self.source[self.start : self.end]

    @property
    def where(self) -> str:
        if self.inside:
            return self.inside.where
        return f"{self.name}:{line_number(self.source, self.start)}"

    @property
    def indent(self) -> str:
        line = self.source[line_start(self.source, self.start) : self.start]
        return line[: len(line) - len(line.lstrip())]

    def of(self, *kinds: str) -> list["Node"]:
        """Return the child nodes of these kinds, including those in a block's body."""
        inner = (
            child
            for part in self.parts
            for child in (part.parts if part.kind == "body" else [part])
        )
        return [each for each in inner if each.kind in kinds]

    @property
    def core(self) -> "Node":
        return self.parts[0].core if self.kind in _WRAPPERS and len(self.parts) == 1 else self

    @property
    def labels(self) -> list[str]:
        """A block's labels, starting with its type."""
        return [each.text.strip('"') for each in self.of("identifier", "string_lit")]

    def blocks(self, *labels: str) -> list["Node"]:
        return [block for block in self.of("block") if block.labels[: len(labels)] == list(labels)]

    @property
    def entries(self) -> dict[str, "Node"]:
        """A block's attributes, or an object's elements."""
        return {
            entry.parts[0].text.strip('"'): entry for entry in self.of("attribute", "object_elem")
        }

    @property
    def value(self) -> "Node":
        return self.of("expression")[-1].core

    @property
    def literal(self) -> Any:
        if self.kind == "tuple":
            return [each.core.literal for each in self.of("expression")]
        try:
            return UNREAD if self.kind == "quoted_template" else json.loads(unescaped(self.text))
        except ValueError:
            return UNREAD


def parse(name: str, source: str, inside: Node | None = None) -> Node:
    """Parse HCL or JSON. Apart from what its strings may hold, JSON is an HCL object."""
    plain = source
    if name.endswith(".json"):
        plain = _JSON_STRING.sub(lambda found: f'"{"x" * (len(found[0]) - 2)}"', source)
    raw = plain.encode()
    offsets = [at for at, char in enumerate(plain) for _ in char.encode()] + [len(source)]

    def convert(node: tree_sitter.Node) -> Node:
        parts = tuple(map(convert, node.named_children))
        start, end = offsets[node.start_byte], offsets[node.end_byte]
        return Node(name, source, node.type, start, end, parts, inside)

    return convert(tree_sitter.Parser(_LANGUAGE).parse(raw).root_node)


def key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z_][\w-]*", name, re.A) and name != "for" else written(name)


def escaped(text: str) -> str:
    return re.sub(r"([$%])\{", r"\1\1{", text)


def unescaped(text: str) -> str:
    return re.sub(r"([$%])\1\{", r"\1{", text)


def aligned(values: dict[str, str], indent: str) -> list[str]:
    """Return the lines as `fmt` has them. A value of several lines isn't aligned with others."""
    lines = []
    for is_long, group in groupby(values.items(), key=lambda pair: "\n" in pair[1]):
        pairs = list(group)
        width = 0 if is_long else max(len(name) for name, _ in pairs)
        lines += [f"{indent}{name:<{width}} = {value}" for name, value in pairs]
    return lines


def written(value: Any, indent: str = "", *, on_one_line: bool = False) -> str:
    if isinstance(value, dict) and value and on_one_line:
        pairs = (f"{key(name)} = {written(item, on_one_line=True)}" for name, item in value.items())
        return "{ " + ", ".join(pairs) + " }"
    if isinstance(value, dict) and value:
        inner = indent + "  "
        values = {key(name): written(item, inner) for name, item in value.items()}
        return "\n".join(["{", *aligned(values, inner), f"{indent}}}"])
    if isinstance(value, list):
        return (
            "[" + ", ".join(written(item, indent, on_one_line=on_one_line) for item in value) + "]"
        )
    # HCL has neither of JSON's two rarest escapes.
    rare = {"\\b": "\\u0008", "\\f": "\\u000c"}
    plain = json.dumps(value, ensure_ascii=False)
    return escaped(re.sub(r"\\.", lambda match: rare.get(match[0], match[0]), plain))
