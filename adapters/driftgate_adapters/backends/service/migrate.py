"""`migrate-database`: another database's content, copied into the declared one."""

from dataclasses import replace

from driftgate_adapters.backends.service import catalog
from driftgate_adapters.backends.service.backups import OnDatabase, listing
from driftgate_adapters.backends.service.operation import Task
from driftgate_adapters.backends.service.postgres import Database, describe_rows, differences
from driftgate_adapters.files import in_thread
from driftgate_core.errors import BackendError, Unsettled
from driftgate_core.model.envelope import Reversibility
from driftgate_core.model.plan import Plan
from driftgate_core.text import count, some

_MAX_TABLES = 200


class Migrate(OnDatabase):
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
            way_back = "A dump is kept, to restore by hand." if saves else "No copy is kept."
        copied = [f"replace {name}" for name in shared if name not in overwritten]
        copied += [f"copy {table}" for table in self._tables if table not in overwritten]
        return self.plan(
            f"Copy {count(len(self._tables), 'table')} from {there}, which is only read.",
            envelope,
            facts=(self._tables, overwritten, shared),
            verify=["each table has as many rows here as there, so stop whatever writes to either"],
            way_back=way_back,
            preface=[
                *(f"OVERWRITE {name}" for name in overwritten[:_MAX_TABLES]),
                *copied[:_MAX_TABLES],
            ],
            caution=caution,
        )

    async def _dump(self) -> str:
        self._file = self.context.folder() / "source.dump"
        self._rows = await self._source.dump(self._file)
        if list(await self._source.tables()) != self._tables:
            raise BackendError("Nothing was copied: the source's tables changed after the review.")
        return listing(self._rows)

    async def _save(self) -> str:
        return f"{(await self.dump_to_store()).name}.dump"

    async def _restore(self) -> None:
        present = await self.database.tables()
        empty = [
            table for table in self._tables if table in present and table not in self._overwritten
        ]
        await self.database.replace_tables(self._file, self._tables, empty)

    async def verify(self) -> str:
        for database, what in (
            (self.database, "The copy's row counts differ."),
            (self._source, "The source was written to meanwhile, so the copy is behind."),
        ):
            if mismatches := differences(self._rows, await database.count()):
                raise Unsettled(self.context.redacted(f"{what} {some(mismatches)}."))
        return f"Both databases have the same {describe_rows(self._rows)}."
