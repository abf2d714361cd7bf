"""When planning only the addresses that change means the same as planning the whole root.

The narrow plan must still have the reviewed digest, so this can't let anything else run. It keeps
to the plans where leaving the rest of the root out loses nothing either.
"""

from collections.abc import Sequence

from driftgate_adapters.infra.terraform.document import Json
from driftgate_core.model.plan import Action, Plan

_MOST_TARGETS = 100


def is_safe(document: Json, plan: Plan, entries: Sequence[Json]) -> bool:
    """`entries` are the document's own, for the plan's changes."""
    plain = all(change.action in (Action.CREATE, Action.UPDATE) for change in plan.changes)
    # An update can move or import its resource too.
    plain &= not any(it.get("previous_address") or it["change"].get("importing") for it in entries)
    # An output can't be targeted, nor can an address that is shown with a part hidden or cut.
    addressable = set(plan.addresses) == {it["address"] for it in entries} and not plan.side_effects
    # A condition elsewhere in the root may be there to stop the apply. Variables' always count.
    guarded = any(it["address"].get("kind") != "var" for it in document.get("checks") or ())
    return plain and addressable and not guarded and len(entries) <= _MOST_TARGETS
