"""One thing wrong on one target."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from driftgate_core.model.plan import Change
from driftgate_core.model.symptom import Symptom


class FindingState(StrEnum):
    OPEN = "open"
    RESOLVED = "resolved"


class Remedy(StrEnum):
    """What driftgate can do about a finding."""

    FIX = "fix"
    # It came straight back after a fix, so scans leave it out until it changes.
    RECURS = "recurs"
    # A revert brought it back on purpose, so scans leave it out until it changes.
    KEPT = "kept"
    OBSERVE = "observe"
    NOTHING_TO_APPLY = "nothing_to_apply"
    # A symptom that one of the catalog's actions suits.
    ACTION = "action"


@dataclass(frozen=True)
class Finding:
    id: int
    target: str
    subject: Change | Symptom
    remedy: Remedy
    opened_at: datetime
    state: FindingState = FindingState.OPEN

    @property
    def address(self) -> str:
        return self.subject.address
