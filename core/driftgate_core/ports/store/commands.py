"""Stored commands from chat, and the requests that have been seen before."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Protocol

from driftgate_core.model.command import StoredCommand


class CommandReader(Protocol):
    async def abandoned(self, platform: str, now: datetime) -> set[str]:
        """Return the keys of unanswered commands that no worker has renewed in time."""


class CommandClaims(Protocol):
    async def add(self, new: Sequence[StoredCommand], worker: str, until: datetime) -> set[str]:
        """Store commands, and return the keys of those that weren't known already."""

    async def renew(self, keys: Collection[str], worker: str, until: datetime) -> None: ...

    async def take(
        self, keys: Collection[str], worker: str, now: datetime, until: datetime
    ) -> list[StoredCommand]:
        """Take over those of the commands that are still abandoned, and return them."""

    async def close(self, keys: Collection[str], worker: str, now: datetime) -> None:
        """Mark commands as answered, keeping only what is needed to detect a repeat."""


class CommandWriter(CommandReader, CommandClaims, Protocol):
    async def save_outcome(self, key: str, worker: str, outcome: str) -> bool:
        """Save a command's outcome. Returns False if another worker has taken the command over."""


class RequestReader(Protocol):
    async def is_known(self, request: str) -> bool:
        """Whether `add_if_new` remembers it."""

    async def count(self, prefix: str, since: datetime) -> int:
        """Count the remembered requests that start with the prefix."""


class RequestWriter(RequestReader, Protocol):
    async def add_if_new(self, request: str, now: datetime) -> bool:
        """Remember a request, for two days. False if it was already known."""
