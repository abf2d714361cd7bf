"""Changing the value of a YAML document, with the smallest possible change to its text."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import chain
from typing import Any

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from driftgate_adapters import nesting
from driftgate_adapters.editing.text import (
    CannotRewrite,
    Splice,
    line_end,
    line_start,
    next_line,
    spliced,
)

_PLAIN_TYPES = {f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "null")}
_UNFOLDED = 2**30
LARGEST_EXPANSION = 4 * 2**20
_TOO_DEEP = f"its file is nested more than {nesting.DEEPEST} levels deep"


class _Dumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def ignore_aliases(self, data: object) -> bool:
        return True


def _text(dumper: _Dumper, value: str) -> ScalarNode:
    # Kubernetes reads these two as booleans as well.
    style = "|" if "\n" in value else '"' if value.lower() in ("y", "n") else None
    return dumper.represent_scalar("tag:yaml.org,2002:str", value, style)


_Dumper.add_representer(str, _text)


def require_bounded(roots: list[Node], budget: int) -> None:
    """Refuse YAML that is nested too deeply, or that its aliases make too large.

    An alias is the same node as its anchor, so nodes are counted and never copied.
    """
    level = Counter(roots)
    for _ in range(nesting.DEEPEST + 1):
        below = Counter[Node]()
        for node, times in level.items():
            budget -= times * (1 + len(node.value) if isinstance(node, ScalarNode) else 1)
            if not isinstance(node, ScalarNode):
                for item in chain(*node.value) if isinstance(node, MappingNode) else node.value:
                    below[item] += times
        if budget < 0:
            raise CannotRewrite(
                f"its file's aliases add more than {LARGEST_EXPANSION >> 20} MB to it"
            )
        if all(isinstance(node, ScalarNode) for node in level):
            return
        level = below
    raise CannotRewrite(_TOO_DEEP)


def documents(text: str) -> list[Node]:
    try:
        found = list(yaml.compose_all(text, yaml.SafeLoader))
    except RecursionError:
        raise CannotRewrite(_TOO_DEEP) from None
    except (yaml.YAMLError, ValueError):
        raise CannotRewrite("its file can't be read as YAML") from None
    require_bounded(found, len(text) + LARGEST_EXPANSION)
    return found


def value_of(node: Node) -> Any:
    """Return a node's value. A scalar with a custom tag, such as a vault's, gives its text."""
    if isinstance(node, MappingNode):
        return {str(key.value): value_of(item) for key, item in node.value}
    if isinstance(node, SequenceNode):
        return [value_of(item) for item in node.value]
    if node.tag in _PLAIN_TYPES:
        try:
            return yaml.constructor.SafeConstructor().construct_object(node)
        except (ValueError, LookupError):
            line = node.start_mark.line + 1
            raise CannotRewrite(
                f"the value on line {line} of its file doesn't fit its YAML type"
            ) from None
    return node.value


def _block(value: Any, column: int) -> str:
    """Write the value as block YAML, with all but its first line indented."""
    dumped = yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=_UNFOLDED)
    return re.sub(r"\n(?=.)", "\n" + " " * column, dumped.removesuffix("...\n").removesuffix("\n"))


def dump(value: Any) -> str:
    """Return the text of a new file with this value."""
    return _block(value, 0) + "\n"


def _is_flow(node: Node) -> bool:
    return isinstance(node, MappingNode | SequenceNode) and bool(node.flow_style)


def _identity(value: Any) -> str:
    return json.dumps(
        value.get("name", value) if isinstance(value, dict) else value, sort_keys=True
    )


class _Editor:
    def __init__(self, text: str) -> None:
        self._text = text

    def _end(self, node: Node) -> int:
        """Return where the node's text ends.

        A block's own end mark includes the comments that follow it.
        """
        if isinstance(node, ScalarNode) or _is_flow(node):
            return len(self._text[: node.end_mark.index].rstrip())
        last = node.value[-1]
        return self._end(last[1] if isinstance(node, MappingNode) else last)

    def _after(self, node: Node, column: int, value: Any) -> Splice:
        position = line_end(self._text, self._end(node))
        return position, position, "\n" + " " * column + _block(value, column)

    def _fits(self, node: Node, new: Any) -> bool:
        """Whether the node can be edited in place to have the new value."""
        if _is_flow(node):
            return bool(node.value)
        if isinstance(node, ScalarNode):
            one_line = not isinstance(new, dict | list) and "\n" not in str(new)
            return one_line and node.style not in ("|", ">") and bool(node.value or node.style)
        return bool(new) and isinstance(new, dict if isinstance(node, MappingNode) else list)

    def change(self, node: Node, new: Any, in_flow: bool = False) -> Iterator[Splice]:
        old, span = value_of(node), (node.start_mark.index, self._end(node))
        if old == new:
            return
        if isinstance(node, ScalarNode):
            quoted = in_flow or node.style == '"' or (node.style == "'" and "'" in str(new))
            written = json.dumps(new, ensure_ascii=False) if quoted else _block(new, 0)
            kept = node.style == "'" and not quoted and isinstance(new, str)
            yield *span, f"'{new}'" if kept else written
        elif _is_flow(node):
            yield from self._flow(node, old, new, span)
        elif isinstance(node, MappingNode):
            yield from self._mapping(node, new)
        elif isinstance(node, SequenceNode):
            yield from self._sequence(node, old, new)

    def _flow(self, node: Node, old: Any, new: Any, span: tuple[int, int]) -> Iterator[Splice]:
        if isinstance(old, dict) and isinstance(new, dict) and old.keys() == new.keys():
            pairs = [(item, new[str(key.value)]) for key, item in node.value]
        elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
            pairs = list(zip(node.value, new, strict=True))
        else:
            line = self._text[line_start(self._text, span[0]) : span[0]]
            indent = "\n" + " " * (len(line) - len(line.lstrip()))
            multiline = "\n" in self._text[span[0] : span[1]]
            written = json.dumps(new, ensure_ascii=False, indent=2 if multiline else None)
            yield *span, written.replace("\n", indent)
            return
        yield from (each for item, value in pairs for each in self.change(item, value, True))

    def _mapping(self, node: MappingNode, new: dict[str, Any]) -> Iterator[Splice]:
        text, column = self._text, node.value[0][0].start_mark.column
        kept = [key for key, _ in node.value if key.value in new]
        if not kept:
            yield node.start_mark.index, self._end(node), _block(new, column)
            return
        for key, item in node.value:
            start, end = key.start_mark.index, self._end(item)
            if key.value in new and value_of(item) == new[key.value]:
                continue
            if key.value in new and self._fits(item, new[key.value]):
                yield from self.change(item, new[key.value])
            elif key.value in new:
                # A comment at its end would become part of a value of several lines.
                first, *rest = _block({key.value: new[key.value]}, column).split("\n")
                comment = text[end : line_end(text, end)]
                yield start, end + len(comment), "\n".join([first + comment, *rest])
            elif text[line_start(text, start) : start].strip():
                # It shares its line with a list's dash.
                yield start, kept[0].start_mark.index, ""
            else:
                yield line_start(text, start), next_line(text, end), ""
        if added := {key: value for key, value in new.items() if key not in value_of(node)}:
            last = next(item for key, item in node.value if key is kept[-1])
            yield self._after(last, column, added)

    def _sequence(self, node: SequenceNode, old: list[Any], new: list[Any]) -> Iterator[Splice]:
        text, items = self._text, node.value
        column = text.index("-", node.start_mark.index) - line_start(text, node.start_mark.index)

        def start_of(item: Node) -> int:
            return line_start(text, text.rindex("-", 0, item.start_mark.index))

        matcher = SequenceMatcher(None, [*map(_identity, old)], [*map(_identity, new)], False)
        for kind, first, last, new_first, new_last in matcher.get_opcodes():
            removed, inserted = items[first:last], new[new_first:new_last]
            pairs = list(zip(removed, inserted, strict=False))
            if len(removed) == len(inserted) and (
                kind == "equal" or all(self._fits(*pair) for pair in pairs)
            ):
                yield from (each for pair in pairs for each in self.change(*pair))
                continue
            yield from ((start_of(item), next_line(text, self._end(item)), "") for item in removed)
            if inserted and first:
                yield self._after(items[first - 1], column, inserted)
            elif inserted:
                yield (
                    start_of(items[0]),
                    start_of(items[0]),
                    " " * column + _block(inserted, column) + "\n",
                )


def with_value(text: str, number: int, new: Any) -> str:
    """Return the text, with the document at index `number` changed to the new value."""
    before = documents(text)
    edited = spliced(text, _Editor(text).change(before[number], new))
    expected = [new if index == number else value_of(each) for index, each in enumerate(before)]
    try:
        if [value_of(each) for each in documents(edited)] == expected:
            return edited
    except CannotRewrite:
        pass
    raise CannotRewrite(
        "its YAML shares the value by an anchor, or has a form that can't be edited"
    )
