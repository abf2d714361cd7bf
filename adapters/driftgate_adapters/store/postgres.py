"""The store on PostgreSQL, shared by any number of replicas."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from typing import Any

import asyncpg
import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection, create_async_engine

from driftgate_adapters.clock import SystemClock
from driftgate_adapters.store.database import BUSY_SECONDS, Mode, SqlStore, SqlTransaction

log = logging.getLogger(__name__)

_CHANNEL = "driftgate"
# Long enough for the server to restart.
_RETRY_SECONDS = 10
_CONNECT_SECONDS, _PING_SECONDS, _PING_EVERY = 5, 5, 1
_PINGS_PER_SEARCH = 5
# The server takes its locks away from a process that is frozen or cut off for this long.
_STALLED_SECONDS = 10
_IDLE_TIMEOUT = f"{_STALLED_SECONDS}s"
# PostgreSQL's idle timeouts don't run halfway through a statement: after it was prepared, or while
# its rows are being sent. So each server looks for the writers that have stopped there.
_END_STALLED_WRITERS = """
    SELECT pid, pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE application_name = 'driftgate' AND datname = current_database() AND usename = session_user
        AND state = 'active' AND wait_event_type = 'Client' AND state_change < now() - $1::interval
        AND (backend_xid IS NOT NULL
            OR pid IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory'))
"""
_KEY = "hashtext(current_schema()), hashtext({})"
_SET_IDLE_TIMEOUT = f"set_config('idle_in_transaction_session_timeout', '{_IDLE_TIMEOUT}', true)"
_NOW = f"SELECT clock_timestamp(), {_SET_IDLE_TIMEOUT}"
_WRITE_KEY = _KEY.format("'write'")
_TARGET_KEY = _KEY.format("'target:' || $1")
_BEGIN = {
    Mode.READ: "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY",
    Mode.CLAIM: _NOW,
    Mode.WRITE: f"{_NOW} FROM pg_advisory_xact_lock({_WRITE_KEY})",
    # The subquery makes the shared lock the first to be taken.
    Mode.TARGET: (
        f"{_NOW} FROM (SELECT pg_advisory_xact_lock({_TARGET_KEY}) "
        f"FROM pg_advisory_xact_lock_shared({_WRITE_KEY}) OFFSET 0) AS locks"
    ),
}


class DatabaseClock(SystemClock):
    """The server's time, so that replicas agree on when a lease or a proposal ends."""

    def __init__(self) -> None:
        self._offset = 0.0

    def now(self) -> datetime:
        return datetime.fromtimestamp(time.monotonic() + self._offset, UTC)

    def correct(self, server_time: datetime, asked_at: float) -> None:
        """Adjust the offset as little as possible. The server read its clock since `asked_at`."""
        least, most = server_time.timestamp() - time.monotonic(), server_time.timestamp() - asked_at
        self._offset = min(max(self._offset, least), most)


class PostgresStore(SqlStore):
    failures = (
        sa.exc.DBAPIError,
        sa.exc.TimeoutError,
        asyncpg.PostgresError,
        asyncpg.InterfaceError,
        asyncpg.InternalClientError,
        OSError,
    )
    advice = "Check the PostgreSQL server, and the database's URL."
    has_target_locks = True

    def __init__(self, url: str) -> None:
        self._url, self._clock = url, DatabaseClock()
        engine = create_async_engine(
            "postgresql+asyncpg://",
            async_creator=self._connect,
            isolation_level="READ COMMITTED",
            hide_parameters=True,
            # Connections above the pool's size would be closed after each use.
            pool_size=10,
            max_overflow=0,
        )
        super().__init__(engine, self._clock)

    async def _connect(self, **settings: str) -> "asyncpg.Connection[Any]":
        ours = {"application_name": "driftgate", "lock_timeout": f"{BUSY_SECONDS}s"}
        try:
            return await asyncpg.connect(
                self._url,
                timeout=_CONNECT_SECONDS,
                command_timeout=2 * BUSY_SECONDS,
                server_settings=ours | settings,
            )
        except FileNotFoundError:
            raise OSError("a certificate, key or socket that its URL names isn't there") from None
        except (ValueError, IndexError) as error:
            known = isinstance(error, asyncpg.ClientConfigurationError)
            raise OSError(str(error) if known else "its URL has a wrong host or port") from None

    async def _begin(self, connection: AsyncConnection, mode: Mode, target: str) -> None:
        asked_at = time.monotonic()
        values = (target,) if mode is Mode.TARGET else None
        result = await connection.exec_driver_sql(_BEGIN[mode], values)
        if mode is not Mode.READ:
            self._clock.correct(result.scalar_one(), asked_at)

    def _is_busy(self, cause: object) -> bool:
        return getattr(cause, "sqlstate", None) == asyncpg.LockNotAvailableError.sqlstate

    async def _commit(self, tx: SqlTransaction) -> None:
        if tx.sql.made_work:
            await tx.sql.connection.exec_driver_sql(f"NOTIFY {_CHANNEL}")
        await tx.sql.connection.commit()

    @asynccontextmanager
    async def _session(self) -> AsyncIterator["asyncpg.Connection[Any]"]:
        with self.translate_errors():
            connection = await self._connect(idle_session_timeout=_IDLE_TIMEOUT)
            try:
                yield connection
            finally:
                connection.terminate()

    async def listen(self) -> None:
        async with self._session() as connection:
            await connection.add_listener(_CHANNEL, lambda *_: self.wake())
            self.wake()
            while True:
                await _end_stalled_writers(connection)
                for _ in range(_PINGS_PER_SEARCH):
                    await _ping(connection)

    async def alone(self, name: str, work: Callable[[], Awaitable[None]]) -> None:
        take = f"SELECT pg_try_advisory_lock({_KEY.format('$1')})"
        async with self._session() as connection:
            while not await connection.fetchval(take, name):  # noqa: ASYNC110
                await asyncio.sleep(_PING_EVERY)
            tasks = [asyncio.ensure_future(job) for job in (work(), _until_lost(connection))]
            try:
                await next(asyncio.as_completed(tasks))
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)

    async def close(self) -> None:
        await self._engine.dispose()


async def _ping(connection: "asyncpg.Connection[Any]") -> None:
    await asyncio.sleep(_PING_EVERY)
    await connection.execute("SELECT 1", timeout=_PING_SECONDS)


async def _until_lost(connection: "asyncpg.Connection[Any]") -> None:
    while True:
        await _ping(connection)


async def _end_stalled_writers(connection: "asyncpg.Connection[Any]") -> None:
    stalled_for = timedelta(seconds=_STALLED_SECONDS)
    for row in await connection.fetch(_END_STALLED_WRITERS, stalled_for, timeout=_PING_SECONDS):
        log.warning("ended PostgreSQL session %s, whose process had stopped in a write", row["pid"])


@asynccontextmanager
async def open_postgres(url: str) -> AsyncIterator[PostgresStore]:
    store = PostgresStore(url)
    try:
        await store.migrate()
        # This sets the clock.
        async with store.claim():
            store.retry_seconds = _RETRY_SECONDS
        yield store
    finally:
        await store.close()
