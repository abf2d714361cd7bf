"""The names by which events find the resources of each target."""

from collections.abc import Collection, Mapping
from dataclasses import asdict
from datetime import datetime

import sqlalchemy as sa

from driftgate_adapters.store.queries import Queries, Row, batches
from driftgate_adapters.store.tables import cloud_names
from driftgate_core.model.hint import ResourceName


def _name(row: Row) -> ResourceName:
    return ResourceName(row.target, row.address, row.name, row.account, row.region, row.service)


class CloudNames(Queries):
    async def find(self, names: Collection[str], accounts: Collection[str]) -> list[ResourceName]:
        query = sa.select(cloud_names)
        # An event that names no account may be about any.
        if "" not in accounts:
            query = query.where(cloud_names.c.account.in_(["", *accounts]))
        found: list[ResourceName] = []
        for batch in batches(names):
            found += map(_name, await self._sql.rows(query.where(cloud_names.c.name.in_(batch))))
        return found

    async def of_target(self, target: str) -> dict[ResourceName, datetime | None]:
        rows = await self._sql.rows(sa.select(cloud_names).filter_by(target=target))
        return {_name(row): row.gone_at for row in rows}

    async def save(self, names: Mapping[ResourceName, datetime | None], /) -> None:
        if not names:
            return
        rows = [asdict(name) | {"gone_at": gone_at} for name, gone_at in names.items()]
        same = (column == sa.bindparam(column.name) for column in cloud_names.primary_key)
        await self._sql.execute(cloud_names.delete().where(*same), rows)
        await self._sql.insert(cloud_names, rows)

    async def forget_targets(self, targets: Collection[str], /) -> None:
        for batch in batches(targets):
            await self._sql.execute(cloud_names.delete().where(cloud_names.c.target.in_(batch)))

    async def forget_before(self, moment: datetime, /) -> int:
        gone = cloud_names.delete().where(cloud_names.c.gone_at < moment)
        return (await self._sql.execute(gone)).rowcount
