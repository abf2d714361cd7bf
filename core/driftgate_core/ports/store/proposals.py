"""Stored proposals, and the freezes that make them wait."""

from collections.abc import AsyncIterator, Collection
from datetime import datetime
from typing import Protocol

from driftgate_core.model.autonomy import Record
from driftgate_core.model.calendar import FreezeState
from driftgate_core.model.proposal import Outline, Proposal, ProposalSummary, State


class FreezeReader(Protocol):
    async def all(self) -> dict[str, FreezeState]: ...


class FreezeWriter(FreezeReader, Protocol):
    async def save(self, environment: str, freeze_state: FreezeState) -> None: ...


class ProposalReader(Protocol):
    async def get(self, number: int) -> Proposal | None: ...

    async def in_state(
        self, *states: State, targets: Collection[str] | None = None
    ) -> list[Proposal]:
        """Return the proposals in these states, oldest first."""

    async def outlines(self, *states: State, targets: Collection[str]) -> list[Outline]:
        """Return what a list needs of the proposals in these states, oldest first."""

    async def overdue(self, now: datetime) -> list[Proposal]:
        """Return the proposals due for a reminder or to expire, and runs that lost their worker."""

    async def latest(self, targets: Collection[str], *states: State) -> list[Proposal]:
        """Return each target's newest proposal, if it is in one of these states."""

    async def locking(self, targets: Collection[str]) -> list[Proposal]:
        """Return the proposals that lock these targets, or their predecessors, against runs."""

    async def locks(self, targets: Collection[str]) -> list[tuple[Proposal, set[str]]]:
        """Return what `locking` does, each with those of the targets that it locks."""

    async def fixes_since(
        self, targets: Collection[str], moment: datetime
    ) -> list[ProposalSummary]:
        """Return the proposals for drift that were made since then, oldest first."""

    async def in_wave(self, first: int) -> list[ProposalSummary]: ...

    async def started_since(self, targets: Collection[str], moment: datetime) -> list[Proposal]:
        """Return the runs since then that got as far as an apply, or still may."""

    def each_started_since(
        self, targets: Collection[str], moment: datetime
    ) -> AsyncIterator[Proposal]:
        """Yield what `started_since` returns, without holding it all in memory."""

    async def any_declined(self, targets: Collection[str]) -> bool: ...

    def each_declined(
        self, targets: Collection[str], since: datetime, or_among: Collection[int]
    ) -> AsyncIterator[Proposal]:
        """Yield the proposals declined in that second or later, and those among these numbers."""

    async def resumes_on(self, target: str) -> dict[int, int]:
        """Return the proposal that each of the target's resumed parts goes on from."""

    async def reverts_on(self, target: str) -> dict[int, int]:
        """Return the run that each of the target's reverts is for, by the revert's ID."""

    async def track_records(
        self, targets: Collection[str], routine: str | None = None
    ) -> list[Record]:
        """Return the track record of each action, runbook or kind of fix on each target."""


class ProposalWriter(ProposalReader, Protocol):
    async def add(self, proposal: Proposal) -> Proposal:
        """Store a new proposal, and return it with its ID."""

    async def save(self, proposal: Proposal, was: State) -> None:
        """Save a proposal. Fails if the stored one is no longer in the state `was`."""

    async def save_policy_results(self, proposal: Proposal) -> None:
        """Save the one part of a plan that can change. `save` leaves the plan as it was added."""

    async def count_runs(self, before: datetime) -> int:
        """Add some of the runs from before then to the stored track records. Returns how many.

        Their proposals can then be removed, and `track_records` answers the same.
        """
