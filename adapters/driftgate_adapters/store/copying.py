"""Copying a SQLite database: to a backup, or to PostgreSQL."""

import os
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import sqlalchemy as sa

from driftgate_adapters.store import tables
from driftgate_adapters.store.database import SqlTransaction
from driftgate_adapters.store.location import Server, open_store
from driftgate_adapters.store.sqlite import open_sqlite
from driftgate_core.errors import Code, Refusal
from driftgate_core.model.audit import Link
from driftgate_core.workflows import audit

_BATCH = 500


def _require_file(path: Path) -> None:
    """Opening one that isn't there would make an empty database, and copy that."""
    if not path.is_file() or not path.stat().st_size:
        raise Refusal(Code.NOT_FOUND, f"There is no database at {path}.")


def _require_free(path: Path) -> None:
    if os.path.lexists(path):
        raise Refusal(Code.WRONG_STATE, f"{path} exists already, and is never overwritten.")


async def back_up(source: Path, file: Path) -> Link:
    """The file appears only once it is whole, and its audit log has been checked."""
    _require_file(source)
    _require_free(file)
    try:
        with TemporaryDirectory(prefix=".driftgate-", dir=file.parent) as folder:
            (draft := Path(folder) / "copy.db").touch(0o600)
            async with open_sqlite(source) as store:
                await store.copy_to(draft)
            async with open_sqlite(draft) as copy, copy.read() as reader:
                head = await audit.verify(reader)
            with draft.open("rb") as written:
                os.fsync(written.fileno())
            draft.rename(file)
    except OSError as error:
        raise Refusal(Code.STORE, f"Can't write {file}: {error.strerror}.") from None
    return head


async def move(file: Path, server: Server) -> tuple[Link, Path]:
    """All of it or nothing. The file is renamed, so that no approved run can start from both."""
    _require_file(file)
    _require_free(kept := file.with_name(f"{file.name}.moved"))
    async with (
        open_sqlite(file) as old,
        open_store(server) as new,
        old.write() as source,
        new.write() as sink,
    ):
        if await _is_in_use(source, old.clock.now()):
            raise Refusal(Code.TARGET_BUSY, f"A server or a run is using {file}. Stop it first.")
        if (await sink.audit_head()).seq or await _is_in_use(sink, new.clock.now()):
            raise Refusal(Code.WRONG_STATE, f"{server} is in use already. Give an empty database.")
        for table in tables.metadata.sorted_tables:
            await _copy(table, source, sink)
        head = await audit.verify(sink)
    try:
        file.rename(kept)
    except OSError as error:
        mend = "Move it away yourself, so that nothing uses it again."
        raise Refusal(
            Code.STORE,
            f"It is all in {server}, but {file} can't be renamed: {error.strerror}. {mend}",
        ) from None
    return head, kept


async def _is_in_use(tx: SqlTransaction, now: datetime) -> bool:
    working = sa.select(tables.leases).where(
        tables.leases.c.worker > "", tables.leases.c.until > now
    )
    return bool(await tx.servers(now) or await tx.row(working))


async def _copy(table: sa.Table, source: SqlTransaction, sink: SqlTransaction) -> None:
    await sink.execute(table.delete())
    async with source.connection.stream(sa.select(table)) as rows:
        async for batch in rows.mappings().partitions(_BATCH):
            await sink.execute(table.insert(), batch)
    # Numbers that were used and then pruned stay used.
    used = sa.text("SELECT seq FROM sqlite_sequence WHERE name = :name").bindparams(name=table.name)
    if last := await source.value(used):
        sequence = sa.func.pg_get_serial_sequence(table.name, "id")
        await sink.execute(sa.select(sa.func.setval(sequence, last)))
