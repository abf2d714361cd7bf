"""Suppressions: what is muted, snoozed or waiting to be merged."""

from collections.abc import Collection, Sequence
from datetime import datetime

import sqlalchemy as sa

from driftgate_adapters.store.forms import stored
from driftgate_adapters.store.queries import Queries
from driftgate_adapters.store.tables import suppressions
from driftgate_core.model.suppression import Suppression


class Suppressions(Queries):
    async def _select(self, where: sa.ColumnElement[bool]) -> list[Suppression]:
        query = (
            sa.select(suppressions)
            .where(where)
            .order_by(suppressions.c.target, suppressions.c.address)
        )
        rows = await self._sql.rows(query)
        return [
            stored(Suppression).validate_python({**row.body, "target": row.target}) for row in rows
        ]

    async def on_targets(self, targets: Collection[str]) -> list[Suppression]:
        return await self._select(suppressions.c.target.in_(list(targets)))

    async def expired(self, now: datetime) -> list[Suppression]:
        return await self._select(suppressions.c.until <= now)

    async def remove(self, ended: Sequence[Suppression], /) -> None:
        for suppression in ended:
            await self._sql.changed(
                suppressions.delete().filter_by(
                    target=suppression.target, address=suppression.address
                )
            )
            self._sql.made_work = True

    async def save(self, changed: Sequence[Suppression], /) -> None:
        await self.remove(changed)
        for suppression in changed:
            row = {
                "target": suppression.target,
                "address": suppression.address,
                "until": suppression.until,
            }
            body = stored(Suppression).dump_python(suppression, mode="json", exclude={"target"})
            await self._sql.changed(suppressions.insert().values(body=body, **row))
