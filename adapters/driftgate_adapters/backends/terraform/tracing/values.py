"""Values that are only partly known, and paths into them."""

import json
from collections.abc import Hashable
from enum import Enum, auto
from typing import Any

from driftgate_adapters.backends._shared.diff import Placeholder, is_empty, same_meaning


class Special(Enum):
    # Only the tool can work it out.
    UNKNOWN = auto()
    # An error, such as a missing key, which `try` would catch.
    FAILS = auto()
    # The key under which the result of `jsonencode` keeps what was encoded.
    DOCUMENT = auto()


UNKNOWN, FAILS, DOCUMENT = Special.UNKNOWN, Special.FAILS, Special.DOCUMENT
Keys = tuple[Hashable, ...]


class Set(list[Any]):
    """A set. In a loop, each of its items is its own key."""


def is_known(value: Any) -> bool:
    if isinstance(value, dict):
        return DOCUMENT not in value and all(map(is_known, value.values()))
    if isinstance(value, list):
        return all(map(is_known, value))
    return not isinstance(value, Special)


def as_text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return value if isinstance(value, str) else json.dumps(value)


def elements(collection: Any) -> dict[Any, Any] | None:
    """Return what a loop over this goes through, by key. None if that isn't known."""
    if isinstance(collection, Set):
        if all(isinstance(item, str) for item in collection):
            return {item: item for item in sorted(collection)}
        return dict(enumerate(collection))
    if isinstance(collection, list):
        return dict(enumerate(collection))
    return dict(sorted(collection.items())) if isinstance(collection, dict) else None


def at(value: Any, keys: Keys) -> Any:
    for key in keys:
        if value is UNKNOWN or key is UNKNOWN:
            return UNKNOWN
        if isinstance(value, dict):
            value = value.get(key if isinstance(key, Special) else as_text(key), FAILS)
        elif isinstance(value, list):
            value = (elements(value) or {}).get(key, FAILS)
        else:
            return FAILS
    return value


def with_value(whole: Any, keys: Keys, value: Any) -> Any:
    """Return a copy with the value at these keys, or without that entry if it is None."""
    if not keys:
        return value
    key, rest = keys[0], keys[1:]
    removes = value is None and not rest
    if whole is None or whole is FAILS:
        whole = [] if isinstance(key, int) else {}
    if isinstance(whole, list) and isinstance(key, int) and key <= len(whole):
        new = [] if removes else [with_value(at(whole, (key,)), rest, value)]
        return [*whole[:key], *new, *whole[key + 1 :]]
    if isinstance(whole, dict) and isinstance(key, str):
        changed = {**whole, key: with_value(whole.get(key), rest, value)}
        return {name: item for name, item in changed.items() if not (removes and name == key)}
    return UNKNOWN


def may_be(written: Any, actual: Any) -> bool:
    """Whether code that gives `written` could account for a value in a plan.

    The tool converts types, and a provider orders sets and fills in what code leaves out.
    """
    if written is UNKNOWN or isinstance(actual, Placeholder):
        return True
    if written is FAILS or is_empty(written) or is_empty(actual):
        return (written is FAILS or is_empty(written)) and is_empty(actual)
    if isinstance(written, dict) and DOCUMENT in written:
        return True
    if isinstance(written, dict) and isinstance(actual, dict):
        return all(item is None or may_be(item, actual.get(key)) for key, item in written.items())
    if isinstance(written, list) and isinstance(actual, list):
        return all(any(may_be(one, other) for other in actual) for one in written) and all(
            any(may_be(one, other) for one in written) for other in actual
        )
    if not all(isinstance(each, str | int | float) for each in (written, actual)):
        return False
    return same_meaning(as_text(written), as_text(actual))


def agrees(live: Any, planned: Any) -> bool:
    """Whether a plan leaves this value as it is."""
    if isinstance(planned, dict) and isinstance(live, dict):
        return all(agrees(live.get(key), planned.get(key)) for key in {*live, *planned})
    if isinstance(planned, list) and isinstance(live, list) and len(planned) == len(live):
        return all(map(agrees, live, planned))
    return isinstance(planned, Placeholder) or same_meaning(live, planned)


def difference(old: list[Any], new: list[Any]) -> tuple[list[Any], list[Any]]:
    """Return the items that only the old list has, and those that only the new one has."""
    removed = [item for item in old if not any(agrees(each, item) for each in new)]
    return removed, [item for item in new if not any(agrees(item, each) for each in old)]
