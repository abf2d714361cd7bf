"""Reads a blueprint's YAML. Every value stays as it was typed, so `3.10` and `no` are text."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml
from yaml import MappingNode, Node, SequenceNode

from driftgate_adapters import nesting
from driftgate_adapters.editing.text import CannotRewrite
from driftgate_adapters.editing.yaml_text import LARGEST_EXPANSION, require_bounded

LARGEST_FILE = 2**20
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_STANDARD = "tag:yaml.org,2002:"


class Invalid(Exception):
    """The input can't be imported. The text quotes no value, since any may be a secret."""


def _at(node: Node) -> str:
    return f"line {node.start_mark.line + 1}"


def _merged(node: Node) -> Iterator[dict[str, Any]]:
    for source in node.value if isinstance(node, SequenceNode) else [node]:
        if not isinstance(source, MappingNode):
            raise Invalid(f"{_at(source)} is merged with “<<”, but isn't a mapping.")
        yield _mapping(source)


def _mapping(node: MappingNode) -> dict[str, Any]:
    own: dict[str, Any] = {}
    inherited: dict[str, Any] = {}
    keys: dict[str, Node] = {}
    for key, item in node.value:
        if not isinstance(key.value, str):
            raise Invalid(f"{_at(key)} has a key that isn't text. Put its value in quotes.")
        if key.tag == f"{_STANDARD}merge":
            for source in _merged(item):
                inherited = source | inherited
        elif key.value in keys:
            raise Invalid(f"{_at(key)} repeats the key of {_at(keys[key.value])}. Keep one.")
        else:
            keys[key.value], own[key.value] = key, _value(item)
    return inherited | own


def _value(node: Node) -> Any:
    if not node.tag.startswith(_STANDARD) or node.tag == f"{_STANDARD}binary":
        raise Invalid(f"{_at(node)} has a YAML tag. Put a value that starts with “!” in quotes.")
    if isinstance(node, MappingNode):
        return _mapping(node)
    if isinstance(node, SequenceNode):
        return [_value(item) for item in node.value]
    return None if node.tag == f"{_STANDARD}null" else node.value


def _require_shallow(content: bytes) -> None:
    """The C loader would overflow its stack on a file that is nested deeply enough."""
    depth = 0
    for event in yaml.parse(content, _LOADER):
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        if depth > nesting.DEEPEST:
            raise Invalid(f"it is nested more than {nesting.DEEPEST} levels deep.")


def _advice(content: bytes) -> str:
    if content.lstrip().startswith(b"```"):
        return "Remove the lines of ``` around it."
    if re.search(rb"(?m)^ *\t", content):
        return "Indent with spaces, not tabs."
    if "\N{NO-BREAK SPACE}".encode() in content:
        return "Replace its no-break spaces with ordinary ones."
    return "Check the indents and quotes."


def _roots(content: bytes) -> list[Node]:
    try:
        _require_shallow(content)
        roots = list(yaml.compose_all(content, _LOADER))
        require_bounded(roots, len(content) + LARGEST_EXPANSION)
    except CannotRewrite:
        raise Invalid(
            f"its aliases add more than {LARGEST_EXPANSION >> 20} MB to it, or nest it too deeply."
        ) from None
    except yaml.MarkedYAMLError as error:
        # The parser's own words would quote the file.
        marks = [mark for mark in (error.context_mark, error.problem_mark) if mark]
        where = f"line {marks[-1].line + 1}, column {marks[-1].column + 1}"
        raise Invalid(f"it isn't valid YAML at {where}. {_advice(content)}") from None
    except (yaml.YAMLError, ValueError):
        raise Invalid("it isn't UTF-8 text. Save it again with that encoding.") from None
    return roots


def load(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            content = file.read(LARGEST_FILE + 1)
    except OSError as error:
        raise Invalid(f"it can't be read: {error.strerror}.") from None
    if len(content) > LARGEST_FILE:
        raise Invalid(f"it is larger than {LARGEST_FILE >> 20} MB, the most that is read.")
    documents = [value for value in map(_value, _roots(content)) if value is not None]
    if len(documents) > 1:
        raise Invalid("it has several YAML documents, and a blueprint is one. Import each alone.")
    return documents[0] if documents else {}
