"""The result of scanning a target: what is right, what is wrong, and what wasn't checked."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum, auto
from functools import cached_property

from driftgate_core.model.address import Address
from driftgate_core.model.edit import Edit
from driftgate_core.model.hint import CloudResource
from driftgate_core.model.plan import Action, Change, Plan
from driftgate_core.model.state_links import StateLinks
from driftgate_core.model.symptom import Symptom

_NOT_LISTED = "the last scan didn't include it"


class Seen(Enum):
    """What a survey says about one thing. Only `RIGHT` closes a finding or verifies a run."""

    RIGHT = auto()
    WRONG = auto()
    NOT_AT_ALL = auto()


@dataclass(frozen=True)
class Gap:
    """Something that a scan couldn't check."""

    # For people: what it is, and why.
    text: str
    # The address that it hides, with all parts of that: "web1" hides "web1: Restart" too.
    # An empty one hides the whole target. None is for what has no address.
    address: str | None = None
    # The scan should have covered it, so the scan is an error.
    failed: bool = False

    @classmethod
    def failure(cls, address: str, why: str) -> "Gap":
        return cls(f"{address}: {why}", address, failed=True)

    def hides(self, address: str) -> bool:
        if self.address is None:
            return False
        return not self.address or Address(self.address).includes(address)


@dataclass(frozen=True)
class Survey:
    # The plan that would fix the drift.
    plan: Plan | None
    # Every address that was compared with its code, right or wrong.
    seen: frozenset[str]
    # What was seen wrong, but has nothing to apply.
    unmanaged: tuple[Change, ...] = ()
    gaps: tuple[Gap, ...] = ()
    symptoms: tuple[Symptom, ...] = ()
    # Everything whose health was read, well or not, or that was seen to be gone.
    health_seen: frozenset[str] = frozenset()
    # Outside its gaps, an address that isn't in `seen` is neither in the code nor managed.
    complete: bool = False
    # When the evidence was gathered, if that wasn't just now.
    observed_at: datetime | None = None
    # When the backend was asked for it. The core sets this.
    began_at: datetime | None = None
    # None if the backend has nothing to say of them, which leaves what is known as it is.
    links: StateLinks | None = None
    # By a change's address: the writes behind it, where the look itself shows them.
    edits: dict[str, tuple[Edit, ...]] = field(default_factory=dict)
    # All of the target's. None leaves what is known as it is.
    cloud_resources: tuple[CloudResource, ...] | None = None

    @property
    def changes(self) -> tuple[Change, ...]:
        return self.plan.changes if self.plan else ()

    @property
    def wanted_changes(self) -> tuple[Change, ...]:
        """All that the code asks for: the plan's changes, and those that no apply can make."""
        return (*self.changes, *(change for change in self.unmanaged if change.is_blocked))

    @property
    def error(self) -> str | None:
        return "\n".join(gap.text for gap in self.gaps if gap.failed) or None

    @property
    def unchecked(self) -> tuple[str, ...]:
        """The gaps that aren't errors. A `clean` result has to name them."""
        return tuple(gap.text for gap in self.gaps if not gap.failed)

    @cached_property
    def _wrong(self) -> frozenset[str]:
        drifted = frozenset(change.address for change in (*self.changes, *self.unmanaged))
        return drifted | {symptom.address for symptom in self.symptoms}

    @cached_property
    def _hiding(self) -> tuple[Gap, ...]:
        return tuple(gap for gap in self.gaps if gap.address is not None)

    def gap_over(self, address: str) -> Gap | None:
        return next((gap for gap in self._hiding if gap.hides(address)), None)

    def hides_any(self, addresses: Iterable[str]) -> bool:
        return any(map(self.gap_over, addresses))

    def says_of(self, subject: Change | Symptom) -> Seen:
        """Return what this survey says about something that an earlier one found wrong."""
        if subject.address in self._wrong:
            return Seen.WRONG
        if isinstance(subject, Symptom):
            return Seen.RIGHT if subject.about in self.health_seen else Seen.NOT_AT_ALL
        if self.gap_over(subject.address):
            return Seen.NOT_AT_ALL
        # What should go has gone, or what was missing is no longer asked for.
        may_be_absent = subject.action.leaves_nothing or subject.action is Action.CREATE
        if subject.address in self.seen or (self.complete and may_be_absent):
            return Seen.RIGHT
        return Seen.NOT_AT_ALL

    def why_unseen(self, subject: Change | Symptom) -> str:
        gap = self.gap_over(subject.address)
        if gap is None and isinstance(subject, Symptom):
            gap = self.gap_over(subject.about)
        return gap.text if gap else _NOT_LISTED
