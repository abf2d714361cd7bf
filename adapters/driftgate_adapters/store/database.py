"""Opening the database, and the transactions that the core runs in."""

import asyncio
import fcntl
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine

from driftgate_adapters.store.audit_log import AuditLog
from driftgate_adapters.store.findings import Findings
from driftgate_adapters.store.holds import Holds
from driftgate_adapters.store.outbox import Outbox
from driftgate_adapters.store.records import Records
from driftgate_core.errors import Code, Refusal

SCHEMA = "1"
_BUSY_SECONDS = 30


class SqlTransaction(Records, Findings, Holds, AuditLog, Outbox):
    pass


class SqlStore:
    def __init__(self, engine: AsyncEngine) -> None:
        self._engine = engine
        # Writers in this process queue here, because SQLite's own wait is a poll.
        self._writing = asyncio.Lock()
        # Called after a commit that gave a worker or the outbox something to do.
        self.on_work: list[Callable[[], None]] = []

    @asynccontextmanager
    async def _transaction(self, begin: str) -> AsyncIterator[SqlTransaction]:
        try:
            async with self._engine.begin() as connection:
                await connection.exec_driver_sql(begin)
                yield SqlTransaction(connection)
        except sa.exc.IntegrityError:
            raise
        except sa.exc.DatabaseError as error:
            raise Refusal(
                Code.STORE,
                f"The database can't be used: {error.orig}. Check its file and the disk it is on.",
            ) from None

    @asynccontextmanager
    async def read(self) -> AsyncIterator[SqlTransaction]:
        async with self._transaction("BEGIN") as tx:
            yield tx

    @asynccontextmanager
    async def write(self) -> AsyncIterator[SqlTransaction]:
        # IMMEDIATE takes the write lock first, so what is read can't change before it is written.
        async with self._writing, self._transaction("BEGIN IMMEDIATE") as tx:
            yield tx
        if tx.made_work:
            for wake in self.on_work:
                wake()

    async def migrate(self) -> None:
        async with self.read() as tx:
            if await tx.connection.run_sync(_schema_of) == SCHEMA:
                return
        async with self.write() as tx:
            await tx.connection.run_sync(_upgrade)


def _schema_of(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table("alembic_version"):
        return None
    version: str | None = connection.scalar(sa.text("SELECT version_num FROM alembic_version"))
    return version


def _upgrade(connection: sa.Connection) -> None:
    # Alembic is slow to import, and almost no start needs it.
    from alembic import command
    from alembic.config import Config
    from alembic.script import ScriptDirectory

    config = Config(attributes={"connection": connection})
    folder = str(Path(__file__).with_name("migrations"))
    config.set_main_option("script_location", folder.replace("%", "%%"))
    known = {each.revision for each in ScriptDirectory.from_config(config).walk_revisions()}
    if (found := _schema_of(connection)) and found not in known:
        raise Refusal(
            Code.STORE,
            f"The database has format {found}, from a newer driftgate. This one reads up to "
            f"{SCHEMA}, so upgrade it.",
        )
    command.upgrade(config, "head")


def _configure(connection: Any, _record: object) -> None:
    connection.isolation_level = None
    cursor = connection.cursor()
    cursor.execute("PRAGMA journal_mode = WAL")
    cursor.execute("PRAGMA synchronous = FULL")
    cursor.close()


@asynccontextmanager
async def open_store(path: Path) -> AsyncIterator[SqlStore]:
    """Open a SQLite file, creating and migrating it as needed."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not path.exists():
            path.touch(mode=0o600)
        opening = path.with_name(f"{path.name}.lock").open("a")
    except OSError as error:
        raise Refusal(Code.STORE, f"Can't open {path}: {error.strerror}.") from None
    engine = create_async_engine(
        sa.URL.create("sqlite+aiosqlite", database=str(path)),
        connect_args={"timeout": _BUSY_SECONDS},
        hide_parameters=True,
    )
    sa.event.listen(engine.sync_engine, "connect", _configure)
    store = SqlStore(engine)
    try:
        # Switching a new file to WAL fails, without waiting, if another process is doing the same.
        with opening:
            await asyncio.to_thread(fcntl.flock, opening, fcntl.LOCK_EX)
            await store.migrate()
        yield store
    finally:
        await engine.dispose()
