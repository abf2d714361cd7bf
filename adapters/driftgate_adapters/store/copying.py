"""Copying a SQLite database: to a backup, or to PostgreSQL."""

import os
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import sqlalchemy as sa

from driftgate_adapters.store import tables
from driftgate_adapters.store.database import SqlTransaction
from driftgate_adapters.store.digest_key import DigestKey
from driftgate_adapters.store.location import Server, open_store
from driftgate_adapters.store.sqlite import moved_to, open_unmigrated, using
from driftgate_core.errors import Code, Refusal
from driftgate_core.workflows.runtime import audit

_BATCH = 500


def _require_ours(path: Path) -> None:
    """Refuse a file that isn't driftgate's database. A normal open would create our tables."""
    if path.is_file():
        # Read-only, so that someone else's database isn't even switched to WAL.
        with (
            suppress(sqlite3.Error),
            closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as database,
        ):
            database.execute("SELECT audit_seq FROM installation")
            return
    raise Refusal(Code.NOT_FOUND, f"There is no database of driftgate's at {path}.")


def _require_free(path: Path) -> None:
    if os.path.lexists(path):
        raise Refusal(
            Code.WRONG_STATE,
            f"{path} exists already, and is never overwritten. Move it, or use a new name.",
        )


async def back_up(source: Path, file: Path) -> audit.Extent:
    """Copy the database without migrating it. The file appears only once complete and verified."""
    _require_ours(source)
    _require_free(file)
    try:
        with TemporaryDirectory(prefix=".driftgate-", dir=file.parent) as folder:
            (draft := Path(folder) / "copy.db").touch(0o600)
            async with open_unmigrated(source) as store:
                await store.copy_to(draft)
            async with open_unmigrated(draft) as copy, copy.read() as reader:
                log = await audit.verify(reader)
            with draft.open("rb") as written:
                os.fsync(written.fileno())
            draft.rename(file)
    except OSError as error:
        raise Refusal(Code.STORE, f"Can't write {file}: {error.strerror}.") from None
    return log


async def move(
    file: Path, server: Server, old_key: DigestKey, new_key: DigestKey
) -> tuple[audit.Extent, Path]:
    """Move all or nothing to PostgreSQL. The file is renamed, so that no run starts from both."""
    _require_ours(file)
    _require_free(kept := moved_to(file))
    with using(file, alone=True):
        async with open_unmigrated(file) as old, open_store(server) as new:
            await old.migrate()
            key = await old_key.load(old)
            if not new_key.secret:
                new_key.save(key)
            async with old.read() as source, new.write() as sink:
                if (await sink.audit.head()).seq or await sink.servers.roles(new.clock.now()):
                    advice = "Give an empty database."
                    raise Refusal(Code.WRONG_STATE, f"{server} is in use already. {advice}")
                for table in tables.metadata.sorted_tables:
                    await _copy(table, source, sink)
                log = await audit.verify(sink)
        try:
            file.rename(kept)
        except OSError as error:
            advice = "Move it away yourself, so that nothing uses it again."
            message = (
                f"The data is in {server}, but {file} can't be renamed: {error.strerror}. {advice}"
            )
            raise Refusal(Code.STORE, message) from None
    return log, kept


async def _copy(table: sa.Table, source: SqlTransaction, sink: SqlTransaction) -> None:
    await sink.sql.execute(table.delete())
    async with source.sql.connection.stream(sa.select(table)) as rows:
        async for batch in rows.mappings().partitions(_BATCH):
            await sink.sql.execute(table.insert(), batch)
    # Numbers that were used and then pruned stay used.
    used = sa.text("SELECT seq FROM sqlite_sequence WHERE name = :name").bindparams(name=table.name)
    if last := await source.sql.value(used):
        sequence = sa.func.pg_get_serial_sequence(table.name, "id")
        await sink.sql.execute(sa.select(sa.func.setval(sequence, last)))
