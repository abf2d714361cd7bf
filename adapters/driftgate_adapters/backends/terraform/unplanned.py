"""Finding the changes to a resource that no plan shows.

Where the code leaves an attribute out, a plan may take whatever is live as right. A rule or a
policy that was added by hand then shows only in the refresh, and only until an apply records it.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from driftgate_adapters.backends._shared.diff import as_document
from driftgate_adapters.backends._shared.security.rules import Rules
from driftgate_adapters.backends.terraform import entries
from driftgate_adapters.backends.terraform.baseline import Baseline
from driftgate_adapters.backends.terraform.children import Children, Relations
from driftgate_adapters.backends.terraform.entries import Entry
from driftgate_adapters.backends.terraform.resources import Resource
from driftgate_adapters.backends.terraform.schema import Schema
from driftgate_adapters.backends.terraform.source import Declaration
from driftgate_adapters.backends.terraform.values import (
    Hasher,
    equivalent,
    is_public,
    leaves,
    normalized,
)
from driftgate_core.redaction import Redactor

# The provider plans any difference in these itself.
_ALWAYS_PLANNED = ("tags_all", "timeouts")
# Stands for an earlier value of which only the hash was kept.
NOT_KEPT = "(an earlier value, which wasn't kept)"


@dataclass(frozen=True)
class UnplannedChange:
    """One attribute that differs from what it should be, though the plan leaves it alone."""

    resource: Resource
    attribute: str
    # Its value without the change.
    expected: Any = field(repr=False)
    # The hashes of what is new.
    new_hashes: tuple[str, ...]
    weakens: tuple[str, ...]
    # Something was added, rather than a setting changed.
    is_addition: bool
    # Why putting `expected` back is not offered.
    obstacle: str = ""

    @property
    def live(self) -> Any:
        return self.resource.live.get(self.attribute)


@dataclass(frozen=True)
class ComparisonContext:
    relations: Relations
    rules: Rules
    redactor: Redactor
    hasher: Hasher


def is_document(value: Any) -> bool:
    """Whether a value is a block, a list or a policy. A cloud may change a plain value itself."""
    return isinstance(value, list | dict) or as_document(value) is not None


def identity(resource: Resource, hasher: Hasher) -> str:
    return hasher({"type": resource.type, "id": resource.live.get("id") or resource.address})


class Comparison:
    """Compares one live resource with its state and its baseline."""

    def __init__(
        self,
        resource: Resource,
        schema: Schema | None,
        old: Baseline | None,
        declared: Declaration,
        context: ComparisonContext,
    ) -> None:
        """With no schema, only what this or an earlier refresh showed can be compared."""
        self.resource, self._schema, self._old = resource, schema, old
        self._context, self._hasher = context, context.hasher
        self._declared = declared
        self._reported = old.reported if old else {}
        in_code = {key: resource.live.get(key) for key in resource.expressions if key != "tags"}
        self._code = self._hasher(in_code)

    @cached_property
    def _children(self) -> Children:
        return self._context.relations.children_of(self.resource)

    @cached_property
    def _watched(self) -> list[str]:
        resource, schema = self.resource, self._schema
        kept = {*self._old.values, *self._old.entries, *self._reported} if self._old else set()

        def is_watched(name: str) -> bool:
            if schema and schema.is_optional_computed(name):
                return True
            drifted = resource.recorded.get(name) != resource.live[name]
            matters = drifted or name in kept or self._declared.ignores(name)
            return matters and (not schema or schema.can_be_set(name))

        return [name for name in resource.live if name not in _ALWAYS_PLANNED and is_watched(name)]

    @property
    def is_watched(self) -> bool:
        """Whether the resource has any attribute to keep a baseline of."""
        return bool(self._watched)

    def _is_collection(self, name: str) -> bool:
        if self._schema:
            return self._schema.is_collection(name) and self._schema.is_optional_computed(name)
        return isinstance(self.resource.live[name], list)

    def _weakens(
        self, name: str, expected: Any, live: Any = None, *, on_first_scan: bool = False
    ) -> tuple[str, ...]:
        resource, rules = self.resource, self._context.rules
        before = resource.masked({**resource.live, name: expected})
        after = resource.masked({**resource.live, name: live or resource.live[name]})
        return (rules.never_default if on_first_scan else rules).weakened(
            resource.type, before, after, self._context.redactor.text
        )

    def _changed_by_new_code(self, name: str) -> bool:
        """Whether code that was applied since the last scan may have changed this attribute."""
        old, resource = self._old, self.resource
        recorded = equivalent(resource.recorded.get(name), resource.live[name])
        return bool(old and old.code != self._code and recorded and name not in old.reported)

    def changes(self) -> Iterator[UnplannedChange]:
        """Yield the candidate changes. The code may still turn out to set or ignore them."""
        for name in self._watched:
            compare = self._additions if self._is_collection(name) else self._changed_setting
            if not self.resource.is_planned(name) and (found := compare(name)):
                yield found

    def _hash(self, entry: Entry) -> str:
        return self._hasher(entry.identity)

    def _without(self, name: str, added: Collection[Entry]) -> list[Any]:
        return entries.only(self.resource.live[name], lambda entry: entry not in added)

    def _additions(self, name: str) -> UnplannedChange | None:
        live = entries.of(self.resource.live[name])
        accepted = self._old.entries.get(name, {}) if self._old else {}
        # An entry that was accepted because code declared it must still be declared.
        new = [entry for entry in live if accepted.get(self._hash(entry), True)]
        if not new or self._children.manage(name):
            return None
        added = [entry for entry in new if not self._children.declare(name, entry)]
        # Where code declares some of the entries, the rest aren't defaults or side effects.
        is_managed = any(accepted.values()) or added != new
        has_baseline = self._old and (self._schema or name in self._old.entries)
        if not has_baseline and not is_managed:
            added = self._added_on_first_scan(name, added)
        if not added:
            return None
        expected = self._without(name, added)
        # A second policy that allows everything is as bad as the first.
        alone = entries.only(self.resource.live[name], lambda entry: entry in added)
        weakens = self._weakens(name, expected) or self._weakens(name, [], alone)
        if not weakens and not is_managed and self._changed_by_new_code(name):
            return None
        gone = accepted.keys() - set(map(self._hash, live))
        obstacle = ""
        if any(not accepted[each] for each in gone):
            obstacle = "it took the place of an entry that no code declares"
        new_hashes = tuple(map(self._hash, added))
        return UnplannedChange(self.resource, name, expected, new_hashes, weakens, True, obstacle)

    def _added_on_first_scan(self, name: str, added: list[Entry]) -> list[Entry]:
        """Filter the additions of a first scan. What the state already has may be a default."""
        recorded = set(map(self._hash, entries.of(self.resource.recorded.get(name))))
        return [
            entry
            for entry in added
            if self._hash(entry) not in recorded
            or self._weakens(name, self._without(name, [entry]), on_first_scan=True)
        ]

    def _is_mirrored(self, name: str) -> bool:
        live = self.resource.live[name]
        return self._children.manage(name) or (isinstance(live, str) and self._children.have(live))

    def _accepted_hash(self, name: str) -> str | None:
        """Return the hash of the baseline's accepted value, or None on the first scan."""
        old = self._old
        if old is None or name in old.mirrored:
            return None
        # Of these the baseline leaves out only what is unset.
        if self._schema and self._schema.is_optional_computed(name):
            return old.values.get(name, self._hasher(None))
        return old.values.get(name)

    def _expected(self, name: str) -> Any:
        """Return what a setting should be. That is its live value if nothing says otherwise."""
        old, resource = self._old, self.resource
        live, recorded = resource.live[name], resource.recorded.get(name)
        if old and (accepted := self._accepted_hash(name)):
            for value in (live, None, recorded):
                if self._hasher(value) == accepted:
                    return value
            return old.known.get(name, NOT_KEPT)
        if not equivalent(recorded, live) and not (old and name in old.mirrored):
            # What the state has may be left from a child that the code has dropped on purpose.
            has_child = self._context.relations.has_resource_for(resource, name)
            return NOT_KEPT if has_child and normalized(recorded) is not None else recorded
        return None if normalized(live) and self._weakens(name, None, on_first_scan=True) else live

    def _changed_setting(self, name: str) -> UnplannedChange | None:
        live, expected = self.resource.live[name], self._expected(name)
        if equivalent(expected, live) or self._is_mirrored(name):
            return None
        refreshed = not equivalent(self.resource.recorded.get(name), live)
        if normalized(expected) is None:
            # One form of unset, or the fix would differ before and after a refresh.
            expected = type(live)() if isinstance(live, int | float) else None
        weakens = self._weakens(name, expected)
        has_parts = is_document(live)
        is_addition = has_parts and normalized(expected) is None
        filled_in = normalized(expected) is None and not isinstance(live, bool) and not has_parts
        shows = refreshed or name in self._reported or has_parts
        if not weakens and (filled_in or not shows or self._changed_by_new_code(name)):
            return None
        obstacle = ""
        if expected == NOT_KEPT:
            obstacle = "its earlier value isn't known"
        elif not (weakens or has_parts):
            obstacle = "the cloud or a controller may have set it"
        new_hashes = (self._hasher(live),)
        return UnplannedChange(
            self.resource, name, expected, new_hashes, weakens, is_addition, obstacle
        )

    def _is_public(self, name: str, value: Any) -> bool:
        return is_public(self.resource.masked({name: value}), self._context.redactor)

    def baseline(self, changes: Collection[UnplannedChange]) -> Baseline:
        """Return the new baseline, given the open changes. Every other live value is accepted."""
        old, live = self._old, self.resource.live
        new = Baseline(identity(self.resource, self._hasher), self._code)
        changed = {change.attribute: change for change in changes}
        for name in self._watched:
            change = changed.get(name)
            value = change.expected if change else live[name]
            if change:
                new.reported[name] = list(change.new_hashes)
            if self._is_collection(name):
                before = old.entries.get(name, {}) if old and change else {}
                # An entry that was replaced is kept, so that the next scan sees that too.
                new.entries[name] = {key: False for key, declared in before.items() if not declared}
                for entry in entries.of(value):
                    new.entries[name][self._hash(entry)] = self._children.declare(name, entry)
            elif value == NOT_KEPT:
                recorded = self._hasher(self.resource.recorded.get(name))
                new.values[name] = self._accepted_hash(name) or recorded
            elif not change and value and is_document(value) and self._is_mirrored(name):
                new.mirrored.append(name)
            elif change or normalized(value) is not None or self._declared.ignores(name):
                new.values[name] = self._hasher(value)
                has_text = any(isinstance(each, str) and each for each in leaves(value))
                if (change or not has_text) and self._is_public(name, value):
                    new.known[name] = value
        return new
