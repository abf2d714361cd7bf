"""Holding a plan's entries against the security rules."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from driftgate_adapters.infra.diff import Placeholder
from driftgate_adapters.infra.security.rules import Match, Rules
from driftgate_adapters.infra.terraform import secrets
from driftgate_adapters.infra.terraform.document import Json
from driftgate_core.model.plan import Change
from driftgate_core.redaction import Redactor


def _settled(after: Any, before: Any) -> Any:
    """What isn't known yet is taken to stay as it is."""
    if isinstance(after, dict):
        old = before if isinstance(before, dict) else {}
        return {key: _settled(item, old.get(key)) for key, item in after.items()}
    if isinstance(after, list):
        items = dict(enumerate(before)) if isinstance(before, list) else {}
        return [_settled(item, items.get(index)) for index, item in enumerate(after)]
    return before if isinstance(after, Placeholder) else after


class Flagger:
    def __init__(self, rules: Rules, redactor: Redactor, entries: Sequence[Json]) -> None:
        self._rules, self._hide, self._entries = rules, redactor.text, entries

    @cached_property
    def _declared(self) -> set[Match]:
        """A group shows its standalone rules as its own drift. An untouched group declares none."""
        pairs = ((it.get("type", ""), it["change"].get("after")) for it in self._entries)
        return self._rules.declared((kind, it) for kind, it in pairs if kind.endswith("_rule"))

    def outside(self, drift: Json, change: Change) -> Change:
        recorded, live = secrets.sides(drift["change"])
        found = self._rules.weakened(
            drift.get("type", ""), recorded, live, self._hide, self._declared
        )
        return replace(change, weakens=found)

    def planned(self, entry: Json, drift: Json | None, change: Change) -> Change:
        kind, (live, after) = entry.get("type", ""), secrets.sides(entry["change"])
        wanted = _settled(after, live)
        found = self.outside(drift, change).weakens if drift else ()
        if live and wanted:
            # Once an apply has recorded a hand edit, only the code still differs from it.
            differs = self._rules.weakened(kind, wanted, live, self._hide, self._declared)
            known = {each.partition(" (")[0] for each in differs}
            found = (*differs, *(it for it in found if it.partition(" (")[0] not in known))
        return replace(
            change, weakens=found, fix_weakens=self._rules.weakened(kind, live, wanted, self._hide)
        )
