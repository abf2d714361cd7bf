"""What the core needs from the tools of a target."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol

from driftgate_core.errors import BackendError, NothingLooked
from driftgate_core.model.catalog import Order
from driftgate_core.model.finding import Finding
from driftgate_core.model.inventory import Inventory
from driftgate_core.model.memo import Memo
from driftgate_core.model.patch import Rewrite
from driftgate_core.model.plan import Change, Plan
from driftgate_core.model.proposal import Step
from driftgate_core.model.survey import Survey


class Journal(Protocol):
    """Where an apply reports, so that the record survives however the apply ends."""

    def step(self, address: str, step: Step) -> None: ...

    def output(self, text: str) -> None: ...

    def undo_with(self, order: Order) -> None:
        """What would undo the work so far."""

    def resume_with(self, order: Order | None) -> None:
        """What would carry on from here, if the apply got no further."""


class Memory(Protocol):
    """What one target's backend knows of earlier looks and runs. Every replica shares it."""

    async def recall(self) -> dict[str, Memo]:
        """By address."""

    async def remember(self, entries: Mapping[str, dict[str, Any] | None]) -> None:
        """Write these addresses' entries, all or none. None forgets one."""

    async def recall_from_others(self, addresses: Collection[str]) -> list[tuple[str, Memo]]:
        """What the other targets of its environment have under these addresses."""

    async def open_findings(self) -> list[Finding]:
        """Its drift and symptoms, so that a look can go back to what its code no longer lists."""


class Session(Protocol):
    """One sitting with a target. What it holds, secrets included, is gone when it closes.

    Failures are `BackendError`. Cancelling a call stops the tool gently before it returns.
    """

    async def plan(self, only: Sequence[str] = ()) -> Survey: ...

    async def plan_narrowly(self, reviewed: Plan) -> Plan | None:
        """Plan only what the reviewed plan changes. None where the whole has to be planned."""
        return None

    async def shows_applied(self) -> bool:
        """Whether a fresh look at only what was applied saw each part, with nothing left to do."""
        return False

    async def prepare(self, order: Order) -> Plan | None:
        """Make the order's plan the last plan. None if it would change nothing."""
        raise BackendError(f"This kind of target can't {order.action}.")

    def snapshot(self) -> dict[str, str]:
        """What the last plan would change, as it stands now, redacted."""
        return {}

    async def apply(self, journal: Journal) -> None:
        """Carry out exactly the last plan. A script that fails a check part-way is `Unsettled`."""
        raise BackendError("This kind of target can't apply a plan.")

    async def settle(self) -> str | None:
        """Wait until a fresh look shows the apply in effect and at rest, or raise `Unsettled`.

        This is all the verification that an order gets. A fix is also planned again.
        It may return a sentence on what it saw.
        """
        raise NothingLooked

    async def undo(self, journal: Journal) -> str:
        """Run the undo steps of the last plan's script. Returns a sentence that says so."""
        raise BackendError("This kind of target has no undo steps.")

    async def place(self) -> str:
        """Which real thing this is, where the target's settings alone don't say."""
        return ""

    async def inventory(self) -> Inventory:
        raise BackendError("This kind of target has no hosts.")

    async def rewrite(self, addresses: Sequence[str]) -> Rewrite:
        """The code as it would have to be for the last plan to leave these addresses alone."""
        raise BackendError("This kind of target can't have its code rewritten.")

    def ignore_rule(self, changes: Sequence[Change]) -> str:
        """How to make the tool leave alone these changes, which keep coming back."""
        return ""


class Backend(Protocol):
    def session(self) -> AbstractAsyncContextManager[Session]: ...
