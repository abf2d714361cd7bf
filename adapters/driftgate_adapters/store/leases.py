"""Leases: locks in the database that expire unless they are renewed."""

from datetime import datetime

import sqlalchemy as sa

from driftgate_adapters.store.queries import Queries
from driftgate_adapters.store.tables import leases, proposals
from driftgate_core.model.proposal import State

_ENSURE = sa.text("INSERT INTO leases (name) VALUES (:name) ON CONFLICT DO NOTHING")


class Leases(Queries):
    async def take(self, name: str, worker: str, now: datetime, until: datetime) -> bool:
        this = sa.select(leases.c.name).filter_by(name=name)
        if not await self._sql.row(this):
            await self._sql.execute(_ENSURE, {"name": name})
        # A run's lease ends only when its worker releases it, or the run is marked as interrupted.
        run = sa.exists().where(
            proposals.c.state == State.RUNNING, proposals.c.worker == leases.c.worker
        )
        free = this.where(leases.c.until.is_(None) | ((leases.c.until <= now) & ~run))
        free = free.with_for_update(skip_locked=True).correlate(None)
        take = leases.update().where(leases.c.name.in_(free))
        return await self._sql.changed(take.values(worker=worker, until=until))

    async def renew(self, name: str, worker: str, until: datetime) -> bool:
        ours = leases.update().filter_by(name=name, worker=worker)
        return await self._sql.changed(ours.values(until=until))

    async def release(self, name: str, worker: str) -> None:
        ours = leases.update().filter_by(name=name, worker=worker)
        self._sql.made_work |= await self._sql.changed(ours.values(worker=None, until=None))

    async def is_held_by(self, name: str, worker: str) -> bool:
        return bool(await self._sql.row(sa.select(leases).filter_by(name=name, worker=worker)))

    async def active(self, now: datetime) -> dict[str, datetime]:
        rows = await self._sql.rows(sa.select(leases).where(leases.c.until > now))
        return {row.name: row.until for row in rows}

    async def workers(self, now: datetime) -> dict[str, str]:
        rows = await self._sql.rows(sa.select(leases).where(leases.c.until > now))
        return {row.name: row.worker for row in rows}
