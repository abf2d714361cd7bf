"""Reading HCL with the place of everything in it, and writing values as HCL."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import tree_sitter
import tree_sitter_hcl

from driftgate_adapters.editing.text import line_number, line_start

_LANGUAGE = tree_sitter.Language(tree_sitter_hcl.language())
_WRAPPERS = ("expression", "collection_value", "template_expr", "literal_value", "operation")
_COMPUTED = {
    "for_expr": "a loop",
    "template_for": "a loop",
    "template_interpolation": "a template",
    "template_if": "a template",
    "conditional": "a condition",
    "binary_operation": "an expression",
}
# Stands for a literal whose value isn't worked out here.
UNREAD = object()


@dataclass(frozen=True)
class Piece:
    """A part of a file. Its places count characters."""

    name: str
    source: str
    kind: str
    start: int
    end: int
    parts: tuple["Piece", ...]

    @property
    def text(self) -> str:
        return self.source[self.start : self.end]

    @property
    def where(self) -> str:
        return f"{self.name}:{line_number(self.source, self.start)}"

    @property
    def indent(self) -> str:
        line = self.source[line_start(self.source, self.start) : self.start]
        return line[: len(line) - len(line.lstrip())]

    def of(self, *kinds: str) -> list["Piece"]:
        """A block's own are inside its body."""
        inner = (
            it for each in self.parts for it in (each.parts if each.kind == "body" else [each])
        )
        return [each for each in inner if each.kind in kinds]

    @property
    def core(self) -> "Piece":
        return self.parts[0].core if self.kind in _WRAPPERS and len(self.parts) == 1 else self

    @property
    def labels(self) -> list[str]:
        """Of a block, starting with its type."""
        return [each.text.strip('"') for each in self.of("identifier", "string_lit")]

    def blocks(self, *labels: str) -> list["Piece"]:
        return [it for it in self.of("block") if it.labels[: len(labels)] == list(labels)]

    @property
    def entries(self) -> dict[str, "Piece"]:
        """A block's attributes, or an object's elements."""
        return {it.parts[0].text.strip('"'): it for it in self.of("attribute", "object_elem")}

    @property
    def value(self) -> "Piece":
        return self.of("expression")[-1].core

    def _within(self) -> Iterator["Piece"]:
        yield self
        bare_key = self.kind == "object_elem" and not self.text.startswith("(")
        yield from (it for each in self.parts[bare_key:] for it in each._within())

    @property
    def origin(self) -> str | None:
        """Where an expression's value comes from. None for a literal."""
        for piece in self._within():
            if piece.kind in _COMPUTED:
                return _COMPUTED[piece.kind]
            if piece.kind == "function_call":
                return "a template" if "template" in piece.labels[0] else f"{piece.labels[0]}()"
            if piece.kind == "variable_expr":
                named = re.compile(r"[\w.-]+").match(self.source, piece.start)
                return named[0] if named else piece.text
        return None

    @property
    def literal(self) -> Any:
        if self.kind == "tuple":
            return [each.core.literal for each in self.of("expression")]
        try:
            return UNREAD if self.origin else json.loads(re.sub(r"([$%])\1\{", r"\1{", self.text))
        except ValueError:
            return UNREAD


def parse(name: str, source: str) -> Piece:
    raw = source.encode()
    places = [at for at, it in enumerate(source) for _ in it.encode()] + [len(source)]

    def piece(node: tree_sitter.Node) -> Piece:
        parts = tuple(map(piece, node.named_children))
        return Piece(name, source, node.type, places[node.start_byte], places[node.end_byte], parts)

    return piece(tree_sitter.Parser(_LANGUAGE).parse(raw).root_node)


def key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z_][\w-]*", name, re.A) and name != "for" else written(name)


def escaped(text: str) -> str:
    return re.sub(r"([$%])\{", r"\1\1{", text)


def aligned(values: dict[str, str], indent: str) -> list[str]:
    width = max(map(len, values), default=0)
    return [f"{indent}{name:<{width}} = {value}" for name, value in values.items()]


def written(value: Any, indent: str = "") -> str:
    if isinstance(value, dict) and value:
        inner = indent + "  "
        values = {key(name): written(item, inner) for name, item in value.items()}
        return "\n".join(["{", *aligned(values, inner), f"{indent}}}"])
    if isinstance(value, list):
        return "[" + ", ".join(written(item, indent) for item in value) + "]"
    # HCL has neither of JSON's two rarest escapes.
    rare = {"\\b": "\\u0008", "\\f": "\\u000c"}
    plain = json.dumps(value, ensure_ascii=False)
    return escaped(re.sub(r"\\.", lambda it: rare.get(it[0], it[0]), plain))
