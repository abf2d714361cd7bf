"""The leases that workers hold, and the servers that are up."""

from collections.abc import Collection
from datetime import datetime
from typing import Protocol

from driftgate_core.model.estate import ServerSettings, Stamp


class LeaseReader(Protocol):
    async def is_held_by(self, name: str, worker: str) -> bool:
        """Whether the lease is still this worker's, even if its time has run out."""

    async def active(self, now: datetime) -> dict[str, datetime]:
        """Return when each current lease ends, by its name."""

    async def ends(self, names: Collection[str]) -> dict[str, datetime]:
        """Return when each of these leases ends or ended, unless it was released."""

    async def workers(self, now: datetime) -> dict[str, str]:
        """Return who has each current lease, by its name."""


class LeaseClaims(Protocol):
    async def take(self, name: str, worker: str | None, now: datetime, until: datetime) -> bool:
        """Take a lease. Returns False if another worker has it, or is taking it.

        One with no worker marks a turn at a periodic task, and only `ends` reports it.
        """

    async def renew(self, name: str, worker: str, until: datetime) -> bool:
        """Renew a lease. Returns False if it is no longer this worker's."""

    async def renew_unlocked(
        self, held: Collection[tuple[str, str]], until: datetime
    ) -> set[tuple[str, str]]:
        """Renew leases, given by name and worker, and return those that were renewed.

        One that another transaction has locked is passed over, since waiting could deadlock.
        """


class LeaseWriter(LeaseReader, LeaseClaims, Protocol):
    async def release(self, name: str, worker: str) -> None: ...


class ServerReader(Protocol):
    async def roles(self, now: datetime) -> dict[str, list[str]]:
        """Return the roles of each server that is up."""

    async def roles_since(self, now: datetime, digest: str) -> dict[str, datetime]:
        """Return since when each role has been held by a server that is up with these settings."""

    async def settings(self, now: datetime, unless: str) -> list[ServerSettings]:
        """Return the settings of each server that is up. Empty if all have the digest `unless`."""


class ServerWriter(ServerReader, Protocol):
    async def renew(self, name: str, stamp: Stamp, roles: Collection[str], until: datetime) -> bool:
        """Renew a server's registration. Returns False unless it is known with this stamp."""

    async def add(
        self, name: str, settings: ServerSettings, now: datetime, until: datetime
    ) -> None: ...
