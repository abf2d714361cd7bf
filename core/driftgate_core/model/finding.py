"""One thing wrong on one target."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from driftgate_core.model.plan import Change


class FindingState(StrEnum):
    OPEN = "open"
    RESOLVED = "resolved"


class Remedy(StrEnum):
    """What driftgate can do about a finding."""

    FIX = "fix"
    # It came straight back after a fix, so scans leave it out until it changes.
    RECURS = "recurs"
    OBSERVE = "observe"
    NOTHING_TO_APPLY = "nothing_to_apply"

    @property
    def fixable(self) -> bool:
        return self in (Remedy.FIX, Remedy.RECURS)


@dataclass(frozen=True)
class Finding:
    id: int
    target: str
    change: Change
    remedy: Remedy
    opened_at: datetime
    state: FindingState = FindingState.OPEN

    @property
    def address(self) -> str:
        return self.change.address
