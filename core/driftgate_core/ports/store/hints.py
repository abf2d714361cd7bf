"""Stored events, the hints that they become, and the names by which they find their resources."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Protocol

from driftgate_core.model.hint import Hint


class HintReader(Protocol):
    async def waiting(self, targets: Collection[str] | None = None) -> list[Hint]:
        """Return the hints that no look has followed yet, oldest first."""

    async def with_edits(self, target: str, addresses: Collection[str]) -> list[Hint]:
        """Return the hints at these addresses that name a write, looked at or not, oldest first."""


class HintWriter(HintReader, Protocol):
    async def add(self, hints: Sequence[Hint], /) -> None: ...

    async def mark_looked(self, numbers: Collection[int], /) -> None: ...

    async def forget_before(self, moment: datetime, /) -> None:
        """Remove the hints that were received before then and have been looked at."""
