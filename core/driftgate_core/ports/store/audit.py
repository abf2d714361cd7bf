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
        self, event: str, targets: Collection[str], moment: datetime
    ) -> list[Event]: ...

    async def history(self, wanted: HistoryFilter, offset: int, limit: int | None) -> list[Event]:
        """Return events, newest first."""

    def entries(self) -> AsyncIterator[Entry]: ...

    async def head(self) -> Link: ...


class AuditWriter(AuditReader, Protocol):
    # The events that this transaction has added so far.
    added: list[Event]

    async def add(self, *events: Event) -> None: ...
