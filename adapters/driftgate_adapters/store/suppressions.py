"""Suppressions: what is muted, snoozed or waiting to be merged."""

from collections.abc import Collection, Sequence
from datetime import datetime

import sqlalchemy as sa

from driftgate_adapters.store.forms import stored
from driftgate_adapters.store.queries import Queries
from driftgate_adapters.store.tables import suppressions
from driftgate_core.model.suppression import Suppression
from driftgate_core.steps import in_steps


class Suppressions(Queries):
    async def _select(self, where: sa.ColumnElement[bool]) -> list[Suppression]:
        query = (
            sa.select(suppressions)
            .where(where)
            .order_by(suppressions.c.target, suppressions.c.address)
        )
        rows = await self._sql.rows(query)
        return [
            stored(Suppression).validate_python({**row.body, "target": row.target})
            async for row in in_steps(rows)
        ]

    async def on_targets(self, targets: Collection[str]) -> list[Suppression]:
        return await self._select(suppressions.c.target.in_(list(targets)))

    async def expired(self, now: datetime) -> list[Suppression]:
        return await self._select(suppressions.c.until <= now)

    async def remove(self, ended: Sequence[Suppression], /) -> None:
        if ended:
            same = (column == sa.bindparam(column.name) for column in suppressions.primary_key)
            keys = [{"target": each.target, "address": each.address} for each in ended]
            await self._sql.execute(suppressions.delete().where(*same), keys)
            self._sql.made_work = True

    async def save(self, changed: Sequence[Suppression], /) -> None:
        await self.remove(changed)
        rows = [
            {
                "target": each.target,
                "address": each.address,
                "until": each.until,
                "body": stored(Suppression).dump_python(each, mode="json", exclude={"target"}),
            }
            async for each in in_steps(changed)
        ]
        await self._sql.insert(suppressions, rows)
