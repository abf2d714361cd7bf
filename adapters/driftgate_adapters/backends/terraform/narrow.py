"""Deciding when a plan of only the changed addresses can replace a plan of the whole root.

The narrow plan must still have the reviewed digest, so this can't let anything else run. It is used
only where leaving out the rest of the root loses nothing.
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
    """Whether a narrow plan is safe. `entries` are the JSON entries of the plan's changes."""
    plain = all(change.action in (Action.CREATE, Action.UPDATE) for change in plan.changes)
    # An update can move or import its resource too.
    plain &= not any(
        entry.get("previous_address") or entry["change"].get("importing") for entry in entries
    )
    # An output can't be targeted, nor can an address that is shown with a part hidden or cut.
    addressable = (
        set(plan.addresses) == {entry["address"] for entry in entries} and not plan.side_effects
    )
    # Another condition in the root may be there to stop the apply. A variable's can change its
    # answer only with the variables, which the narrow digest covers, or with a data source.
    kinds = {check["address"].get("kind") for check in plan_json.get("checks") or ()}
    has_data = any(
        resource.get("mode") == "data" for resource in document.prior_resources(plan_json)
    )
    guarded = bool(kinds - {"var"}) or bool(kinds and has_data)
    # A provisioner can print any secret of the root's, and a deferred read isn't targeted.
    return (
        plain and addressable and not (guarded or plan.unchecked) and len(entries) <= _MOST_TARGETS
    )


def of_code(code_files: Sequence[Files], digest: Digester) -> str:
    """Return the first half of `Plan.narrow_digest`. It changes with any edit to the code."""
    return digest(sorted({digest(each.sources) for each in code_files}))


def of_values(plan_json: Json, secrets: Redactor, digest: Digester) -> str:
    """Return the second half of `Plan.narrow_digest`, which covers the variables and secrets.

    A narrow plan that finds fewer secrets than the whole one would hide fewer.
    """
    return digest(plan_json.get("variables"), secrets.fingerprint(digest))
