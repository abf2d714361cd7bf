"""Comparing attribute values by what they mean, and hashing them for storage."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from driftgate_adapters.backends._shared.diff import Differ, as_document, is_empty
from driftgate_core.digest import Digester, canonical
from driftgate_core.redaction import HIDDEN, Redactor


def normalized(value: Any) -> Any:
    """Return the value without what providers and clouds change freely, or None if empty.

    That is the order of items, the layout of JSON in a string, a list around a single item, and
    null against "", 0 or false.
    """
    value = as_document(value) or value
    if isinstance(value, dict):
        pairs = ((key, normalized(item)) for key, item in value.items())
        return {key: item for key, item in pairs if item is not None} or None
    if isinstance(value, list):
        items = sorted((item for item in map(normalized, value) if item is not None), key=canonical)
        return items[0] if len(items) == 1 else items or None
    return value or None


def equivalent(one: Any, other: Any) -> bool:
    return bool(one == other or normalized(one) == normalized(other))


def leaves(value: Any) -> Iterator[Any]:
    """Yield the strings, numbers and booleans in a value, at any depth."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            if isinstance(item, str):
                yield item
            elif item is not None:
                yield from leaves(item)
    elif value is not None:
        yield value


def is_public(masked: Any, redactor: Redactor) -> bool:
    """Whether a masked value has no secret in it, so that it can be stored or written as code."""
    try:
        plain = json.dumps(masked, ensure_ascii=False)
    except TypeError:
        # A part of it is a `Secret`, or isn't known yet.
        return False
    return HIDDEN not in Differ(redactor).show(masked) and not redactor.reveals(plain)


def takes_a_secrets_place(value: Any, declared: Any, redactor: Redactor) -> bool:
    """Whether a value has something else where the code puts a secret.

    That is most likely a secret that someone changed by hand, although nothing marks it as one.
    """
    if isinstance(value, dict) and isinstance(declared, dict):
        return any(takes_a_secrets_place(value[key], declared.get(key), redactor) for key in value)
    if value == declared or is_empty(value):
        return False
    show = Differ(redactor).show
    return show(value).count(HIDDEN) < show(declared).count(HIDDEN)


@dataclass(frozen=True)
class Hasher:
    """Short keyed hashes of values, which can be stored and compared but not read."""

    digest: Digester
    # A scan asks for most strings several times.
    _known: dict[str | None, str] = field(default_factory=dict, repr=False, compare=False)

    def __call__(self, value: Any) -> str:
        if not (value is None or isinstance(value, str)):
            return self._hash(value)
        if value not in self._known:
            self._known[value] = self._hash(value)
        return self._known[value]

    def _hash(self, value: Any) -> str:
        return self.digest(normalized(value))[:16]
