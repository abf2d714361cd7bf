"""The audit log."""

from collections.abc import AsyncIterator, Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Protocol

from driftgate_core.model.audit import Entry, Event, Link


@dataclass(frozen=True)
class HistoryFilter:
    # None among them selects every event with no target.
    targets: Collection[str | None]
    # Adds the events that are about one of these as a whole, such as a freeze.
    environments: Collection[str] = ()
    proposal: int | None = None
    since: datetime | None = None
    # Events at this very moment are left out.
    until: datetime | None = None


class AuditReader(Protocol):
    async def events_since(
        self, event: str, targets: Collection[str] | None, moment: datetime
    ) -> list[Event]:
        """Return those on these targets. With None, return all."""

    async def history(self, wanted: HistoryFilter, offset: int, limit: int | None) -> list[Event]:
        """Return events, newest first."""

    def entries(self) -> AsyncIterator[Entry]: ...

    async def head(self) -> Link: ...

    async def newest(self, event: str) -> Event | None: ...

    async def oldest(self) -> Event | None: ...

    async def first_about(self, proposals: Collection[int]) -> int | None:
        """Return the position of the first event about any of these proposals."""


class AuditWriter(AuditReader, Protocol):
    # The events that this transaction has added so far.
    added: list[Event]

    async def add(self, *events: Event) -> None: ...

    async def remove_through(self, seq: int) -> None:
        """Remove the log's beginning, up to and including this position."""
