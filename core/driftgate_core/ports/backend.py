"""What the core needs from a backend: a session that plans, and plans that can be applied.

Failures are `BackendError`. Cancelling a call stops the tool gently before it returns.
"""

from collections.abc import Callable, Collection, Coroutine, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from driftgate_core.errors import BackendError, Code, Refusal
from driftgate_core.model.catalog import Order
from driftgate_core.model.finding import Finding
from driftgate_core.model.inventory import Inventory
from driftgate_core.model.memo import Memo
from driftgate_core.model.patch import Rewrite
from driftgate_core.model.plan import Change, Plan
from driftgate_core.model.proposal import Step
from driftgate_core.model.restoration import Restoration
from driftgate_core.model.survey import Survey
from driftgate_core.redaction import Redactor

T = TypeVar("T")
# What an `async def` returns.
Async = Coroutine[Any, Any, T]


class Journal(Protocol):
    """Where an apply reports, so that the record survives however the apply ends."""

    def step(self, address: str, step: Step) -> None: ...

    def output(self, text: str) -> None: ...

    def undo_with(self, order: Order) -> None:
        """Record the order that would undo the work so far."""

    def resume_with(self, order: Order | None) -> None:
        """Record the order that would resume from here, if the apply got no further."""


class Memory(Protocol):
    """What one target's backend remembers of earlier scans and runs. Every replica shares it."""

    async def recall(self) -> dict[str, Memo]:
        """Return the entries, by address."""

    async def remember(self, entries: Mapping[str, dict[str, Any] | None]) -> None:
        """Write these addresses' entries, all or none. None forgets one."""

    async def recall_from_others(self, addresses: Collection[str]) -> list[tuple[str, Memo]]:
        """Return the entries that the environment's other targets have at these addresses."""

    async def open_findings(self) -> list[Finding]:
        """Return open drift and symptoms, so a scan can check what the code no longer lists."""


@dataclass(frozen=True)
class VerifyResult:
    """The result of a `verify` that found nothing wrong."""

    # A sentence for the result.
    note: str = ""
    # For a fix: a new check saw each changed thing match its code, so no whole plan is needed.
    drift_is_gone: bool = False


@dataclass(frozen=True)
class Prepared:
    """A plan, with the means to carry it out.

    It can be applied once, and only until its session plans again or closes.
    """

    plan: Plan
    # Carries out exactly this plan. A script that fails a check part-way raises `Unsettled`.
    apply: Callable[[Journal], Async[None]]
    # Waits until the apply is in effect and at rest, or raises `Unsettled`. It is the backend's
    # only evidence for an order. A fix is also planned again, unless `drift_is_gone`.
    verify: Callable[[], Async[VerifyResult]]

    # The rest is optional.
    # By address: what the plan would change, as it stands now, redacted.
    snapshot: Callable[[], dict[str, str]] | None = None
    # Runs the undo steps of the plan's script, and returns a sentence that says so.
    undo: Callable[[Journal], Async[str]] | None = None
    # A digest of all that decides what `undo` does, and of nothing that `apply` changes. After a
    # wait the order is prepared again, and its `undo` runs only if this is the same. A backend
    # whose `undo` needs what `apply` kept in memory leaves it out, and isn't undone after a wait.
    undo_digest: Callable[[], Async[str]] | None = None
    # The code as it would have to be for the plan to leave these addresses alone.
    rewrite: Callable[[Sequence[str]], Async[Rewrite]] | None = None
    # Advice on how to make the tool leave alone these changes, which came back after the apply.
    ignore_rule: Callable[[Sequence[Change]], str] | None = None


@dataclass(frozen=True)
class PlanResult:
    """A survey of a target, and the fix for the drift that it found."""

    survey: Survey
    # None if the survey has no plan, or the backend can only observe.
    prepared: Prepared | None = None

    def __post_init__(self) -> None:
        if self.prepared and self.prepared.plan is not self.survey.plan:
            raise ValueError("the plan that would be applied isn't the one that is shown")

    @property
    def plan(self) -> Plan | None:
        return self.survey.plan


@dataclass(frozen=True, repr=False)
class PlanDocuments:
    """A plan as the tool itself writes it, with its secrets in clear. Only policies read it."""

    # One for each of the tool's plans that the apply would carry out.
    texts: Sequence[str]
    # Knows the secrets in them.
    redactor: Redactor


class Planner(Protocol):
    async def __call__(self, only: Sequence[str] = ()) -> PlanResult:
        """Survey the target, and plan a fix for these addresses or, with none, for all."""


@dataclass(frozen=True)
class Session:
    """What a backend can do in one temporary workspace for one target.

    What it holds, secrets included, is gone when it closes.
    """

    plan: Planner

    # The rest is optional.
    # Plans an action or a revert. It gives None if that would change nothing.
    plan_order: Callable[[Order], Async[Prepared | None]] | None = None
    # Plans only what a reviewed plan changes. It gives None where the whole has to be planned.
    plan_narrowly: Callable[[Plan], Async[Prepared | None]] | None = None
    # Surveys these addresses, and what their fix would pull in, for less than the whole costs.
    # What it finds, and the digest of its plan, are as `plan` would give them. Its `seen` has only
    # what it compared. It gives None where the whole has to be scanned.
    look: Callable[[Sequence[str]], Async[PlanResult | None]] | None = None
    # As `Prepared.rewrite`, for all that the newest survey found, even what no fix can change.
    rewrite: Callable[[Sequence[str]], Async[Rewrite]] | None = None
    # Writes into the code the earlier values that a fix kept in its inverse's `saved`.
    restore: Callable[[str], Async[Restoration]] | None = None
    # The tool's own JSON for the newest fix that was planned.
    plan_documents: Callable[[], Async[PlanDocuments]] | None = None
    list_hosts: Callable[[], Async[Inventory]] | None = None
    # Says which real thing this is, where the target's settings alone don't.
    locate: Callable[[], Async[str]] | None = None

    async def survey(self, only: Sequence[str] = ()) -> Survey:
        """Return only the survey, for a caller that applies nothing."""
        return (await self.plan(only)).survey

    async def prepare(self, order: Order) -> Prepared | None:
        if self.plan_order is None:
            raise BackendError(f"This kind of target can't {order.action}.")
        return await self.plan_order(order)

    async def preview(self, order: Order) -> Plan | None:
        """Return only the order's plan, for a caller that applies nothing."""
        prepared = await self.prepare(order)
        return prepared.plan if prepared else None

    async def inventory(self) -> Inventory:
        if self.list_hosts is None:
            raise BackendError("This kind of target has no hosts.")
        return await self.list_hosts()


class Backend(Protocol):
    def session(self) -> AbstractAsyncContextManager[Session]: ...


class Choices(Refusal):
    """A preview was asked to list a parameter's values. `run` shows them as its answer."""

    def __init__(self, heading: str, lines: list[str], values: list[str]) -> None:
        super().__init__(Code.AMBIGUOUS, "\n".join([heading, *lines]))
        self.heading, self.lines, self.values = heading, lines, values
