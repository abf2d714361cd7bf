"""One thing wrong on one target."""

from dataclasses import dataclass, replace
from datetime import datetime
from enum import StrEnum

from driftgate_core.model.plan import Change
from driftgate_core.model.symptom import Kind, Symptom

# A finding's `card` while a hold keeps it from having one.
HELD = "held"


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
    # Empty for an alert that belongs to no target.
    target: str
    subject: Change | Symptom
    remedy: Remedy
    opened_at: datetime
    state: FindingState = FindingState.OPEN
    resolved_at: datetime | None = None
    # For all but drift: the key of the message that shows it, or None until one does.
    card: str | None = None
    proposal: int | None = None
    # The earlier summaries that the channel has been told of.
    told: tuple[str, ...] = ()
    # Why its offer couldn't be proposed.
    note: str = ""
    # Why the latest look couldn't see it. It stands as it was last seen.
    unseen: str = ""
    # Who closed it, where no look did.
    dismissed_by: str | None = None

    def resolved(self, now: datetime) -> "Finding":
        return replace(self, state=FindingState.RESOLVED, resolved_at=now, unseen="")

    @property
    def kind(self) -> Kind:
        return self.subject.kind if isinstance(self.subject, Symptom) else Kind.DRIFT

    @property
    def name(self) -> str:
        return self.subject.about if isinstance(self.subject, Symptom) else self.address

    @property
    def weakens(self) -> tuple[str, ...]:
        return self.subject.weakens if isinstance(self.subject, Change) else ()

    @property
    def address(self) -> str:
        return self.subject.address
