"""When planning only the addresses that change means the same as planning the whole root.

The narrow plan must still have the reviewed digest, so this can't let anything else run. It keeps
to the plans where leaving the rest of the root out loses nothing either.
"""

from collections.abc import Sequence

from driftgate_adapters.backends.terraform import document
from driftgate_adapters.backends.terraform.code import Files
from driftgate_adapters.backends.terraform.document import Json
from driftgate_core.digest import Digester
from driftgate_core.model.plan import Action, Plan
from driftgate_core.redaction import Redactor

_MOST_TARGETS = 100


def is_safe(plan_json: Json, plan: Plan, entries: Sequence[Json]) -> bool:
    """`entries` are the JSON's own, for the plan's changes."""
    plain = all(change.action in (Action.CREATE, Action.UPDATE) for change in plan.changes)
    # An update can move or import its resource too.
    plain &= not any(it.get("previous_address") or it["change"].get("importing") for it in entries)
    # An output can't be targeted, nor can an address that is shown with a part hidden or cut.
    addressable = set(plan.addresses) == {it["address"] for it in entries} and not plan.side_effects
    # A condition elsewhere in the root may be there to stop the apply. A variable's can
    # change its answer only with the variables, which the shortcut covers, or with a data source.
    kinds = {it["address"].get("kind") for it in plan_json.get("checks") or ()}
    has_data = any(it.get("mode") == "data" for it in document.prior_resources(plan_json))
    guarded = bool(kinds - {"var"}) or bool(kinds and has_data)
    # A provisioner can print any secret of the root's, and a deferred read isn't targeted.
    return (
        plain and addressable and not (guarded or plan.unchecked) and len(entries) <= _MOST_TARGETS
    )


def of_code(hashed: Sequence[Files], digest: Digester) -> str:
    """How a shortcut starts. It changes with any edit to the code."""
    return digest(sorted({digest(each.sources) for each in hashed}))


def of_values(plan_json: Json, secrets: Redactor, digest: Digester) -> str:
    """How it ends. A narrow plan that meets fewer secrets than the whole one would hide fewer."""
    return digest(plan_json.get("variables"), secrets.fingerprint(digest))
