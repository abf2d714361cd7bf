"""What a plan leaves for its apply."""

from dataclasses import dataclass

from driftgate_adapters.backends.terraform import (
    survey,
)
from driftgate_adapters.backends.terraform.hand_edits import HandEdits
from driftgate_core.model.plan import Plan


@dataclass(frozen=True)
class SavedPlan:
    """The files that one plan saved for its apply."""

    # The root's parsed plan file. None where only hand edits are to be undone.
    parsed: survey.ParsedPlan | None
    # None for a narrow plan, which doesn't look for hand edits.
    hand_edits: HandEdits | None

    @property
    def plan(self) -> Plan | None:
        return self.parsed.survey.plan if self.parsed else None

    @property
    def narrow_addresses(self) -> list[str]:
        """The changed addresses, if a narrow plan can verify them afterwards."""
        plan, has_hand_edits = self.plan, self.hand_edits and self.hand_edits.found_any
        return plan.addresses if plan and plan.narrow_digest and not has_hand_edits else []

    def snapshot(self) -> dict[str, str]:
        planned = self.parsed.snapshot if self.parsed else {}
        return planned | (self.hand_edits.snapshot() if self.hand_edits else {})
