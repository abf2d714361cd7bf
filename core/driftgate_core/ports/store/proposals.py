"""Stored proposals, and the freezes that make them wait."""

from collections.abc import Collection
from datetime import datetime
from typing import Protocol

from driftgate_core.model.autonomy import Record
from driftgate_core.model.calendar import FreezeState
from driftgate_core.model.proposal import Proposal, ProposalSummary, State


class FreezeReader(Protocol):
    async def all(self) -> dict[str, FreezeState]: ...


class FreezeWriter(FreezeReader, Protocol):
    async def save(self, environment: str, freeze_state: FreezeState) -> None: ...


class ProposalReader(Protocol):
    async def get(self, number: int) -> Proposal | None: ...

    async def in_state(
        self, *states: State, targets: Collection[str] | None = None
    ) -> list[Proposal]:
        """Oldest first."""

    async def overdue(self, now: datetime) -> list[Proposal]:
        """Proposals due to be reminded of or to expire, and runs that lost their worker."""

    async def latest(self, targets: Collection[str], *states: State) -> list[Proposal]:
        """Each target's newest proposal, where it is in one of these states."""

    async def locking(self, targets: Collection[str]) -> list[Proposal]:
        """The proposals that lock these targets against other runs, or lock their predecessors."""

    async def fixes_since(
        self, targets: Collection[str], moment: datetime
    ) -> list[ProposalSummary]:
        """The proposals for drift that were made since then, oldest first."""

    async def in_wave(self, first: int) -> list[ProposalSummary]: ...

    async def started_since(self, targets: Collection[str], moment: datetime) -> list[Proposal]:
        """Runs that got as far as an apply, or still may."""

    async def track_records(
        self, targets: Collection[str], routine: str | None = None
    ) -> list[Record]:
        """How each action, runbook or kind of fix has fared on each target."""


class ProposalWriter(ProposalReader, Protocol):
    async def add(self, proposal: Proposal) -> Proposal:
        """Returns it with its ID."""

    async def save(self, proposal: Proposal, was: State) -> None:
        """Fails if the stored proposal is no longer in the state `was`."""
