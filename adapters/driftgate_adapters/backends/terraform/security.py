"""Checking a plan's entries against the security rules."""

from dataclasses import replace
from typing import Any

from driftgate_adapters.backends._shared.diff import Placeholder
from driftgate_adapters.backends._shared.security.rules import Hide, Rules
from driftgate_adapters.backends.terraform import secrets
from driftgate_adapters.backends.terraform.document import Json
from driftgate_core.model.plan import Change


def _fill_unknown(after: Any, before: Any) -> Any:
    """Return `after`, with each unknown value replaced by its value in `before`."""
    if isinstance(after, dict):
        old = before if isinstance(before, dict) else {}
        return {key: _fill_unknown(item, old.get(key)) for key, item in after.items()}
    if isinstance(after, list):
        items = dict(enumerate(before)) if isinstance(before, list) else {}
        return [_fill_unknown(item, items.get(index)) for index, item in enumerate(after)]
    return before if isinstance(after, Placeholder) else after


def flagged(change: Change, entry: Json, drift: Json | None, rules: Rules, hide: Hide) -> Change:
    """Return the change, with how the drift weakens security and how its fix would."""
    kind, (live, after) = entry.get("type", ""), secrets.sides(entry["change"])
    wanted = _fill_unknown(after, live)
    if live and wanted:
        found = rules.weakened(kind, wanted, live, hide)
    elif drift:
        # One of the two isn't there to compare, so the state says what was lost.
        found = rules.weakened(kind, *secrets.sides(drift["change"]), hide)
    else:
        found = ()
    return replace(change, weakens=found, fix_weakens=rules.weakened(kind, live, wanted, hide))
