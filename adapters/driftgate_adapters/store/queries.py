"""The base of all queries: one connection, inside one transaction."""

import itertools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from driftgate_adapters.store import tables
from driftgate_core.steps import in_steps

T = TypeVar("T")
Row = sa.Row[*tuple[Any, ...]]
_MOST_VARIABLES = 5000
# Each of their rows belongs to one target, so that target's lock is enough to change it.
_TARGET_TABLES = (tables.targets, tables.memos, tables.cloud_names, tables.hints, tables.leases)
# Rows are encoded and decoded on the event loop, this many at a time.
_ROWS_AT_ONCE = 200


def batches(values: Collection[T], size: int = _MOST_VARIABLES) -> Iterator[list[T]]:
    """Split the values into batches that fit in one statement."""
    remaining = iter(values)
    while batch := list(itertools.islice(remaining, size)):
        yield batch


def _changes_target_table(statement: sa.Executable) -> bool:
    return isinstance(statement, sa.UpdateBase) and statement.table in _TARGET_TABLES


class NeedsWriteLock(Exception):
    """A transaction that locked only one target has reached a record that targets share."""


class Sql:
    """Runs statements in one transaction."""

    def __init__(
        self,
        connection: AsyncConnection,
        translate_errors: Callable[[], AbstractContextManager[None]],
        *,
        one_target: bool = False,
    ) -> None:
        self.connection, self._translate_errors = connection, translate_errors
        self._one_target = one_target
        # Whether this transaction has given a worker or the outbox something to do.
        self.made_work = False

    def require_write_lock(self) -> None:
        """Call this before reading other targets' rows in one of the `_TARGET_TABLES`."""
        if self._one_target:
            raise NeedsWriteLock

    async def execute(self, statement: sa.Executable, values: Any = None) -> sa.CursorResult[Any]:
        if not (statement.is_select or _changes_target_table(statement)):
            self.require_write_lock()
        with self._translate_errors():
            if isinstance(values, list) and len(values) > _ROWS_AT_ONCE:
                *first, values = batches(values, _ROWS_AT_ONCE)
                for batch in first:
                    await self.connection.execute(statement, batch)
            return await self.connection.execute(statement, values)

    async def rows(self, query: sa.Executable) -> Sequence[Row]:
        parts = (await self.execute(query)).partitions(_ROWS_AT_ONCE)
        return [row async for part in in_steps(parts) for row in part]

    async def row(self, query: sa.Executable) -> Row | None:
        return (await self.execute(query)).first()

    async def value(self, query: sa.Executable) -> Any:
        return (await self.execute(query)).scalar()

    async def insert(self, table: sa.Table, rows: Sequence[Mapping[str, Any]]) -> None:
        if rows:
            await self.execute(table.insert(), rows)

    async def changed(self, statement: sa.Executable) -> bool:
        return (await self.execute(statement)).rowcount > 0


class Queries:
    """The base of each class that has the queries for one kind of record."""

    def __init__(self, sql: Sql) -> None:
        self._sql = sql
