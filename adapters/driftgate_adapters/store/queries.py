"""What every group of queries shares: one connection, inside one transaction."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

Row = sa.Row[*tuple[Any, ...]]


class Queries:
    def __init__(self, connection: AsyncConnection) -> None:
        self.connection = connection
        # Whether this transaction has given a worker or the outbox something to do.
        self.made_work = False

    async def rows(self, query: sa.Executable) -> Sequence[Row]:
        return (await self.connection.execute(query)).all()

    async def row(self, query: sa.Executable) -> Row | None:
        return (await self.connection.execute(query)).first()

    async def changed(self, statement: sa.Executable) -> bool:
        return (await self.connection.execute(statement)).rowcount > 0
