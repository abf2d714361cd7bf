"""The revert of a fix that only a change to the code can undo."""

from collections.abc import Mapping
from dataclasses import dataclass

from driftgate_core.model.catalog import Order
from driftgate_core.model.patch import Rewrite
from driftgate_core.model.plan import Diff
from driftgate_core.model.survey import Survey

# The action of such a fix's inverse. Its `saved` has the earlier values. Receipts store it.
BY_PATCH = "revert-in-code"
NOT_UNTIL_APPLIED = "Nothing that is running changes until the patch is merged and applied."


def is_by_patch(inverse: Order | None) -> bool:
    return inverse is not None and inverse.action == BY_PATCH


@dataclass(frozen=True)
class Restoration:
    """The code as it would have to be to bring back what a fix overwrote."""

    rewrite: Rewrite
    # The target as it is, without the patch.
    before: Survey
    # By address: what a plan of the patched code must change. Empty where no attribute does.
    diffs: Mapping[str, tuple[Diff, ...]]
    # How the earlier values weaken security, by address.
    weakens: Mapping[str, tuple[str, ...]]
