"""Leases: locks in the database that expire unless they are renewed."""

from collections.abc import Collection, Sequence
from datetime import datetime

import sqlalchemy as sa

from driftgate_adapters.store.queries import Queries, Row, batches
from driftgate_adapters.store.tables import hints, leases, proposals
from driftgate_adapters.store.tables import targets as statuses
from driftgate_core.model.proposal import State

_ENSURE = sa.text("INSERT INTO leases (name) VALUES (:name) ON CONFLICT DO NOTHING")
_NAME = sa.bindparam("lease", type_=sa.Text)
# True for a target that no run, look or requested scan waits for.
_NOTHING_WAITS = sa.select(
    sa.exists().where(statuses.c.name == _NAME, ~statuses.c.wanted)
    & ~sa.exists().where(hints.c.target == _NAME, hints.c.due_at.is_not(None))
    & ~sa.exists().where(
        proposals.c.target == _NAME, proposals.c.state.in_([State.APPROVED, State.RUNNING])
    )
)
# A worker holds only one lease, so the names and the workers needn't be paired.
_UNLOCKED = (
    sa.select(leases.c.name)
    .where(leases.c.name.in_(sa.bindparam("names", expanding=True)))
    .where(leases.c.worker.in_(sa.bindparam("workers", expanding=True)))
    .with_for_update(skip_locked=True)
    .correlate(None)
)
_NEW_UNTIL = sa.bindparam("new_until", type_=leases.c.until.type)
# Batches can overlap, and the older one mustn't shorten a lease.
_RENEW_UNLOCKED = (
    leases.update()
    .where(leases.c.name.in_(_UNLOCKED))
    .values(until=sa.case((leases.c.until > _NEW_UNTIL, leases.c.until), else_=_NEW_UNTIL))
    .returning(leases.c.name, leases.c.worker)
)


class Leases(Queries):
    async def take(self, name: str, worker: str | None, now: datetime, until: datetime) -> bool:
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

    async def renew_unlocked(
        self, held: Collection[tuple[str, str]], until: datetime
    ) -> set[tuple[str, str]]:
        renewed = set()
        for batch in batches(held):
            names, workers = zip(*batch, strict=True)
            values = {"names": names, "workers": workers, "new_until": until}
            rows = await self._sql.execute(_RENEW_UNLOCKED, values)
            renewed |= {(row.name, row.worker) for row in rows}
        return renewed

    async def release(self, name: str, worker: str) -> None:
        ours = leases.update().filter_by(name=name, worker=worker)
        if await self._sql.changed(ours.values(worker=None, until=None)):
            # Otherwise every scan that ends would give every server a round.
            nothing_waits = await self._sql.execute(_NOTHING_WAITS, {"lease": name})
            self._sql.made_work |= not nothing_waits.scalar()

    async def is_held_by(self, name: str, worker: str) -> bool:
        return bool(await self._sql.row(sa.select(leases).filter_by(name=name, worker=worker)))

    async def _held(self, now: datetime) -> Sequence[Row]:
        held = sa.select(leases).where(leases.c.until > now, leases.c.worker.is_not(None))
        return await self._sql.rows(held)

    async def active(self, now: datetime) -> dict[str, datetime]:
        return {row.name: row.until for row in await self._held(now)}

    async def ends(self, names: Collection[str]) -> dict[str, datetime]:
        query = sa.select(leases).where(leases.c.until.is_not(None))
        return {
            row.name: row.until
            for batch in batches(names)
            for row in await self._sql.rows(query.where(leases.c.name.in_(batch)))
        }

    async def workers(self, now: datetime) -> dict[str, str]:
        return {row.name: row.worker for row in await self._held(now)}
