"""The entries of a collection attribute, such as the rules of a security group.

A cloud merges rules that differ only in their source into one item with lists. So an entry is an
item with just one of its sources, and a rule can be added to an item that the code declares.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from driftgate_adapters.backends.terraform.document import Json

# A label for people, which doesn't make it another rule.
LABEL = "description"


@dataclass(frozen=True)
class Entry:
    # What the sources of an object share, or the whole of any other item.
    base: Any
    # The name of a list and one value in it, or the name of a boolean and True.
    source: tuple[str, Any] | None = None

    @property
    def identity(self) -> Any:
        return {"base": self.base, "source": dict([self.source] if self.source else [])}


def _has_sources(value: Any) -> bool:
    if isinstance(value, list):
        return not any(isinstance(each, dict | list) for each in value)
    return isinstance(value, bool)


def _of_item(item: Any) -> list[Entry]:
    if not isinstance(item, dict):
        return [Entry(item)]
    base = {key: value for key, value in item.items() if key != LABEL and not _has_sources(value)}
    sources = [
        (key, source)
        for key, value in item.items()
        if value and _has_sources(value)
        for source in (value if isinstance(value, list) else [value])
    ]
    return [Entry(base, source) for source in sources] or [Entry(base)]


def of(items: Iterable[Any] | None) -> list[Entry]:
    return [entry for item in items or () for entry in _of_item(item)]


def _with_only(item: Json, kept: list[Entry]) -> Json:
    sources, narrowed = [entry.source for entry in kept], dict(item)
    for key, value in item.items():
        if isinstance(value, bool):
            narrowed[key] = (key, True) in sources
        elif _has_sources(value):
            narrowed[key] = [each for each in value if (key, each) in sources]
    return narrowed


def only(items: Iterable[Any] | None, wanted: Callable[[Entry], bool]) -> list[Any]:
    """Return the collection with only the wanted entries."""
    result = []
    for item in items or ():
        every = _of_item(item)
        if kept := [entry for entry in every if wanted(entry)]:
            result.append(item if kept == every else _with_only(item, kept))
    return result
