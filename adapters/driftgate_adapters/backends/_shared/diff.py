"""The differences between two JSON values, attribute by attribute, with no secret showing."""

import itertools
import json
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

from driftgate_adapters import nesting
from driftgate_adapters.backends._shared import changed_lines
from driftgate_adapters.backends._shared.hunks import hunks
from driftgate_core.model.plan import Diff
from driftgate_core.redaction import HIDDEN, Redactor, after_flags, is_named_secret, name_of
from driftgate_core.text import one_line

_MOST_PAIRS = 10_000
_REFORMATTED = "(the same JSON, formatted differently)"


@dataclass(frozen=True)
class Secret:
    """A value that can be compared but never shown."""

    value: Any = field(repr=False)
    # For a text that is only partly secret: each of its lines as it may be shown.
    outline: tuple[str, ...] = field(default=(), compare=False)


@dataclass(frozen=True)
class Placeholder:
    """Stands where the value can't be known yet."""

    words: str


def is_empty(value: Any) -> bool:
    """Providers swap null, "", [] and {} for each other without meaning anything by it."""
    if isinstance(value, Secret):
        return is_empty(value.value)
    return value is None or value in ("", [], {})


def _by_name(owner: dict[str, Any], key: str) -> Any:
    value = owner.get(key)
    return Secret(value) if is_named_secret(name_of(owner, key), value) else value


def _by_flag(items: list[Any]) -> list[Any]:
    secret = set(after_flags(items))
    return [Secret(item) if place in secret else item for place, item in enumerate(items)]


def _quoted(redacted: str) -> str:
    is_all_secret = redacted.strip() == HIDDEN
    return HIDDEN if is_all_secret else one_line(json.dumps(redacted, ensure_ascii=False))


def _parsed(value: Any) -> Any:
    if not isinstance(value, str) or not value.lstrip().startswith(("{", "[")):
        return None
    try:
        return json.loads(value)
    except (ValueError, RecursionError):
        return None


def as_document(value: Any) -> Any:
    """The object or array in a string that holds JSON, such as a policy. Otherwise None."""
    if (document := _parsed(value)) is not None:
        try:
            nesting.require_shallow(document, "It", _parsed)
        except nesting.TooDeep:
            return None
    return document


def _meaning(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _meaning(item) for key, item in value.items() if not is_empty(item)}
    return list(map(_meaning, value)) if isinstance(value, list) else value


def _identity(value: Any) -> str:
    return json.dumps(_meaning(value), sort_keys=True, default=vars)


def same_meaning(one: Any, other: Any) -> bool:
    """But for empty values, and the layout of JSON."""
    if is_empty(one) and is_empty(other):
        return True
    return _identity(as_document(one) or one) == _identity(as_document(other) or other)


class Differ:
    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor

    def show(self, value: Any) -> str:
        """A value on one line, leaving out its empty attributes."""
        if isinstance(value, Secret):
            return _quoted("\n".join(value.outline)) if value.outline else HIDDEN
        if isinstance(value, Placeholder):
            return value.words
        if isinstance(value, dict):
            pairs = (
                f"{self._step('', key)} = {self.show(_by_name(value, key))}"
                for key, item in value.items()
                if not is_empty(item)
            )
            return "{" + ", ".join(pairs) + "}"
        if isinstance(value, list):
            return "[" + ", ".join(map(self.show, _by_flag(value))) + "]"
        if (document := as_document(value)) and not self._is_secret(value):
            return self.show(document)
        if isinstance(value, str):
            return _quoted(self._redactor.replace(value))
        text = json.dumps(value)
        return HIDDEN if self._redactor.reveals(text) else text

    def between(self, before: Any, after: Any, path: str = "") -> Iterator[Diff]:
        if before == after or (is_empty(before) and is_empty(after)):
            return
        sides = [side for side in (before, after) if side is not None]
        if all(isinstance(side, dict) for side in sides):
            before, after = before or {}, after or {}
            for key in sorted({*before, *after}):
                old, new = _by_name(before, key), _by_name(after, key)
                if old != new:
                    yield from self.between(old, new, self._step(path, key))
        elif isinstance(before, list) and isinstance(after, list):
            yield from self._lists(_by_flag(before), _by_flag(after), path)
        elif all(isinstance(side, Secret) and side.outline for side in sides):
            yield from self._outlines(before, after, path)
        elif any(map(self._is_secret, sides)):
            # The old value of a secret is one too, though nothing may be left that says so.
            yield Diff(path, self._hidden(before), self._hidden(after))
        elif isinstance(before, str) and isinstance(after, str):
            yield from self._texts(before, after, path)
        else:
            yield self.whole(before, after, path)

    def whole(self, before: Any, after: Any, path: str) -> Diff:
        old, new = (None if side is None else self.show(side) for side in (before, after))
        return Diff(path, changed_lines.old_value(old, new) if old and new else old, new)

    def _is_secret(self, value: Any) -> bool:
        """Whether all of it is."""
        if isinstance(value, str | int | float) and not isinstance(value, bool):
            return self._redactor.replace(str(value)).strip() == HIDDEN
        return isinstance(value, Secret)

    def _hidden(self, value: Any) -> str | None:
        if isinstance(value, Placeholder):
            return value.words
        if isinstance(value, Secret) and value.outline:
            return self.show(value)
        return None if is_empty(value) else HIDDEN

    def _outlines(self, before: Secret | None, after: Secret | None, path: str) -> Iterator[Diff]:
        if not (before and after) or before.value.splitlines() == after.value.splitlines():
            yield Diff(path, self._hidden(before), self._hidden(after))
            return
        for gone, come in hunks(before.value.splitlines(), after.value.splitlines()):
            for at in gone:
                yield Diff(f"{path} line {at + 1}", _quoted(before.outline[at]), None)
            for at in come:
                yield Diff(f"{path} line {at + 1}", None, _quoted(after.outline[at]))

    def _step(self, path: str, key: str) -> str:
        name = one_line(self._redactor.name(key))
        if re.fullmatch(r"[\w-]+", name):
            return f"{path}.{name}" if path else name
        return f'{path}["{name}"]' if path else f'"{name}"'

    def _lists(self, before: list[Any], after: list[Any], path: str) -> Iterator[Diff]:
        """Many lists are really sets, so items are matched by value and not by position."""
        gone, new = _unmatched(before, after), _unmatched(after, before)
        if moved := _moved(_without(before, gone), _without(after, new)):
            old_order, new_order = (f"in the order {self.show(side)}" for side in moved)
            yield Diff(path, old_order, new_order)
        for index, twin in _twins(gone, new):
            yield from self.between(gone.pop(index), new.pop(twin), f"{path}[{twin}]")
        removed, added = ([self.show(item) for item in side.values()] for side in (gone, new))
        yield from (Diff(path, item, None) for item in changed_lines.old_items(removed, added))
        yield from (Diff(path, None, item) for item in added)

    def _texts(self, before: str, after: str, path: str) -> Iterator[Diff]:
        old, new = as_document(before), as_document(after)
        if old is not None and new is not None:
            diffs = list(self.between(old, new, path))
            yield from diffs or [Diff(path, None, _REFORMATTED)]
            return
        old, new = before.splitlines(), after.splitlines()
        if max(len(old), len(new)) < 2 or old == new:
            yield self.whole(before, after, path)
            return
        for line in changed_lines.between(before, after, self._redactor):
            where, text = f"{path} line {line.number}", _quoted(line.text)
            yield Diff(where, None, text) if line.is_new else Diff(where, text, None)


def _unmatched(items: list[Any], others: list[Any]) -> dict[int, Any]:
    spare, left = Counter(map(_identity, others)), {}
    for index, item in enumerate(items):
        key = _identity(item)
        spare[key] -= 1
        if spare[key] < 0:
            left[index] = item
    return left


def _without(items: list[Any], places: Collection[int]) -> list[Any]:
    return [item for place, item in enumerate(items) if place not in places]


def _moved(before: list[Any], after: list[Any]) -> tuple[list[Any], list[Any]] | None:
    """Of two lists with the same items, the stretch in which their order differs."""
    pairs = enumerate(zip(before, after, strict=True))
    places = [place for place, (old, new) in pairs if _identity(old) != _identity(new)]
    if not places:
        return None
    stretch = slice(places[0], places[-1] + 1)
    return before[stretch], after[stretch]


def _twins(gone: dict[int, Any], new: dict[int, Any]) -> list[tuple[int, int]]:
    """Pairs that are one block before and after an edit: more alike than different."""
    if len(gone) * len(new) > _MOST_PAIRS:
        return []
    alone = len(gone) == len(new) == 1
    scored = []
    for (index, old), (twin, other) in itertools.product(gone.items(), new.items()):
        if isinstance(old, dict) and isinstance(other, dict):
            old, other = _meaning(old), _meaning(other)
            keys = {*old, *other}
            same = sum(old.get(key) == other.get(key) for key in keys)
            if alone or 2 * same >= len(keys):
                scored.append((len(keys) - same, index, twin))
    pairs: dict[int, int] = {}
    for _, index, twin in sorted(scored):
        if index not in pairs and twin not in pairs.values():
            pairs[index] = twin
    return sorted(pairs.items())
