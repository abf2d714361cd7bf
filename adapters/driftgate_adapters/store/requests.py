"""The requests that have been seen, so that a repeat can be recognised."""

from datetime import datetime, timedelta

import sqlalchemy as sa

from driftgate_adapters.store.queries import Queries
from driftgate_adapters.store.tables import requests

_REMEMBER_REQUESTS = timedelta(days=2)


class Requests(Queries):
    async def count(self, prefix: str, since: datetime) -> int:
        alike = requests.c.key.startswith(prefix, autoescape=True)
        (row,) = await self._sql.rows(
            sa.select(sa.func.count()).where(requests.c.at > since, alike)
        )
        return int(row[0])

    async def is_known(self, request: str) -> bool:
        return bool(await self._sql.row(sa.select(requests).where(requests.c.key == request)))

    async def add_if_new(self, request: str, now: datetime) -> bool:
        if await self.is_known(request):
            return False
        await self._sql.changed(requests.delete().where(requests.c.at < now - _REMEMBER_REQUESTS))
        return await self._sql.changed(requests.insert().values(key=request, at=now))
