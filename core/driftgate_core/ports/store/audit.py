"""The audit log."""

from collections.abc import AsyncIterator, Collection
from datetime import datetime
from typing import Protocol

from driftgate_core.model.audit import Entry, Event, Link


class AuditReader(Protocol):
    async def events_since(
        self, event: str, targets: Collection[str], moment: datetime
    ) -> list[Event]: ...

    async def history(
        self, targets: Collection[str | None], proposal: int | None, offset: int, limit: int | None
    ) -> list[Event]:
        """Return events, newest first. None among the targets selects events with no target."""

    def entries(self) -> AsyncIterator[Entry]: ...

    async def head(self) -> Link: ...


class AuditWriter(AuditReader, Protocol):
    # The events that this transaction has added so far.
    added: list[Event]

    async def add(self, *events: Event) -> None: ...
