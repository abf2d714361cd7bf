"""Who is working on what, and which servers are there."""

from collections.abc import Collection
from dataclasses import asdict
from datetime import datetime

import sqlalchemy as sa

from driftgate_adapters.store.queries import Queries
from driftgate_adapters.store.tables import leases, proposals, servers
from driftgate_core.model.estate import ServerSettings, Stamp
from driftgate_core.model.proposal import State

_ENSURE = sa.text("INSERT INTO leases (name) VALUES (:name) ON CONFLICT DO NOTHING")


class Leases(Queries):
    async def take_lease(self, name: str, worker: str, now: datetime, until: datetime) -> bool:
        this = sa.select(leases.c.name).filter_by(name=name)
        if not await self.row(this):
            await self.execute(_ENSURE, {"name": name})
        # A run's lease ends only by its worker's word, or by the run being marked as interrupted.
        run = sa.exists().where(
            proposals.c.state == State.RUNNING, proposals.c.worker == leases.c.worker
        )
        free = this.where(leases.c.until.is_(None) | ((leases.c.until <= now) & ~run))
        free = free.with_for_update(skip_locked=True).correlate(None)
        take = leases.update().where(leases.c.name.in_(free))
        return await self.changed(take.values(worker=worker, until=until))

    async def renew_lease(self, name: str, worker: str, until: datetime) -> bool:
        ours = leases.update().filter_by(name=name, worker=worker)
        return await self.changed(ours.values(until=until))

    async def drop_lease(self, name: str, worker: str) -> None:
        ours = leases.update().filter_by(name=name, worker=worker)
        self.made_work |= await self.changed(ours.values(worker=None, until=None))

    async def has_lease(self, name: str, worker: str) -> bool:
        return bool(await self.row(sa.select(leases).filter_by(name=name, worker=worker)))

    async def leases(self, now: datetime) -> dict[str, datetime]:
        rows = await self.rows(sa.select(leases).where(leases.c.until > now))
        return {row.name: row.until for row in rows}

    async def servers(self, now: datetime) -> dict[str, list[str]]:
        query = sa.select(servers.c.name, servers.c.duties).where(servers.c.until > now)
        return {row.name: row.duties for row in await self.rows(query)}

    async def server_settings(self, now: datetime, unless: str) -> list[ServerSettings]:
        up = (servers.c.until > now) & servers.c.digest.is_not(None)
        if not await self.rows(sa.select(servers.c.name).where(up, servers.c.digest != unless)):
            return []
        return [
            ServerSettings(Stamp(row.saved_at, row.digest), row.duties, row.targets)
            for row in await self.rows(sa.select(servers).where(up))
        ]

    async def renew_server(
        self, name: str, stamp: Stamp, duties: Collection[str], until: datetime
    ) -> bool:
        known = servers.update().filter_by(name=name, **asdict(stamp))
        return await self.changed(known.values(duties=list(duties), until=until))

    async def add_server(
        self, name: str, settings: ServerSettings, now: datetime, until: datetime
    ) -> None:
        await self.changed(
            servers.delete().where((servers.c.name == name) | (servers.c.until <= now))
        )
        values = {"duties": list(settings.duties), "targets": settings.targets, "until": until}
        await self.changed(servers.insert().values(name=name, **asdict(settings.stamp), **values))
