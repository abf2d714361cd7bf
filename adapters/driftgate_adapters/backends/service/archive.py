"""A dump as SQL, to run inside a transaction on a database that is in use."""

import os
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from driftgate_adapters.backends.service.postgres import RESTORE_FLAGS, WITHOUT_PRIVILEGES, Database
from driftgate_core.errors import BackendError

_CONTAINERS = """
SELECT json_build_array('SCHEMA', nspname) FROM pg_namespace
UNION ALL SELECT json_build_array('EXTENSION', extname) FROM pg_extension;
"""
_COMMIT = b"\nCOMMIT;\n"
_DATA = ("TABLE DATA ", "BLOBS ")


def _subject(entry: str) -> str:
    """Return what an entry of pg_restore's list is for: its type, schema, name and owner."""
    return f"{entry.split(' ', 3)[-1]} "


def _remove_commit(path: Path) -> None:
    with path.open("r+b") as file:
        start = file.seek(max(0, file.seek(0, os.SEEK_END) - 4096))
        before, commit, after = file.read().rpartition(_COMMIT)
        if not commit:
            raise BackendError("pg_restore's script doesn't end with COMMIT, so it wasn't run.")
        file.seek(start)
        file.write(before + b"\n" + after)
        file.truncate()


class Archive:
    def __init__(
        self, database: Database, file: Path, folder: Path, entries: list[str], existing: list[str]
    ) -> None:
        self._database, self._file, self._folder = database, file, folder
        self._entries, self._existing = entries, existing

    @classmethod
    async def open(cls, database: Database, file: Path, folder: Path) -> "Archive":
        lines = (await database.run("pg_restore", "--list", str(file))).stdout.split("\n")
        existing = [
            start
            for kind, name in await database.sql(_CONTAINERS)
            for start in (f"{kind} - {name} ", f"COMMENT - {kind} {name} ")
        ]
        return cls(database, file, folder, [line for line in lines if line[:1].isdigit()], existing)

    def has(self, kind: str, name: str) -> bool:
        """Whether it creates this schema or extension."""
        start = f"{kind.upper()} - {name} "
        return any(_subject(entry).startswith(start) for entry in self._entries)

    @property
    def needs_public_schema(self) -> bool:
        """Whether the database lacks `public`, which a dump uses without creating it."""
        lacks = "SCHEMA - public " not in self._existing
        return lacks and any(" public " in entry for entry in self._entries)

    async def _sql(self, entries: Iterable[str], *flags: str) -> Path:
        chosen, script = self._folder / "entries", self._folder / "restore.sql"
        chosen.write_text("\n".join(entries), encoding="utf-8")
        flags = (f"--file={script}", f"--use-list={chosen}", *RESTORE_FLAGS, *flags)
        await self._database.run("pg_restore", *flags, str(self._file))
        return script

    async def script(self, *flags: str) -> Path:
        """Write the SQL that creates everything, with no owner, grant or commit.

        A schema or extension that is there already may hold other things, or need a superuser, so
        it isn't made anew.
        """
        skipped = (*self._existing, "SCHEMA - public ")
        wanted = (entry for entry in self._entries if not _subject(entry).startswith(skipped))
        # Without --single-transaction, the script would commit after the large objects.
        script = await self._sql(wanted, "--single-transaction", *WITHOUT_PRIVILEGES, *flags)
        _remove_commit(script)
        return script.rename(self._folder / "whole.sql")

    async def privileges(self) -> list[str]:
        """Return the statements that set owners and grants: those that the flags leave out."""
        entries = [entry for entry in self._entries if not _subject(entry).startswith(_DATA)]

        async def lines(*flags: str) -> Counter[str]:
            script = await self._sql(entries, *flags)
            return Counter(script.read_text(encoding="utf-8", errors="replace").split("\n"))

        added = await lines() - await lines(*WITHOUT_PRIVILEGES)
        return [line for line in added if line.startswith(("ALTER ", "GRANT ", "REVOKE "))]
