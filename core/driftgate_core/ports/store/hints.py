"""Stored events, the hints that they become, and the names by which they find their resources."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import Protocol

from driftgate_core.model.hint import Backlog, EventOutcome, Hint, ReceivedEvent, ResourceName


class HintReader(Protocol):
    async def waiting(
        self, targets: Collection[str] | None = None, due_by: datetime | None = None
    ) -> list[Hint]:
        """Return the hints that still need a look, oldest first."""

    async def backlogs(self) -> dict[str, Backlog]:
        """Return the backlog of each target that has waiting hints."""

    async def with_edits(self, target: str, addresses: Collection[str]) -> list[Hint]:
        """Return the hints at these addresses that name a write, looked at or not, oldest first."""


class HintWriter(HintReader, Protocol):
    async def add(self, hints: Sequence[Hint], /) -> None:
        """Add hints, each due from when it was received."""

    async def mark_looked(self, numbers: Collection[int], /) -> None: ...

    async def look_again(self, times: Mapping[int, datetime], /) -> None:
        """Keep these hints waiting, each until its time."""

    async def remove(self, numbers: Collection[int], /) -> None: ...

    async def forget_targets(self, targets: Collection[str], /) -> None: ...

    async def forget_before(self, moment: datetime, /) -> int:
        """Remove some of the hints that were received before then. Returns how many."""


class CloudEventWriter(Protocol):
    async def add_new(self, events: Sequence[ReceivedEvent], /) -> list[ReceivedEvent]:
        """Store the events whose keys aren't known yet, and return those."""

    async def totals(self) -> dict[str, int]:
        """Return how many events have ever come, by outcome."""

    async def naming(self, names: Collection[str]) -> list[ReceivedEvent]:
        """Return the events that have any of these names, oldest first."""

    async def count(self, outcomes: Mapping[EventOutcome, int], /) -> None:
        """Add to the totals that the metrics show."""

    async def forget_before(self, moment: datetime, /) -> int:
        """Remove some of the events that were received before then. Returns how many."""


class CloudNameWriter(Protocol):
    async def find(self, names: Collection[str], accounts: Collection[str]) -> list[ResourceName]:
        """Return the entries with these names, gone or not, in these accounts or in none."""

    async def of_target(self, target: str) -> dict[ResourceName, datetime | None]:
        """Return a target's names, each with when it went, if it has."""

    async def save(self, names: Mapping[ResourceName, datetime | None], /) -> None: ...

    async def forget_targets(self, targets: Collection[str], /) -> None: ...

    async def forget_before(self, moment: datetime, /) -> int:
        """Remove the names that went before then. Returns how many."""
