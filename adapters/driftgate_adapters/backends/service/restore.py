"""`restore`: the database, put back to one of its backups."""

from dataclasses import replace
from datetime import UTC

from driftgate_adapters.backends.service import catalog
from driftgate_adapters.backends.service.archive import Archive
from driftgate_adapters.backends.service.backup_choice import choices, choose
from driftgate_adapters.backends.service.backup_store import Dump
from driftgate_adapters.backends.service.backups import OnDatabase, what_is_compared
from driftgate_adapters.backends.service.contents import describe_rows, listing
from driftgate_adapters.backends.service.operation import Task
from driftgate_adapters.backends.service.postgres import LOCK_WAIT
from driftgate_adapters.backends.service.psql import lock_timeout
from driftgate_adapters.backends.service.replacement import Present, Replacement
from driftgate_adapters.files import in_thread
from driftgate_core.errors import BackendError
from driftgate_core.model.catalog import Order
from driftgate_core.model.envelope import Reversibility
from driftgate_core.model.plan import Plan
from driftgate_core.ports.backend import Journal
from driftgate_core.text import duration, some

_MAX_LISTED = 200


def _made_since(dump: Dump, present: Present) -> list[str]:
    """Return the objects that the dump lacks. An earlier release recorded only its tables."""
    if dump.contents:
        names = (f"{kind} {identity}" for kind, identity, _ in present.objects)
        return [name for name in names if name not in dump.contents.schema]
    tables = (identity for kind, identity, _ in present.objects if kind == "table")
    return [
        f"table {name}"
        for name in tables
        if name not in dump.rows and name not in present.partitioned
    ]


class Restore(OnDatabase):
    async def preview(self) -> Plan:
        dumps = await in_thread(self.backup_store.dumps)
        proven = next((dump for dump in dumps if dump.proved_at and not dump.is_safety), None)
        self._dump = dump = choose(dumps, self.order.args.get("backup"), proven)
        others = [each for each in dumps if each is not dump]
        if not await in_thread(self.backup_store.is_present, dump):
            problem = f"{dump.name}.dump has gone or changed. Choose another with backup=NAME."
            raise BackendError("\n".join([problem, *choices(others)]))
        async with self.database.session() as psql:
            await psql.run(lock_timeout(LOCK_WAIT))
            self._reviewed = present = await Present.read(psql)
        where, dropped = self.database.where, _made_since(dump, present)
        self.tasks = [
            Task(f"Check {dump.name}.dump against its checksum", self._check),
            Task(
                f"Block writes, waiting up to {duration(LOCK_WAIT)} for locks. "
                "Queries that would deadlock are cancelled",
                self._stop_writes,
            ),
            Task("Make a safety backup", self._save),
            Task(f"Replace all of {where} and compare it, all or nothing", self._replace),
        ]
        envelope = catalog.RESTORE.envelope
        if present.data:
            envelope = replace(envelope, reversibility=Reversibility.IRREVERSIBLE)
        kind = "safety backup" if dump.is_safety else "backup"
        plan = self.plan(
            f"Restore the {kind} {dump.name} into {where}. It is {dump.age} old, {dump.proof}, "
            f"and has {describe_rows(dump.rows)}.",
            envelope,
            facts=(dump.sha256, dump.proof, await self.database.oid(), present.objects),
            verify=[what_is_compared(dump)],
            way_back="A second restore brings back the safety backup, and loses later writes.",
            preface=[
                *(f"DROP {name}" for name in dropped[:_MAX_LISTED]),
                *(["Other backups, for backup=NAME:", *choices(others)] if others else []),
            ],
            caution=self._caution(dropped),
        )
        return replace(plan, revertible=True)

    def _caution(self, dropped: list[str]) -> str:
        dump, data, sentences = self._dump, self._reviewed.data, []
        if data:
            # A time, since the card may be read hours later.
            since = f"{dump.made_at.astimezone(UTC):%Y-%m-%d %H:%M} UTC"
            sentences.append(
                f"Everything written since {since} is lost. It overwrites {some(data, 3)}."
            )
        if dropped:
            sentences.append(f"It drops what the backup lacks: {some(dropped, 3)}.")
        if self._reviewed.objects and not dump.contents:
            sentences.append("It drops any object that the backup lacks.")
        if dump.proof_failed or not dump.proved_at:
            sentences.append(f"Mind the backup: {dump.proof}.")
        return " ".join(sentences)

    async def apply(self, journal: Journal) -> None:
        self._journal, self._committing = journal, False
        try:
            async with self.database.session() as self._psql:
                await super().apply(journal)
        except BackendError as error:
            if self._committing:
                raise BackendError(f"The restore may have been committed. {error}") from None
            raise BackendError(f"Nothing was changed. {error}") from None

    async def _check(self) -> None:
        await self.require_checksum(self._dump)
        file = self.backup_store.file(self._dump)
        archive = await Archive.open(self.database, file, self.context.folder())
        self._replacement = Replacement(
            self._psql, archive, await archive.script(), await archive.privileges()
        )

    async def _stop_writes(self) -> None:
        self._present = present = await self._replacement.stop_writes()
        if present.data and not self._reviewed.data:
            message = f"Data arrived after the review, in {some(present.data, 3)}. Ask again."
            raise BackendError(self.context.redacted(message))
        if present.objects != self._reviewed.objects:
            raise BackendError("The schema changed after the review. Ask again.")

    async def _save(self) -> str:
        self._safety = await self.dump_to_store(is_safety=True, restored=self._dump.name)
        return f"{self._safety.name}.dump, with {describe_rows(self._safety.rows)}"

    async def _replace(self) -> str:
        await self._replacement.replace(self._present)
        # Before the commit, after which the service may write.
        self._comparison = await self._dump.compare(self._psql)
        if differences := self._comparison.differences:
            raise BackendError(self.context.redacted(f"Its restore differs. {some(differences)}."))
        self._not_granted = await self._replacement.set_privileges()
        self._committing = True
        self._journal.undo_with(Order(catalog.RESTORE.name, {"backup": self._safety.name}))
        await self._psql.run("COMMIT;")
        return listing(self._dump.rows)

    async def verify(self) -> str:
        """Report the result. The apply has compared the database, before anyone could write."""
        sentences = [
            f"{self._dump.name} is restored, with {describe_rows(self._dump.rows)}.",
            self._comparison.summary,
            f"To undo it, restore with backup={self._safety.name} (the safety backup).",
        ]
        if self._not_granted:
            missed = (
                f"Some of the backup's owners or grants weren't set: {some(self._not_granted)}."
            )
            sentences.insert(2, missed)
        return self.context.redacted(" ".join(sentences))
