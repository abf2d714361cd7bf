"""`backup` and `verify-backup`."""

from datetime import UTC, datetime, timedelta
from functools import partial

from driftgate_adapters import files
from driftgate_adapters.backends.service import catalog
from driftgate_adapters.backends.service.backup_choice import choose
from driftgate_adapters.backends.service.backup_store import BackupStore, Dump
from driftgate_adapters.backends.service.contents import Comparison, describe_rows, listing
from driftgate_adapters.backends.service.operation import Operation, OperationContext, Task
from driftgate_adapters.backends.service.postgres import LOCK_WAIT, Database
from driftgate_adapters.files import in_thread
from driftgate_core.errors import BackendError, Unsettled
from driftgate_core.model.catalog import Order
from driftgate_core.model.plan import Plan
from driftgate_core.ports.backend import Journal
from driftgate_core.text import count, some


def what_is_compared(dump: Dump) -> str:
    if dump.contents:
        return "the contents, schema and sequences are those of the dump's snapshot"
    return "each table has the recorded number of rows, which is all that this backup's record has"


class OnDatabase(Operation):
    def __init__(self, context: OperationContext, order: Order) -> None:
        super().__init__(context, order)
        assert context.settings.database, "these operations are offered only with a database"
        self.keys = keys = context.settings.database
        self.database = Database.from_variable(context, keys, keys.url_from)

    @property
    def backup_store(self) -> BackupStore:
        assert self.keys.backups, "it is used only if backups is set"
        return BackupStore(self.keys.backups)

    async def dump_to_store(self, *, is_safety: bool = False, restored: str = "") -> Dump:
        """Dump the declared database."""
        began, draft = datetime.now(UTC), await in_thread(self.backup_store.draft)
        try:
            # A restore blocks writes meanwhile, so its safety backup mustn't wait for long.
            contents = await self.database.dump(draft, LOCK_WAIT if is_safety else timedelta())
            sha256 = await in_thread(files.sha256, draft)
            dump = Dump(
                f"{began:%Y%m%d-%H%M%S}-{sha256[:8]}{'-safety' if is_safety else ''}",
                began,
                sha256,
                draft.stat().st_size,
                contents.rows,
                contents=contents,
                is_safety=is_safety,
                restored=restored,
            )
            await in_thread(self.backup_store.add, dump)
        finally:
            draft.unlink(missing_ok=True)
        return dump

    async def require_checksum(self, dump: Dump) -> None:
        if not await in_thread(self.backup_store.is_intact, dump):
            raise Unsettled(f"{dump.name}.dump has gone, or doesn't match its checksum.")


class Backup(OnDatabase):
    async def preview(self) -> Plan:
        where, tables = self.database.where, await self.database.tables()
        if not tables:
            raise BackendError(
                self.context.redacted(f"{where} has no tables. Is it the right one?")
            )
        self._expired = await in_thread(self.backup_store.expired, self.keys.keep)
        self.tasks = [Task(f"Dump {where} into {self.backup_store.folder}", self._dump)]
        if self._expired:
            names = [each.name for each in self._expired]
            title = f"Keep {count(self.keys.keep, 'day')}, and remove {some(names)}"
            self.tasks.append(Task(title, self._remove_expired))
        return self.plan(
            f"Dump {count(len(tables), 'table')}, and record hashes of what they hold.",
            catalog.BACKUP.envelope,
            facts=[each.name for each in self._expired],
            verify=["the file matches its checksum"],
            way_back="The newest proved dump is never removed.",
        )

    async def _dump(self) -> str:
        self._made = made = await self.dump_to_store()
        return f"{made.name}.dump, {made.size:,} bytes, sha256 {made.sha256}\n{listing(made.rows)}"

    async def _remove_expired(self) -> None:
        for dump in self._expired:
            await in_thread(self.backup_store.remove, dump)

    async def verify(self) -> str:
        await self.require_checksum(self._made)
        rows = describe_rows(self._made.rows)
        return f"{self._made.name}.dump has {rows}, and matches its checksum."


class VerifyBackup(OnDatabase):
    async def preview(self) -> Plan:
        dumps, scratch_url_variable = (
            await in_thread(self.backup_store.dumps),
            self.keys.scratch_from,
        )
        newest = next((dump for dump in dumps if not dump.is_safety), None)
        self._dump = dump = choose(dumps, self.order.args.get("backup"), newest)
        self._comparison: Comparison | None = None
        self._server = (
            Database.from_variable(self.context, self.keys, scratch_url_variable)
            if scratch_url_variable
            else self.database
        )
        # The same at every run, so that what a killed run left is dropped by the next.
        self._scratch = self._server.on_same_server(
            f"driftgate_proof_{self.context.provisions.digest()[:12]}"
        )
        self.tasks = [
            Task(f"Check {dump.name}.dump against its checksum", self._check),
            Task(f"Restore it into a scratch database beside {self._server.where}", self._restore),
        ]
        return self.plan(
            f"Prove {dump.name}, which should have {describe_rows(dump.rows)}.",
            catalog.VERIFY_BACKUP.envelope,
            facts=(dump.sha256, dump.rows),
            verify=[what_is_compared(dump)],
            way_back="The scratch database is dropped afterwards.",
        )

    async def _check(self) -> None:
        await self.require_checksum(self._dump)

    async def _restore(self) -> str:
        drop = f"DROP DATABASE IF EXISTS {self._scratch.name} WITH (FORCE);\n"
        await self._server.sql(f"{drop}CREATE DATABASE {self._scratch.name} TEMPLATE template0;")
        try:
            await self._scratch.restore(self.backup_store.file(self._dump))
            async with self._scratch.session() as psql:
                await psql.run("BEGIN;")
                self._comparison = await self._dump.compare(psql)
        finally:
            await self._server.sql(drop)
        if differences := self._comparison.differences:
            raise BackendError(self.context.redacted(f"Its restore differs. {some(differences)}."))
        return listing(self._dump.rows)

    async def apply(self, journal: Journal) -> None:
        failure = ""
        try:
            await super().apply(journal)
        except BackendError as error:
            failure = str(error)
        differs = bool(self._comparison and self._comparison.differences)
        await in_thread(
            partial(self.backup_store.record_verification, self._dump, failure, differs=differs)
        )
        if failure:
            raise Unsettled(failure)

    async def verify(self) -> str:
        """Report the result. The apply has already done the verification."""
        assert self._comparison, "the apply has passed"
        return self.context.redacted(
            f"{self._dump.name}.dump was restored, with all its {describe_rows(self._dump.rows)}. "
            f"{self._comparison.summary}"
        )
