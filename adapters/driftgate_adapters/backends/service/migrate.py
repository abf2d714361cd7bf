"""`migrate-database`: another database's content, copied into the declared one."""

from dataclasses import replace

from driftgate_adapters.backends.service import catalog
from driftgate_adapters.backends.service.archive import Archive
from driftgate_adapters.backends.service.backups import OnDatabase
from driftgate_adapters.backends.service.contents import (
    compare,
    describe_rows,
    differences,
    extras,
    listing,
)
from driftgate_adapters.backends.service.operation import Task
from driftgate_adapters.backends.service.postgres import LOCK_WAIT, Database
from driftgate_adapters.backends.service.psql import BEGIN, literal, lock_timeout
from driftgate_adapters.files import in_thread
from driftgate_core.errors import BackendError, Unsettled
from driftgate_core.model.envelope import Reversibility
from driftgate_core.model.plan import Plan
from driftgate_core.text import count, some

_MAX_TABLES = 200
# The lock keeps a row from arriving between this check and the restore.
_MUST_BE_EMPTY = """
LOCK TABLE {table};
SELECT $$DO 'BEGIN RAISE ''nothing was copied: rows were written after the review''; END'$$
FROM {table} LIMIT 1 \\gexec
"""
# pg_restore can't clean away a partition that is still attached.
_DETACH = """
SELECT format('ALTER TABLE %s DETACH PARTITION %s', inhparent::regclass, inhrelid::regclass)
FROM pg_inherits JOIN pg_class ON oid = inhparent
WHERE relkind = 'p' AND inhparent::regclass::text IN ({tables}) \\gexec
"""


class Migrate(OnDatabase):
    _way_back = ""

    async def _open_source(self) -> Database:
        if path := self.keys.source_file:
            url = await in_thread(path.read_text, "utf-8-sig", "replace")
            return Database(self.context, self.keys, url.strip(), path.name)
        return Database.from_variable(self.context, self.keys, str(self.keys.source_from))

    async def preview(self) -> Plan:
        self._source = source = await self._open_source()
        there, here = source.where, self.database.where
        if await source.identity() == await self.database.identity():
            raise BackendError("The source and the service's database are one and the same.")
        self._tables = list(await source.tables())
        if not self._tables:
            raise BackendError(
                self.context.redacted(f"{there} has no tables. Is it the right one?")
            )
        has_rows = await self.database.tables()
        overwritten = [table for table in self._tables if has_rows.get(table)]
        ours = await self.database.other_objects()
        shared = [name for name in await source.other_objects() if name in ours]
        self._overwritten = overwritten = [*overwritten, *(name for name in shared if ours[name])]
        saves = bool(overwritten and self.keys.backups)
        self.tasks = [Task(f"Dump {there}", self._dump)]
        if saves:
            self.tasks.append(Task(f"Dump {here} as it is, into {self.keys.backups}", self._save))
        self.tasks.append(Task(f"Restore it into {here}, all or nothing", self._restore))
        envelope, way_back = catalog.MIGRATE.envelope, "No data is overwritten."
        caution = ""
        if overwritten:
            caution = f"It destroys the data of {some(overwritten, 3)} in {here}."
            envelope = replace(envelope, reversibility=Reversibility.IRREVERSIBLE)
            way_back = (
                "A safety backup is kept, for “run restore”." if saves else "No copy is kept."
            )
        copied = [f"replace {name}" for name in shared if name not in overwritten]
        copied += [f"copy {table}" for table in self._tables if table not in overwritten]
        return self.plan(
            f"Copy {count(len(self._tables), 'table')} from {there}, which is only read.",
            envelope,
            facts=(self._tables, overwritten, shared),
            verify=[
                "contents, schema and sequences match the source, so stop whatever writes to it"
            ],
            way_back=way_back,
            preface=[
                *(f"OVERWRITE {name}" for name in overwritten[:_MAX_TABLES]),
                *copied[:_MAX_TABLES],
            ],
            caution=caution,
        )

    async def _dump(self) -> str:
        self._file = self.context.folder() / "source.dump"
        self._contents = await self._source.dump(self._file)
        if list(await self._source.tables()) != self._tables:
            raise BackendError("Nothing was copied: the source's tables changed after the review.")
        return listing(self._contents.rows)

    async def _save(self) -> str:
        name = (await self.dump_to_store(is_safety=True)).name
        self._way_back = f" To undo it, restore with backup={name} (the safety backup)."
        return f"{name}.dump"

    async def _restore(self) -> None:
        present = await self.database.tables()
        empty = [
            table for table in self._tables if table in present and table not in self._overwritten
        ]
        archive = await Archive.open(self.database, self._file, self.context.folder())
        restore = await archive.script("--clean", "--if-exists")
        guards = "".join(_MUST_BE_EMPTY.format(table=table) for table in empty)
        detach = _DETACH.format(tables=", ".join(map(literal, self._tables)))
        async with self.database.session() as psql:
            await psql.run(f"{BEGIN}{lock_timeout(LOCK_WAIT)}{guards}{detach}")
            await psql.run_file(restore)
            # Before the commit, after which the service may write.
            self._comparison = await compare(psql, self._contents, whole=False)
            if problems := self._comparison.differences:
                message = f"Nothing was copied, since the copy differed. {some(problems)}."
                raise BackendError(self.context.redacted(message))
            await psql.run("COMMIT;")

    async def verify(self) -> str:
        """Check that the source is still what was copied. The apply has compared the copy."""
        copied, now = self._contents, await self._source.contents()
        if problems := differences(copied, now) + extras(copied, now):
            behind = "The source was written to meanwhile, so the copy is behind."
            raise Unsettled(self.context.redacted(f"{behind} {some(problems)}.{self._way_back}"))
        return self.context.redacted(
            f"Both databases have the same {describe_rows(copied.rows)}. {self._comparison.summary}"
            + self._way_back
        )
