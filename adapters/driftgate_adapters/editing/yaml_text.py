"""Changing the value of a YAML document, with the smallest possible change to its text."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from difflib import SequenceMatcher
from functools import partial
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
_UNEDITABLE = "its YAML shares the value by an anchor, or has a form that can't be edited"
# Text to PyYAML, but booleans and numbers to Kubernetes and Helm.
_MISREAD = re.compile(r"[yn]|[-+]?(0o[0-7]+|0\d*[89]\d*|(\d+\.?\d*|\.\d+)e[-+]?\d+)", re.I)
# JSON lets these stand for themselves, but YAML refuses them or takes them for line endings.
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_QUOTED = r"""(?:"(?:[^"\\]|\\.)*+"|(?<!\w)'[^']*+')"""


class _Dumper(yaml.SafeDumper):
    multiline_style = "|"

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def ignore_aliases(self, data: object) -> bool:
        return True


class _QuotingDumper(_Dumper):
    """For where a literal block would take in the lines after it, or lack its last line ending."""

    multiline_style = '"'


def _text(dumper: _Dumper, value: str) -> ScalarNode:
    style = dumper.multiline_style if "\n" in value else None
    if _MISREAD.fullmatch(value) or _UNPRINTABLE.search(value):
        style = '"'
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


def _block(value: Any, column: int, dumper: type[_Dumper] = _Dumper) -> str:
    """Write the value as block YAML, with all but its first line indented."""
    dumped = yaml.dump(value, Dumper=dumper, sort_keys=False, allow_unicode=True, width=_UNFOLDED)
    return re.sub(r"\n(?=.)", "\n" + " " * column, dumped.removesuffix("...\n").removesuffix("\n"))


def dump(value: Any) -> str:
    """Return the text of a new file with this value."""
    return _block(value, 0) + "\n"


def _json(value: Any, indent: int | None = None) -> str:
    """Write the value as JSON that is also YAML, in which a float needs its point."""
    written = json.dumps(value, ensure_ascii=False, indent=indent)
    written = _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", written)
    return re.sub(
        rf"{_QUOTED}|(?<![.\d])(\d)e", lambda it: f"{it[1]}.0e" if it[1] else it[0], written
    )


def _same(one: Any, other: Any) -> bool:
    """Compare as YAML does: 1 isn't true, and a NaN is itself."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_same(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_same, one, other))
    if isinstance(one, bool) != isinstance(other, bool):
        return False
    return bool(one == other or (one != one and other != other))


def _is_flow(node: Node) -> bool:
    return isinstance(node, MappingNode | SequenceNode) and bool(node.flow_style)


def _is_block_text(node: Node) -> bool:
    return isinstance(node, ScalarNode) and node.style in ("|", ">")


def _identity(value: Any) -> str:
    return json.dumps(
        value.get("name", value) if isinstance(value, dict) else value, sort_keys=True
    )


class _Editor:
    def __init__(self, text: str, dumper: type[_Dumper]) -> None:
        self._text, self._block = text, partial(_block, dumper=dumper)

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
        return position, position, "\n" + " " * column + self._block(value, column)

    def _has_comments(self, flow: Node) -> bool:
        inside = self._text[flow.start_mark.index : flow.end_mark.index]
        return bool(re.search(r"\s#", re.sub(_QUOTED, "", inside)))

    def _rewritten(self, start: int, item: Node, column: int, value: Any) -> Splice:
        """Write a key or a dash again with its value. The comment beside it stays there."""
        text, begins, end = self._text, item.start_mark.index, self._end(item)
        comment = text[end : line_end(text, end)]
        if not (_is_flow(item) or (isinstance(item, ScalarNode) and not _is_block_text(item))):
            head = text[start : line_end(text, start)]
            is_alone = _is_block_text(item) or begins > start + len(head)
            found = re.search(r"\s+#.*", re.sub(_QUOTED, "x", head)) if is_alone else None
            comment = found[0] if found else ""
        first, *rest = self._block(value, column).split("\n")
        return start, line_end(text, end), "\n".join([first + comment, *rest])

    def _fits(self, node: Node, new: Any) -> bool:
        """Whether the node can be edited in place to have the new value."""
        if _is_flow(node):
            return bool(node.value) or self._has_comments(node)
        if isinstance(node, ScalarNode):
            one_line = not isinstance(new, dict | list) and "\n" not in str(new)
            return one_line and not _is_block_text(node) and bool(node.value or node.style)
        return bool(new) and isinstance(new, dict if isinstance(node, MappingNode) else list)

    def change(self, node: Node, new: Any, in_flow: bool = False) -> Iterator[Splice]:
        old, span = value_of(node), (node.start_mark.index, self._end(node))
        if _same(old, new):
            return
        if isinstance(node, ScalarNode):
            needs_escape = "'" in str(new) or not str(new).isprintable()
            quoted = in_flow or node.style == '"' or (node.style == "'" and needs_escape)
            written = _json(new) if quoted else self._block(new, 0)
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
        elif type(old) is type(new) and self._has_comments(node):
            yield from self._flow_with_comments(node, old, new)
            return
        else:
            line = self._text[line_start(self._text, span[0]) : span[0]]
            indent = "\n" + " " * (len(line) - len(line.lstrip()))
            multiline = "\n" in self._text[span[0] : span[1]]
            written = _json(new, 2 if multiline else None)
            yield *span, written.replace("\n", indent)
            return
        yield from (each for item, value in pairs for each in self.change(item, value, True))

    def _flow_with_comments(self, node: Node, old: Any, new: Any) -> Iterator[Splice]:
        """Add and remove single items, since writing it all again would lose the comments."""
        if isinstance(new, dict):
            items = [(key.start_mark.index, item) for key, item in node.value]
            places = {at: str(key.value) for at, (key, _) in enumerate(node.value)}
            kept = {at: new[key] for at, key in places.items() if key in new}
            added = [f"{_json(key)}: {_json(new[key])}" for key in new if key not in old]
        else:
            items, kept, rest = (
                [(item.start_mark.index, item) for item in node.value],
                {},
                list(new),
            )
            for at, value in enumerate(old):
                if rest and _identity(value) == _identity(rest[0]):
                    kept[at] = rest.pop(0)
            added = [_json(value) for value in rest]
        for at, (start, item) in enumerate(items):
            if at in kept:
                yield from self.change(item, kept[at], True)
            else:
                comma = re.compile(r"(?:\s|#.*+)*+,").match(self._text, end := self._end(item))
                yield start, comma.end() if comma else end, ""
        if added and kept:
            end = self._end(items[max(kept)][1])
            yield end, end, "".join(f", {each}" for each in added)
        elif added:
            end = self._end(node) - 1
            yield end, end, ", ".join(added)

    def _mapping(self, node: MappingNode, new: dict[str, Any]) -> Iterator[Splice]:
        text, column = self._text, node.value[0][0].start_mark.column
        kept = [key for key, _ in node.value if key.value in new]
        if not kept:
            yield node.start_mark.index, self._end(node), self._block(new, column)
            return
        for key, item in node.value:
            start, end = key.start_mark.index, self._end(item)
            if key.value in new and _same(value_of(item), new[key.value]):
                continue
            if key.value in new and self._fits(item, new[key.value]):
                yield from self.change(item, new[key.value])
            elif key.value in new:
                yield self._rewritten(start, item, column, {key.value: new[key.value]})
            elif text[line_start(text, start) : start].strip():
                # It shares its line with a list's dash.
                rest, following = line_end(text, end), kept[0].start_mark.index
                yield start, rest if "#" in text[rest:following] else following, ""
            else:
                yield line_start(text, start), next_line(text, end), ""
        if added := {key: value for key, value in new.items() if key not in value_of(node)}:
            last = next(item for key, item in node.value if key is kept[-1])
            yield self._after(last, column, added)

    def _sequence(self, node: SequenceNode, old: list[Any], new: list[Any]) -> Iterator[Splice]:
        text, items = self._text, node.value
        column = text.index("-", node.start_mark.index) - line_start(text, node.start_mark.index)

        later_dash = re.compile(rf"^ {{{column}}}-", re.M)
        dashes = [text.index("-", node.start_mark.index)]
        for item in items[:-1]:
            found = later_dash.search(text, max(self._end(item), dashes[-1] + 1))
            if found is None:
                raise CannotRewrite(_UNEDITABLE)
            dashes.append(found.end() - 1)
        # The first item of a list in a list shares its line with the outer dash.
        shares_line = bool(text[line_start(text, dashes[0]) : dashes[0]].strip())
        matcher = SequenceMatcher(None, [*map(_identity, old)], [*map(_identity, new)], False)
        for _, first, last, new_first, new_last in matcher.get_opcodes():
            inserted = new[new_first:new_last]
            if last - first == len(inserted):
                for at, value in enumerate(inserted, first):
                    if self._fits(items[at], value):
                        yield from self.change(items[at], value)
                    elif not _same(old[at], value):
                        yield self._rewritten(dashes[at], items[at], column, [value])
                continue
            for at in range(first, last):
                end = self._end(items[at])
                if shares_line and not at:
                    yield dashes[0], line_end(text, end), ""
                else:
                    yield line_start(text, dashes[at]), next_line(text, end), ""
            if inserted and first:
                yield self._after(items[first - 1], column, inserted)
            elif inserted and shares_line:
                yield dashes[0], dashes[0], f"{self._block(inserted, column)}\n{' ' * column}"
            elif inserted:
                start = line_start(text, dashes[0])
                yield start, start, f"{' ' * column}{self._block(inserted, column)}\n"


def with_value(text: str, number: int, new: Any) -> str:
    """Return the text, with the document at index `number` changed to the new value."""
    before = documents(text)
    expected = [new if index == number else value_of(each) for index, each in enumerate(before)]
    for dumper in (_Dumper, _QuotingDumper):
        edited = spliced(text, _Editor(text, dumper).change(before[number], new))
        with suppress(CannotRewrite):
            if _same([value_of(each) for each in documents(edited)], expected):
                return edited
    raise CannotRewrite(_UNEDITABLE)
