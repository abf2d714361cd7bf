"""The result of each target's last scan."""

from collections.abc import Collection
from datetime import UTC, datetime

import sqlalchemy as sa

from driftgate_adapters.store.queries import Queries, Row, batches
from driftgate_adapters.store.tables import targets as statuses
from driftgate_adapters.stored_keys import from_stored, to_stored
from driftgate_core.model.target import ScanResult, TargetStatus
from driftgate_core.steps import in_steps

# Each half has its own index, which an OR might not use.
_REQUESTED_AND_POSTPONED = sa.union_all(
    sa.select(statuses.c.name, sa.true()).where(statuses.c.wanted == sa.true()),
    sa.select(statuses.c.name, sa.false()).where(
        statuses.c.failing_since > datetime.fromtimestamp(0, UTC),
        statuses.c.result.is_distinct_from(ScanResult.ERROR),
    ),
)


def _status(row: Row) -> TargetStatus:
    result = ScanResult(row.result) if row.result else None
    return from_stored(TargetStatus, row._asdict() | {"result": result, "gaps": tuple(row.gaps)})


class Statuses(Queries):
    async def get(self, target: str) -> TargetStatus:
        row = await self._sql.row(sa.select(statuses).where(statuses.c.name == target))
        return _status(row) if row else TargetStatus(target)

    async def of(self, targets: Collection[str]) -> dict[str, TargetStatus]:
        found: dict[str, TargetStatus] = {}
        for names in batches(targets):
            found |= await self._statuses(statuses.c.name.in_(names))
        return {name: found.get(name) or TargetStatus(name) for name in targets}

    async def all(self) -> dict[str, TargetStatus]:
        return await self._statuses()

    async def _statuses(self, *where: sa.ColumnElement[bool]) -> dict[str, TargetStatus]:
        rows = await self._sql.rows(sa.select(statuses).where(*where))
        return {
            row.name: _status(row) async for part in in_steps(batches(rows, 200)) for row in part
        }

    async def requested_and_postponed(self) -> tuple[list[str], list[str]]:
        rows = await self._sql.rows(_REQUESTED_AND_POSTPONED)
        return [name for name, asked in rows if asked], [name for name, asked in rows if not asked]

    async def save(self, status: TargetStatus) -> None:
        values = to_stored(status)
        self._sql.made_work |= status.wanted
        if not await self._sql.changed(
            statuses.update().filter_by(name=status.name).values(values)
        ):
            await self._sql.changed(statuses.insert().values(values))
