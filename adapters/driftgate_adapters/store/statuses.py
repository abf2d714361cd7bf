"""The result of each target's last scan."""

import sqlalchemy as sa

from driftgate_adapters.store.queries import Queries, Row
from driftgate_adapters.store.tables import targets as statuses
from driftgate_adapters.stored_keys import from_stored, to_stored
from driftgate_core.model.target import ScanResult, TargetStatus


def _status(row: Row) -> TargetStatus:
    result = ScanResult(row.result) if row.result else None
    return from_stored(TargetStatus, row._asdict() | {"result": result, "gaps": tuple(row.gaps)})


class Statuses(Queries):
    async def get(self, target: str) -> TargetStatus:
        row = await self._sql.row(sa.select(statuses).where(statuses.c.name == target))
        return _status(row) if row else TargetStatus(target)

    async def all(self) -> dict[str, TargetStatus]:
        return {row.name: _status(row) for row in await self._sql.rows(sa.select(statuses))}

    async def save(self, status: TargetStatus) -> None:
        values = to_stored(status)
        self._sql.made_work |= status.wanted
        if not await self._sql.changed(
            statuses.update().filter_by(name=status.name).values(values)
        ):
            await self._sql.changed(statuses.insert().values(values))
