"""One thing wrong on one target."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import StrEnum

from driftgate_core.model.alert import Listing
from driftgate_core.model.edit import Edit
from driftgate_core.model.known import same_infrastructure
from driftgate_core.model.note import Note
from driftgate_core.model.plan import Change
from driftgate_core.model.symptom import Kind, Symptom

# A finding's `card` while a suppression keeps it from having one. The value is stored.
SUPPRESSED = "held"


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
    # It is new code, which only the target's pipeline may apply.
    PIPELINE = "pipeline"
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
    # Why its offer or fix couldn't be proposed.
    note: str = ""
    # Why the latest scan couldn't check it. It keeps its last known state.
    unseen: str = ""
    # The identity that its target had then, if the target has been repointed since.
    seen_on: str = ""
    # Who closed it, if a person did.
    dismissed_by: str | None = None
    # For all but drift: it was closed because it was seen healthy. Nothing else verifies a run.
    recovered: bool = False
    # For an alert that has ended: the address of the alert that took its place.
    gave_way_to: str = ""
    # For an alert: by the name of each source whose poll has listed it.
    listings: dict[str, Listing] = field(default_factory=dict)
    # The account of the person who has taken it, or was assigned it.
    owner: str | None = None
    notes: tuple[Note, ...] = ()
    # Set in a fight with another writer: the verified fixes that it came back after.
    fought_by: tuple[int, ...] = ()
    # For drift: the writes that could explain it, newest first.
    changed_by: tuple[Edit, ...] = ()
    # No write before this can explain it. None if it was never seen right.
    right_at: datetime | None = None
    # When a look last found it different from before, if that was after it opened.
    changed_at: datetime | None = None
    # For drift that has no proposal: the key of the latest notice that shows it.
    notice: str | None = None
    # For a symptom or an alert: the first lines of `why`, from when it opened. None until then.
    first_lines: tuple[str, ...] | None = None
    # How often the same problem has cleared and come back on its card.
    returns: int = 0

    def resolved(self, now: datetime) -> "Finding":
        closed = replace(self, state=FindingState.RESOLVED, resolved_at=now)
        return replace(closed, unseen="", gave_way_to="")

    def reopened(self) -> "Finding":
        return replace(self, state=FindingState.OPEN, resolved_at=None, recovered=False)

    def as_recovered(self, now: datetime) -> "Finding":
        return replace(self.resolved(now), recovered=True)

    def seen_again(self) -> "Finding":
        return replace(self, unseen="", seen_on="", gave_way_to="")

    def was_seen_on_other_infrastructure(self, identity: str) -> bool:
        """Whether it is about another real thing than the target with this identity."""
        return bool(self.seen_on) and not same_infrastructure(self.seen_on, identity)

    def not_seen(self, why: str) -> "Finding":
        return replace(self, unseen=why, gave_way_to="")

    def with_listing(self, source: str, listing: Listing) -> "Finding":
        return replace(self, listings={**self.listed_by, source: listing})

    def unlisted(self) -> "Finding":
        """Return the finding with no listings, so that no poll affects it until one lists it."""
        return replace(self, subject=replace(self.symptom, source=""), listings={})

    def polled_by(self, sources: Collection[str]) -> dict[str, Listing]:
        return {name: listing for name, listing in self.listed_by.items() if name in sources}

    @property
    def listed_by(self) -> dict[str, Listing]:
        source = self.symptom.source
        return self.listings or ({source: Listing()} if source else {})

    @property
    def symptom(self) -> Symptom:
        assert isinstance(self.subject, Symptom), "it is drift"
        return self.subject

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


@dataclass(frozen=True)
class CardUse:
    """A summary of the findings on one card."""

    card: str
    newest: Finding
    findings: int
    still_open: int
    # When one of them last opened or closed.
    changed_at: datetime
