"""Finding the changes to a resource that no plan shows.

Where the code leaves an attribute out, a plan may take whatever is live as right. A rule or a
policy that was added by hand then shows only in the refresh, and only until an apply records it.
"""

import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from driftgate_adapters.backends._shared.diff import Differ, as_document
from driftgate_adapters.backends._shared.security.rules import Rules
from driftgate_adapters.backends.terraform import entries
from driftgate_adapters.backends.terraform.baseline import Baseline
from driftgate_adapters.backends.terraform.children import Children, Relations
from driftgate_adapters.backends.terraform.entries import Entry
from driftgate_adapters.backends.terraform.resources import Resource
from driftgate_adapters.backends.terraform.schema import Schema
from driftgate_adapters.backends.terraform.source import Declaration
from driftgate_adapters.backends.terraform.values import Hasher, alike, leaves, meaning
from driftgate_core.redaction import HIDDEN, Redactor

# The provider plans any difference in these itself.
_ALWAYS_PLANNED = ("tags_all", "timeouts")
# Stands for an earlier value of which only the hash was kept.
NOT_KEPT = "(an earlier value, which wasn't kept)"


@dataclass(frozen=True)
class Unplanned:
    """One attribute that differs from what it should be, though the plan leaves it alone."""

    resource: Resource
    attribute: str
    # Its value without the change.
    expected: Any = field(repr=False)
    # The hashes of what is new.
    news: tuple[str, ...]
    weakens: tuple[str, ...]
    # Something was added, as against a setting being changed.
    is_addition: bool
    # Why putting `expected` back is not offered.
    obstacle: str = ""

    @property
    def live(self) -> Any:
        return self.resource.live.get(self.attribute)


@dataclass(frozen=True)
class Tools:
    relations: Relations
    rules: Rules
    redactor: Redactor
    hashed: Hasher


def is_document(value: Any) -> bool:
    """A block, a list or a policy, as against a plain value that a cloud may move by itself."""
    return isinstance(value, list | dict) or as_document(value) is not None


def identity(resource: Resource, hashed: Hasher) -> str:
    return hashed({"type": resource.type, "id": resource.live.get("id") or resource.address})


class Comparison:
    """One live resource against its state and its baseline."""

    def __init__(
        self,
        resource: Resource,
        schema: Schema | None,
        old: Baseline | None,
        declared: Declaration,
        tools: Tools,
    ) -> None:
        """With no schema, only what the refresh shows or showed can be judged."""
        self.resource, self._schema, self._old = resource, schema, old
        self._tools, self._hashed = tools, tools.hashed
        self._declared = declared
        self._reported = old.reported if old else {}
        in_code = {key: resource.live.get(key) for key in resource.expressions if key != "tags"}
        self._code = self._hashed(in_code)

    @cached_property
    def _children(self) -> Children:
        return self._tools.relations.children_of(self.resource)

    @cached_property
    def _watched(self) -> list[str]:
        resource, schema = self.resource, self._schema
        kept = {*self._old.values, *self._old.entries, *self._reported} if self._old else set()

        def is_watched(name: str) -> bool:
            if schema and schema.follows_reality(name):
                return True
            drifted = resource.recorded.get(name) != resource.live[name]
            matters = drifted or name in kept or self._declared.ignores(name)
            return matters and (not schema or schema.can_be_set(name))

        return [name for name in resource.live if name not in _ALWAYS_PLANNED and is_watched(name)]

    @property
    def is_watched(self) -> bool:
        """Whether there is anything to remember of it."""
        return bool(self._watched)

    def _is_collection(self, name: str) -> bool:
        if self._schema:
            return self._schema.is_collection(name) and self._schema.follows_reality(name)
        return isinstance(self.resource.live[name], list)

    def _weakens(
        self, name: str, expected: Any, live: Any = None, *, at_first_sight: bool = False
    ) -> tuple[str, ...]:
        resource, rules = self.resource, self._tools.rules
        before = resource.masked({**resource.live, name: expected})
        after = resource.masked({**resource.live, name: live or resource.live[name]})
        return (rules.never_default if at_first_sight else rules).weakened(
            resource.type, before, after, self._tools.redactor.text
        )

    def _follows_the_code(self, name: str) -> bool:
        """The pipeline applied new code since the last look, which can move other attributes."""
        old, resource = self._old, self.resource
        recorded = alike(resource.recorded.get(name), resource.live[name])
        return bool(old and old.code != self._code and recorded and name not in old.reported)

    def changes(self) -> Iterator[Unplanned]:
        """The code may still turn out to set these, or to ignore them."""
        for name in self._watched:
            compare = self._additions if self._is_collection(name) else self._setting
            if not self.resource.is_planned(name) and (found := compare(name)):
                yield found

    def _hash(self, entry: Entry) -> str:
        return self._hashed(entry.identity)

    def _without(self, name: str, added: Collection[Entry]) -> list[Any]:
        return entries.only(self.resource.live[name], lambda entry: entry not in added)

    def _additions(self, name: str) -> Unplanned | None:
        live = entries.of(self.resource.live[name])
        right = self._old.entries.get(name, {}) if self._old else {}
        # An entry that was right because code declared it has to be declared still.
        new = [entry for entry in live if right.get(self._hash(entry), True)]
        if not new or self._children.manage(name):
            return None
        added = [entry for entry in new if not self._children.declare(name, entry)]
        # Where code declares some of the entries, the rest aren't defaults or side effects.
        is_managed = any(right.values()) or added != new
        has_baseline = self._old and (self._schema or name in self._old.entries)
        if not has_baseline and not is_managed:
            added = self._at_first_sight(name, added)
        if not added:
            return None
        expected = self._without(name, added)
        # A second policy that allows everything is as bad as the first.
        alone = entries.only(self.resource.live[name], lambda entry: entry in added)
        weakens = self._weakens(name, expected) or self._weakens(name, [], alone)
        if not weakens and not is_managed and self._follows_the_code(name):
            return None
        gone = right.keys() - set(map(self._hash, live))
        obstacle = ""
        if any(not right[each] for each in gone):
            obstacle = "it took the place of an entry that no code declares"
        news = tuple(map(self._hash, added))
        return Unplanned(self.resource, name, expected, news, weakens, True, obstacle)

    def _at_first_sight(self, name: str, added: list[Entry]) -> list[Entry]:
        """What the state has already may be the cloud's default."""
        recorded = set(map(self._hash, entries.of(self.resource.recorded.get(name))))
        return [
            entry
            for entry in added
            if self._hash(entry) not in recorded
            or self._weakens(name, self._without(name, [entry]), at_first_sight=True)
        ]

    def _is_mirrored(self, name: str) -> bool:
        live = self.resource.live[name]
        return self._children.manage(name) or (isinstance(live, str) and self._children.have(live))

    def _right_hash(self, name: str) -> str | None:
        """The hash of the value that the baseline takes to be right. None at first sight."""
        old = self._old
        if old is None or name in old.mirrored:
            return None
        # Of these the baseline leaves out only what is unset.
        if self._schema and self._schema.follows_reality(name):
            return old.values.get(name, self._hashed(None))
        return old.values.get(name)

    def _earlier(self, name: str) -> Any:
        """What a setting should be. That is its live value where nothing says otherwise."""
        old, resource = self._old, self.resource
        live, recorded = resource.live[name], resource.recorded.get(name)
        if old and (right := self._right_hash(name)):
            for value in (live, None, recorded):
                if self._hashed(value) == right:
                    return value
            return old.known.get(name, NOT_KEPT)
        if not alike(recorded, live) and not (old and name in old.mirrored):
            # What the state has may be left from a child that the code has dropped on purpose.
            has_child = self._tools.relations.has_resource_for(resource, name)
            return NOT_KEPT if has_child and meaning(recorded) is not None else recorded
        return None if meaning(live) and self._weakens(name, None, at_first_sight=True) else live

    def _setting(self, name: str) -> Unplanned | None:
        live, expected = self.resource.live[name], self._earlier(name)
        if alike(expected, live) or self._is_mirrored(name):
            return None
        refreshed = not alike(self.resource.recorded.get(name), live)
        if meaning(expected) is None:
            # One form of unset, or the fix would differ before and after a refresh.
            expected = type(live)() if isinstance(live, int | float) else None
        weakens = self._weakens(name, expected)
        has_parts = is_document(live)
        is_addition = has_parts and meaning(expected) is None
        filled_in = meaning(expected) is None and not isinstance(live, bool) and not has_parts
        shows = refreshed or name in self._reported or has_parts
        if not weakens and (filled_in or not shows or self._follows_the_code(name)):
            return None
        obstacle = ""
        if expected == NOT_KEPT:
            obstacle = "its earlier value isn't known"
        elif not (weakens or has_parts):
            obstacle = "the cloud or a controller may have set it"
        news = (self._hashed(live),)
        return Unplanned(self.resource, name, expected, news, weakens, is_addition, obstacle)

    def _is_public(self, name: str, value: Any) -> bool:
        redactor = self._tools.redactor
        unmarked = self.resource.masked({name: value}) == {name: value}
        shown = Differ(redactor).show({name: value})
        return bool(unmarked) and HIDDEN not in shown and not redactor.reveals(json.dumps(value))

    def baseline(self, changes: Collection[Unplanned]) -> Baseline:
        """What to remember, given the changes that stand. All else that is live is right."""
        old, live = self._old, self.resource.live
        new = Baseline(identity(self.resource, self._hashed), self._code)
        changed = {change.attribute: change for change in changes}
        for name in self._watched:
            change = changed.get(name)
            value = change.expected if change else live[name]
            if change:
                new.reported[name] = list(change.news)
            if self._is_collection(name):
                before = old.entries.get(name, {}) if old and change else {}
                # An entry that was replaced is kept, so that the next look sees that too.
                new.entries[name] = {key: False for key, declared in before.items() if not declared}
                for entry in entries.of(value):
                    new.entries[name][self._hash(entry)] = self._children.declare(name, entry)
            elif value == NOT_KEPT:
                recorded = self._hashed(self.resource.recorded.get(name))
                new.values[name] = self._right_hash(name) or recorded
            elif not change and value and is_document(value) and self._is_mirrored(name):
                new.mirrored.append(name)
            elif change or meaning(value) is not None or self._declared.ignores(name):
                new.values[name] = self._hashed(value)
                has_text = any(isinstance(each, str) and each for each in leaves(value))
                if (change or not has_text) and self._is_public(name, value):
                    new.known[name] = value
        return new
