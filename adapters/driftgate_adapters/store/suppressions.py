"""What is muted, snoozed or waiting to be merged."""

from collections.abc import Collection, Sequence
from datetime import datetime

import sqlalchemy as sa

from driftgate_adapters.store.forms import stored
from driftgate_adapters.store.queries import Queries
from driftgate_adapters.store.tables import holds
from driftgate_core.model.suppression import Suppression


class Suppressions(Queries):
    async def _select(self, where: sa.ColumnElement[bool]) -> list[Suppression]:
        query = sa.select(holds).where(where).order_by(holds.c.target, holds.c.address)
        rows = await self._sql.rows(query)
        return [
            stored(Suppression).validate_python({**row.body, "target": row.target}) for row in rows
        ]

    async def on_targets(self, targets: Collection[str]) -> list[Suppression]:
        return await self._select(holds.c.target.in_(list(targets)))

    async def expired(self, now: datetime) -> list[Suppression]:
        return await self._select(holds.c.until <= now)

    async def remove(self, ended: Sequence[Suppression], /) -> None:
        for each in ended:
            await self._sql.changed(
                holds.delete().filter_by(target=each.target, address=each.address)
            )
            self._sql.made_work = True

    async def save(self, placed: Sequence[Suppression], /) -> None:
        await self.remove(placed)
        for each in placed:
            row = {"target": each.target, "address": each.address, "until": each.until}
            body = stored(Suppression).dump_python(each, mode="json", exclude={"target"})
            await self._sql.changed(holds.insert().values(body=body, **row))
