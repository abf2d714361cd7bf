"""The differences between two JSON values, attribute by attribute, with secrets hidden."""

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
    """Text that is shown instead of a value that can't be known yet."""

    words: str


def is_empty(value: Any) -> bool:
    """Whether a value is null, "", [] or {}. Providers use these interchangeably."""
    if isinstance(value, Secret):
        return is_empty(value.value)
    return value is None or value in ("", [], {})


def _masked_by_name(owner: dict[str, Any], key: str) -> Any:
    value = owner.get(key)
    return Secret(value) if is_named_secret(name_of(owner, key), value) else value


def _masked_by_flag(items: list[Any]) -> list[Any]:
    secret = set(after_flags(items))
    return [Secret(item) if index in secret else item for index, item in enumerate(items)]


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
    """Return the object or array in a string of JSON, such as a policy, or else None."""
    if (document := _parsed(value)) is not None:
        try:
            nesting.require_shallow(document, "It", _parsed)
        except nesting.TooDeep:
            return None
    return document


def _without_empty(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_empty(item) for key, item in value.items() if not is_empty(item)}
    return list(map(_without_empty, value)) if isinstance(value, list) else value


def _identity(value: Any) -> str:
    return json.dumps(_without_empty(value), sort_keys=True, default=vars)


def same_meaning(one: Any, other: Any) -> bool:
    """Whether two values are equal, ignoring empty values and the layout of JSON."""
    if is_empty(one) and is_empty(other):
        return True
    return _identity(as_document(one) or one) == _identity(as_document(other) or other)


class Differ:
    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor

    def show(self, value: Any) -> str:
        """Render a value on one line, without its empty attributes."""
        if isinstance(value, Secret):
            return _quoted("\n".join(value.outline)) if value.outline else HIDDEN
        if isinstance(value, Placeholder):
            return value.words
        if isinstance(value, dict):
            pairs = (
                f"{self._child_path('', key)} = {self.show(_masked_by_name(value, key))}"
                for key, item in value.items()
                if not is_empty(item)
            )
            return "{" + ", ".join(pairs) + "}"
        if isinstance(value, list):
            return "[" + ", ".join(map(self.show, _masked_by_flag(value))) + "]"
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
                old, new = _masked_by_name(before, key), _masked_by_name(after, key)
                if old != new:
                    yield from self.between(old, new, self._child_path(path, key))
        elif isinstance(before, list) and isinstance(after, list):
            yield from self._diff_lists(_masked_by_flag(before), _masked_by_flag(after), path)
        elif all(isinstance(side, Secret) and side.outline for side in sides):
            yield from self._diff_outlines(before, after, path)
        elif any(map(self._is_secret, sides)):
            # The old value of a secret is one too, even if nothing marks it any more.
            yield Diff(path, self._hidden(before), self._hidden(after))
        elif isinstance(before, str) and isinstance(after, str):
            yield from self._diff_texts(before, after, path)
        else:
            yield self.whole(before, after, path)

    def whole(self, before: Any, after: Any, path: str) -> Diff:
        old, new = (None if side is None else self.show(side) for side in (before, after))
        return Diff(path, changed_lines.old_value(old, new) if old and new else old, new)

    def _is_secret(self, value: Any) -> bool:
        """Whether the whole value is secret."""
        if isinstance(value, str | int | float) and not isinstance(value, bool):
            return self._redactor.replace(str(value)).strip() == HIDDEN
        return isinstance(value, Secret)

    def _hidden(self, value: Any) -> str | None:
        if isinstance(value, Placeholder):
            return value.words
        if isinstance(value, Secret) and value.outline:
            return self.show(value)
        return None if is_empty(value) else HIDDEN

    def _diff_outlines(
        self, before: Secret | None, after: Secret | None, path: str
    ) -> Iterator[Diff]:
        if not (before and after) or before.value.splitlines() == after.value.splitlines():
            yield Diff(path, self._hidden(before), self._hidden(after))
            return
        for removed, added in hunks(before.value.splitlines(), after.value.splitlines()):
            for at in removed:
                yield Diff(f"{path} line {at + 1}", _quoted(before.outline[at]), None)
            for at in added:
                yield Diff(f"{path} line {at + 1}", None, _quoted(after.outline[at]))

    def _child_path(self, path: str, key: str) -> str:
        name = one_line(self._redactor.name(key))
        if re.fullmatch(r"[\w-]+", name):
            return f"{path}.{name}" if path else name
        return f'{path}["{name}"]' if path else f'"{name}"'

    def _diff_lists(self, before: list[Any], after: list[Any], path: str) -> Iterator[Diff]:
        """Compare two lists. Many are really sets, so items are matched by value, not position."""
        gone, new = _unmatched(before, after), _unmatched(after, before)
        if moved := _moved(_without(before, gone), _without(after, new)):
            old_order, new_order = (f"in the order {self.show(side)}" for side in moved)
            yield Diff(path, old_order, new_order)
        for index, new_index in _edited_pairs(gone, new):
            yield from self.between(gone.pop(index), new.pop(new_index), f"{path}[{new_index}]")
        removed, added = ([self.show(item) for item in side.values()] for side in (gone, new))
        yield from (Diff(path, item, None) for item in changed_lines.old_items(removed, added))
        yield from (Diff(path, None, item) for item in added)

    def _diff_texts(self, before: str, after: str, path: str) -> Iterator[Diff]:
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
    spare, unmatched = Counter(map(_identity, others)), {}
    for index, item in enumerate(items):
        key = _identity(item)
        spare[key] -= 1
        if spare[key] < 0:
            unmatched[index] = item
    return unmatched


def _without(items: list[Any], indexes: Collection[int]) -> list[Any]:
    return [item for index, item in enumerate(items) if index not in indexes]


def _moved(before: list[Any], after: list[Any]) -> tuple[list[Any], list[Any]] | None:
    """Return the stretch in which two lists of the same items differ in order, if any."""
    pairs = enumerate(zip(before, after, strict=True))
    indexes = [index for index, (old, new) in pairs if _identity(old) != _identity(new)]
    if not indexes:
        return None
    stretch = slice(indexes[0], indexes[-1] + 1)
    return before[stretch], after[stretch]


def _edited_pairs(gone: dict[int, Any], new: dict[int, Any]) -> list[tuple[int, int]]:
    """Pair each removed block with the added block that it became: more alike than different."""
    if len(gone) * len(new) > _MOST_PAIRS:
        return []
    alone = len(gone) == len(new) == 1
    scored = []
    for (index, old), (new_index, other) in itertools.product(gone.items(), new.items()):
        if isinstance(old, dict) and isinstance(other, dict):
            old, other = _without_empty(old), _without_empty(other)
            keys = {*old, *other}
            same = sum(old.get(key) == other.get(key) for key in keys)
            if alone or 2 * same >= len(keys):
                scored.append((len(keys) - same, index, new_index))
    pairs: dict[int, int] = {}
    for _, index, new_index in sorted(scored):
        if index not in pairs and new_index not in pairs.values():
            pairs[index] = new_index
    return sorted(pairs.items())
