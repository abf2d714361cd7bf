"""The servers that are up."""

from collections.abc import Collection
from datetime import datetime

import sqlalchemy as sa

from driftgate_adapters.store.queries import Queries
from driftgate_adapters.store.tables import servers
from driftgate_adapters.stored_keys import to_stored
from driftgate_core.model.estate import ServerSettings, Stamp


class Servers(Queries):
    async def roles(self, now: datetime) -> dict[str, list[str]]:
        query = sa.select(servers.c.name, servers.c.duties).where(servers.c.until > now)
        return {row.name: row.duties for row in await self._sql.rows(query)}

    async def roles_since(self, now: datetime, digest: str) -> dict[str, datetime]:
        c = servers.c
        up = sa.select(c.duties, c.since).where(c.until > now, c.digest == digest)
        rows = await self._sql.rows(up.where(c.since.is_not(None)).order_by(c.since.desc()))
        return {role: row.since for row in rows for role in row.duties}

    async def settings(self, now: datetime, unless: str) -> list[ServerSettings]:
        up = (servers.c.until > now) & servers.c.digest.is_not(None)
        if not await self._sql.rows(
            sa.select(servers.c.name).where(up, servers.c.digest != unless)
        ):
            return []
        return [
            ServerSettings(Stamp(row.saved_at, row.digest), row.duties, row.targets)
            for row in await self._sql.rows(sa.select(servers).where(up))
        ]

    async def renew(self, name: str, stamp: Stamp, roles: Collection[str], until: datetime) -> bool:
        known = servers.update().filter_by(name=name, **to_stored(stamp))
        return await self._sql.changed(known.values(duties=list(roles), until=until))

    async def add(
        self, name: str, settings: ServerSettings, now: datetime, until: datetime
    ) -> None:
        await self._sql.changed(
            servers.delete().where((servers.c.name == name) | (servers.c.until <= now))
        )
        values = {"duties": list(settings.roles), "targets": settings.targets, "until": until}
        await self._sql.changed(
            servers.insert().values(name=name, since=now, **to_stored(settings.stamp), **values)
        )
