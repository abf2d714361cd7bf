"""A plan waiting for people, and what became of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum

from driftgate_core.model.actor import SYSTEM, Actor
from driftgate_core.model.agent import AgentReason
from driftgate_core.model.calendar import Freeze
from driftgate_core.model.catalog import Order
from driftgate_core.model.edit import Attribution
from driftgate_core.model.envelope import Tier
from driftgate_core.model.estate import Stamp
from driftgate_core.model.fight import Fight
from driftgate_core.model.note import Note
from driftgate_core.model.plan import Action, Plan, Revision
from driftgate_core.model.question import Question
from driftgate_core.model.slot import Slot
from driftgate_core.model.suppression import SuppressedChange
from driftgate_core.model.symptom import Reading, Symptom
from driftgate_core.model.waits import Behind, Watch


class State(StrEnum):
    PENDING = "pending"
    APPROVED = "approved"
    RUNNING = "running"
    VERIFIED = "verified"
    UNVERIFIED = "unverified"
    FAILED = "failed"
    NOOP = "noop"
    SUPERSEDED = "superseded"
    INTERRUPTED = "interrupted"
    PAUSED = "paused"
    DECLINED = "declined"
    EXPIRED = "expired"

    @property
    def final(self) -> bool:
        return self not in NEXT


WAITING = (State.PENDING, State.APPROVED)
_WITHOUT_A_RUN = {State.DECLINED, State.EXPIRED, State.SUPERSEDED, State.NOOP}
NEXT = {
    State.PENDING: {State.APPROVED, *_WITHOUT_A_RUN},
    # Back to pending when an approval no longer counts as the run is about to start.
    State.APPROVED: {State.RUNNING, State.PENDING, *_WITHOUT_A_RUN},
    State.RUNNING: {
        State.VERIFIED,
        State.UNVERIFIED,
        State.FAILED,
        State.NOOP,
        State.SUPERSEDED,
        State.INTERRUPTED,
        State.PAUSED,
    },
}


@dataclass(frozen=True)
class Vote:
    actor: Actor
    at: datetime
    break_glass: bool = False
    reason: str = ""
    # An operator's own request, which is enough for a routine plan.
    asked: bool = False
    # driftgate's own, under a grant of autonomy.
    unattended: bool = False
    # Set if it approves a run at this time only.
    slot: Slot | None = None

    @property
    def implied(self) -> bool:
        return self.asked or self.unattended


@dataclass(frozen=True)
class Decline:
    """An earlier proposal that a person declined, as it is shown on a later one."""

    number: int
    by: str
    reason: str
    # The changes that are in both. Empty where the same action or runbook is.
    addresses: tuple[str, ...] = ()


class Phase(StrEnum):
    PLANNING = "planning"
    APPLYING = "applying"
    VERIFYING = "verifying"
    UNDOING = "undoing"


class Step(StrEnum):
    STARTED = "started"
    DONE = "done"
    FAILED = "failed"
    # A change called for it, and the run ended without doing it.
    UNDONE = "undone"


@dataclass(frozen=True)
class Receipt:
    """The record of a run, kept up to date while it lasts."""

    started_at: datetime
    phase: Phase = Phase.PLANNING
    # Each address as it stood just before the apply.
    snapshot: dict[str, str] = field(default_factory=dict)
    steps: dict[str, Step] = field(default_factory=dict)
    output: str = ""
    error: str = ""
    advice: str = ""
    # What would undo as much as has been done.
    inverse: Order | None = None
    # What would resume from the step that it has got to.
    rest: Order | None = None
    checks_before: tuple[Reading, ...] = ()
    checks_after: tuple[Reading, ...] = ()
    # Its undo steps ran to their end.
    undone: bool = False
    # The commit that was run, which may be a later one with the same plan.
    revision: Revision | None = None
    # Set while it only waits for its problem to clear, which leaves the target free.
    watch: Watch | None = None

    def addresses(self, *steps: Step) -> list[str]:
        return [address for address, step in self.steps.items() if step in steps]


@dataclass(frozen=True)
class ProposalSummary:
    """The few fields of a proposal that a summary of many needs."""

    id: int
    target: str
    state: State
    wave: int | None


@dataclass(frozen=True)
class Proposal:
    id: int
    target: str
    environment: str
    plan: Plan
    tier: Tier
    created_at: datetime
    expires_at: datetime
    state: State = State.PENDING
    # Cleared once the reminder has gone.
    remind_at: datetime | None = None
    proposer: str = SYSTEM
    # Who asked for this change, and so may not approve it. A fix for drift has no requester:
    # what it does comes from the code.
    requester: str | None = None
    # Those who said `resume` on the way here. They have asked for it too.
    resumed_by: tuple[str, ...] = ()
    # The reason that an agent gave for proposing it.
    claim: AgentReason | None = None
    # Someone chose these findings, so it stands beside the proposal for the whole target.
    picked: bool = False
    reverts: int | None = None
    resumes: int | None = None
    # After an alert has flapped: the earlier proposal whose card this one takes over.
    takes_card: int | None = None
    # The key of the alert's or symptom's card in whose thread its own card goes.
    under: str | None = None
    # When many targets drift at once: the first of the proposals that share its summary.
    wave: int | None = None
    # The suppressed or ignored drift that the plan includes or leaves out.
    suppressed: tuple[SuppressedChange, ...] = ()
    # The settings that it was planned with.
    stamp: Stamp | None = None
    declines: tuple[Decline, ...] = ()
    # It was closed because something in it was muted, snoozed or accepted.
    held: bool = False
    freeze: Freeze | None = None
    # Why it didn't run unattended, though that is granted.
    brake: str = ""
    # Only the wait for an author stops autonomy, which takes it up again when that ends.
    waits_for_author: bool = False
    # What the authors of its drift have been asked, and have said.
    questions: tuple[Question, ...] = ()
    behind: Behind | None = None
    # What is unhealthy among the things that the plan touches or is for, as of the last scan.
    symptoms: tuple[Symptom, ...] = ()
    replaces: int | None = None
    # How many plans in a row have been replaced, before this one, with nobody voting on them.
    churn: int = 0
    replaced_by: int | None = None
    votes: tuple[Vote, ...] = ()
    # Once it is approved for later: the time that the votes agree on, and who cast them.
    slot: Slot | None = None
    scheduled_by: tuple[str, ...] = ()
    # The proposals that were approved together with it, itself included. They take turns.
    rollout: tuple[int, ...] = ()
    # Why it is in this state, and who ended it or asked it to stop.
    note: str = ""
    stopped_by: str | None = None
    ended_at: datetime | None = None
    worker: str | None = None
    receipt: Receipt | None = None
    unlocked_by: str | None = None
    # The account of the person who has taken it, or was assigned it.
    owner: str | None = None
    notes: tuple[Note, ...] = ()
    # The targets that read an output which it changes, and how many more its readers may not see.
    dependent_targets: tuple[str, ...] = ()
    hidden_dependents: int = 0
    fights: tuple[Fight, ...] = ()
    # Who made the drift that it fixes. An address whose author is unknown is in none of these.
    changed_by: tuple[Attribution, ...] = ()

    @property
    def card(self) -> int:
        return self.takes_card or self.id

    def is_due(self, now: datetime) -> bool:
        """Whether its time has come, if it has one."""
        return self.slot is None or self.slot.start <= now

    @property
    def requesters(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(filter(None, (self.requester, *self.resumed_by))))

    @property
    def routine(self) -> str:
        """The kind of run, which names its autonomy record."""
        return "revert" if self.reverts else self.plan.order.action if self.plan.order else "fix"

    @property
    def unattended(self) -> bool:
        return any(vote.unattended for vote in self.votes)

    @property
    def by_people(self) -> bool:
        """Whether a person approved it, and not autonomy, a schedule or an agent's grant."""
        return any(vote.actor.is_person for vote in self.votes)

    @property
    def waited(self) -> float | None:
        """The seconds that people took to approve the run, or None if they didn't."""
        cast = [vote.at for vote in self.votes if not vote.implied]
        return (max(cast) - self.created_at).total_seconds() if cast and self.receipt else None

    @property
    def cured(self) -> list[Symptom]:
        """The symptoms that the proposal is meant to clear."""
        return [each for each in self.symptoms if self.plan.answers(each)]

    @property
    def subjects(self) -> set[str]:
        """The addresses of the findings that its card is about."""
        return {each.address for each in (self.cured if self.plan.order else self.plan.changes)}

    @property
    def was_applied(self) -> bool:
        return self.receipt is not None and self.receipt.phase is not Phase.PLANNING

    @property
    def is_half_undone(self) -> bool:
        """Whether its undo steps began, and weren't seen to work."""
        receipt = self.receipt
        return receipt is not None and receipt.phase is Phase.UNDOING and not receipt.undone

    @property
    def name_to_type(self) -> str:
        return self.plan.subject or self.target

    @property
    def watch(self) -> Watch | None:
        """Its wait for its problem to clear, while that lasts."""
        return self.receipt.watch if self.receipt and self.state is State.RUNNING else None

    @property
    def holds_target(self) -> bool:
        return (self.state is State.RUNNING and not self.watch) or (
            self.state is State.INTERRUPTED and self.unlocked_by is None
        )


@dataclass(frozen=True)
class Outline:
    """A proposal for a row in a list, which is quick to read however large its plan is."""

    # Its plan may have only its first changes. Never decide on it, or save it.
    proposal: Proposal
    # Unless it is whole: how many changes the plan has of each action and verb.
    tally: Mapping[tuple[Action, str], int]
    # Its plan has all its changes after all, as most do.
    is_whole: bool
