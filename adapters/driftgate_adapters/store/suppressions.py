"""What is muted, snoozed or waiting to be merged."""

from collections.abc import Collection, Sequence
from datetime import datetime

import sqlalchemy as sa

from driftgate_adapters.store.forms import stored
from driftgate_adapters.store.queries import Queries
from driftgate_adapters.store.tables import holds
from driftgate_core.model.suppression import Suppression


class Suppressions(Queries):
    async def _holds(self, where: sa.ColumnElement[bool]) -> list[Suppression]:
        query = sa.select(holds).where(where).order_by(holds.c.target, holds.c.address)
        rows = await self.rows(query)
        return [
            stored(Suppression).validate_python({**row.body, "target": row.target}) for row in rows
        ]

    async def holds(self, targets: Collection[str]) -> list[Suppression]:
        return await self._holds(holds.c.target.in_(list(targets)))

    async def holds_until(self, now: datetime) -> list[Suppression]:
        return await self._holds(holds.c.until <= now)

    async def drop_holds(self, ended: Sequence[Suppression], /) -> None:
        for each in ended:
            await self.changed(holds.delete().filter_by(target=each.target, address=each.address))
            self.made_work = True

    async def save_holds(self, placed: Sequence[Suppression], /) -> None:
        await self.drop_holds(placed)
        for each in placed:
            row = {"target": each.target, "address": each.address, "until": each.until}
            body = stored(Suppression).dump_python(each, mode="json", exclude={"target"})
            await self.changed(holds.insert().values(body=body, **row))
