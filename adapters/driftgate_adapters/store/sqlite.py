"""The store in a SQLite file, shared by the processes of one machine."""

import asyncio
import fcntl
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import (
    AbstractAsyncContextManager,
    ExitStack,
    asynccontextmanager,
    contextmanager,
    suppress,
)
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine, create_async_engine

from driftgate_adapters import locks
from driftgate_adapters.clock import SystemClock
from driftgate_adapters.store.database import BUSY_SECONDS, Mode, SqlStore, SqlTransaction
from driftgate_core.errors import Code, Refusal

_LOCK_RETRY = 0.02
_LISTEN_EVERY = 0.25


def _beside(path: Path, suffix: str) -> Path:
    return path.with_name(f"{path.name}.{suffix}")


class SqliteStore(SqlStore):
    failures = (sa.exc.DatabaseError, sa.exc.TimeoutError)
    advice = "Check its file and the disk it is on."

    def __init__(self, engine: AsyncEngine, path: Path) -> None:
        super().__init__(engine, SystemClock())
        self._path, self._write_lock = path, asyncio.Lock()
        # Touched after each commit that made work. Watching it costs less than a query.
        self._wake_file = _beside(path, "lock")

    def _locks(self, mode: Mode) -> list[AbstractAsyncContextManager[None]]:
        """Return the locks to take. A claim needs SQLite's lock, but skips the writers' queue."""
        return [] if mode is Mode.READ else [*super()._locks(mode), self._write_lock]

    def _is_busy(self, cause: object) -> bool:
        return getattr(cause, "sqlite_errorname", "").startswith("SQLITE_BUSY")

    async def _begin(self, connection: AsyncConnection, mode: Mode, target: str) -> None:
        await connection.exec_driver_sql("BEGIN" if mode is Mode.READ else "BEGIN IMMEDIATE")

    async def _commit(self, tx: SqlTransaction) -> None:
        await tx.sql.connection.commit()
        if tx.sql.made_work:
            # A server looks every few seconds anyway.
            with suppress(OSError):
                os.utime(self._wake_file)

    async def listen(self) -> None:
        self._wake_file.touch()
        last_seen = 0
        while True:
            if (modified := self._wake_file.stat().st_mtime_ns) != last_seen:
                last_seen = modified
                self.wake()
            await asyncio.sleep(_LISTEN_EVERY)

    async def alone(self, name: str, work: Callable[[], Awaitable[None]]) -> None:
        async with locks.held(_beside(self._path, f"{name}.lock"), retry=1):
            await work()

    async def erase_deleted(self) -> None:
        with self.translate_errors():
            async with self._engine.connect() as connection:
                await connection.exec_driver_sql("VACUUM")
                await connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

    async def copy_to(self, path: Path) -> None:
        """Copy a consistent snapshot to an empty file, while others go on writing."""
        with self.translate_errors():
            async with self._engine.connect() as connection:
                await connection.exec_driver_sql("VACUUM INTO ?", (str(path),))


def _configure(connection: Any, _record: object) -> None:
    connection.isolation_level = None
    cursor = connection.cursor()
    cursor.execute("PRAGMA journal_mode = WAL")
    cursor.execute("PRAGMA synchronous = FULL")
    cursor.close()


@asynccontextmanager
async def open_unmigrated(path: Path) -> AsyncIterator[SqliteStore]:
    """Open the file without migrating it or taking a lock."""
    engine = create_async_engine(
        sa.URL.create("sqlite+aiosqlite", database=str(path)),
        connect_args={"timeout": BUSY_SECONDS},
        hide_parameters=True,
    )
    sa.event.listen(engine.sync_engine, "connect", _configure)
    try:
        yield SqliteStore(engine, path)
    finally:
        await engine.dispose()


def moved_to(path: Path) -> Path:
    """Return the file's name after its content has moved to PostgreSQL."""
    return _beside(path, "moved")


@contextmanager
def using(path: Path, *, alone: bool = False) -> Iterator[None]:
    """Lock the file as in use, so that it isn't moved while a process has it open."""
    with ExitStack() as stack:
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            users = stack.enter_context(_beside(path, "users").open("ab"))
            fcntl.flock(users, (fcntl.LOCK_EX if alone else fcntl.LOCK_SH) | fcntl.LOCK_NB)
            if not path.exists() and not moved_to(path).exists():
                path.touch(mode=0o600)
        except BlockingIOError:
            what = (
                "is open in a server, chat, agent or command. Stop it first"
                if alone
                else "is being moved"
            )
            raise Refusal(Code.TARGET_BUSY, f"{path} {what}.") from None
        except OSError as error:
            raise Refusal(Code.STORE, f"Can't open {path}: {error.strerror}.") from None
        if not path.exists():
            advice = f"Set DRIFTGATE_DATABASE, or remove {moved_to(path).name} to start afresh."
            raise Refusal(Code.STORE, f"{path} was moved to PostgreSQL. {advice}")
        yield


@asynccontextmanager
async def _opening(path: Path) -> AsyncIterator[None]:
    """Let one process at a time open the file: two that switch it to WAL at once would fail.

    Every command takes this lock, so it doesn't use `locks`, whose library is slow to import.
    """
    lock = _beside(path, "lock")
    with ExitStack() as stack:
        try:
            file = stack.enter_context(lock.open("ab"))
            while True:
                with suppress(BlockingIOError):
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                await asyncio.sleep(_LOCK_RETRY)
        except OSError as error:
            raise Refusal(Code.STORE, f"Can't lock {lock}: {error.strerror}.") from None
        yield


@asynccontextmanager
async def open_sqlite(path: Path) -> AsyncIterator[SqliteStore]:
    with using(path):
        async with open_unmigrated(path) as store:
            async with _opening(path):
                await store.migrate()
            yield store
