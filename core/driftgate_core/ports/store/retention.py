"""Removing old records. Each call removes a limited number, to keep its transaction short."""

from collections.abc import Collection
from datetime import datetime
from typing import Protocol


class RetentionReader(Protocol):
    async def old_messages(self, before: datetime, after: int) -> dict[int, str]:
        """Return the keys of some messages that were last sent before then, by ID from `after`."""

    async def old_proposals(self, before: datetime) -> dict[str, list[int]]:
        """Return, by target and oldest first, the proposals that ended before then.

        Left out are those that hold a target, still have a card, are their target's newest, or
        are yet to be added to its track record.
        """

    async def unused_names(self) -> list[str]:
        """Return the removed targets that no event, card or open work refers to."""


class RetentionWriter(RetentionReader, Protocol):
    async def prune(self, before: datetime) -> dict[str, int]:
        """Remove some of the old output and resolved findings. Returns how many of each kind."""

    async def remove_messages(self, numbers: Collection[int], before: datetime) -> int:
        """Remove those of the messages that haven't been edited since then."""

    async def remove_proposals(self, numbers: Collection[int]) -> int: ...

    async def remove_name(self, target: str) -> int:
        """Remove some of what is stored for one of the `unused_names`, and last of all the name."""

    async def remove_leases(self, before: datetime, but: Collection[str]) -> int:
        """Remove some of the leases that were released, or ran out before then."""
