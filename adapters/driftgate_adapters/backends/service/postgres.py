"""One PostgreSQL database, through psql, pg_dump and pg_restore."""

import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from urllib.parse import unquote, urlsplit

from driftgate_adapters.backends.service.operation import OperationContext
from driftgate_adapters.backends.service.settings import DatabaseSettings
from driftgate_adapters.process import runner
from driftgate_adapters.process.paths import locate
from driftgate_core.errors import BackendError
from driftgate_core.text import clip, count

Rows = Mapping[str, int]
_PRELUDE = """
SET statement_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET row_security = off;
SET standard_conforming_strings = on;
SET client_min_messages = error;
SET search_path = pg_catalog;
"""
# An extension's own tables are made by the extension, and aren't in a dump.
_FOR_EACH_TABLE = """
SELECT format(
    'SELECT json_build_array(%1$L, count(*)) FROM (SELECT FROM {rows}) AS rows',
    c.oid::regclass
)
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ({kinds}) AND n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'
AND NOT EXISTS (
    SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e'
) \\gexec
"""
_COUNT = _FOR_EACH_TABLE.format(rows="ONLY %1$s", kinds="'r'")
_SAMPLE = _FOR_EACH_TABLE.format(rows="%1$s LIMIT 1", kinds="'r', 'p'")
# What else a restore would replace, and whether that holds data. A table's own sequence goes by it.
_OTHERS = """
SELECT json_build_array('large object ' || oid, true) FROM pg_largeobject_metadata
UNION ALL
SELECT json_build_array(
    what.type || ' ' || what.identity,
    CASE WHEN what.type = 'sequence' THEN pg_sequence_last_value(objid) IS NOT NULL ELSE false END
)
FROM pg_depend d, pg_identify_object(classid, objid, 0) what
WHERE refclassid = 'pg_namespace'::regclass AND what.schema !~ '^(pg_|information_schema$)'
AND what.type NOT IN ('table', 'extension') AND NOT EXISTS (
    SELECT FROM pg_depend WHERE (classid, objid) = (d.classid, d.objid)
    AND deptype IN ('a', 'e', 'i')
);
"""
_CONTAINERS = """
SELECT json_build_array('SCHEMA', nspname) FROM pg_namespace
UNION ALL SELECT json_build_array('EXTENSION', extname) FROM pg_extension;
"""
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
# A copy mustn't start to replicate, and the original's roles needn't exist here.
_RESTORE_FLAGS = ("--no-owner", "--no-acl", "--no-subscriptions", "--no-tablespaces")
# Rows are counted in the dump's own snapshot, so writes in the meantime can't make them differ.
# Only psql can hold that open. Its shell gets fixed text, and every value as a variable.
_DUMP = f"""
BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;
SELECT pg_export_snapshot() AS snapshot \\gset
\\setenv SNAPSHOT :snapshot
\\! "$PG_DUMP" -w -Fc --snapshot="$SNAPSHOT" --file="$INTO" --dbname="$FROM" && : > "$DONE"
{_COUNT}
"""
_IDENTITY = "SELECT extract(epoch FROM pg_postmaster_start_time()), current_database();"
# What follows these lines quotes rows.
_ERROR_LINE = re.compile(
    r"^(?:psql|pg_dump|pg_restore):(?:\S+:\d+:)? (?!hint|while|from)(.*)", re.M
)


def differences(expected: Rows, found: Rows) -> list[str]:
    return [
        f"{table}: {rows:,} expected, "
        + (f"{found[table]:,} found" if table in found else "missing")
        for table, rows in sorted(expected.items())
        if found.get(table) != rows
    ]


def describe_rows(rows: Rows) -> str:
    return f"{count(sum(rows.values()), 'row')} in {count(len(rows), 'table')}"


class Database:
    def __init__(
        self, context: OperationContext, settings: DatabaseSettings, url: str, origin: str
    ) -> None:
        """Parse the URL. `origin` says where it came from, since no message may quote it."""
        self._context, self._settings, self._given_url, self._origin = (
            context,
            settings,
            url,
            origin,
        )
        context.redactor.learn(url)
        try:
            parts = urlsplit(url.strip())
        except ValueError:
            parts = urlsplit("")
        account, _, server = parts.netloc.rpartition("@")
        user, _, password = account.partition(":")
        options = dict(option.partition("=")[::2] for option in parts.query.split("&") if option)
        named = re.fullmatch(r"/[^/@]+", parts.path) and "dbname" not in options
        if not (re.fullmatch(r"postgres(ql)?(\+\w+)?", parts.scheme) and named):
            raise BackendError(
                f"{origin} should be a URL like postgresql://user@host/name, with any / ? # or @ "
                "in its password percent-encoded."
            )
        password = unquote(options.pop("password", password))
        context.redactor.learn(password)
        self.name = unquote(parts.path[1:])
        self.where = f"{unquote(server or options.get('host', 'localhost'))}/{self.name}"
        self._start = f"postgresql://{user}@{server}/" if user else f"postgresql://{server}/"
        query = "&".join(map("=".join, options.items()))
        self._end = f"?{query}" if options else ""
        self._url = self._start + parts.path[1:] + self._end
        # The bot's own PG variables could send it to another server than the card names.
        env, _ = context.settings.tool_environment(context.provisions, ("PG",))
        # In the environment, so that it doesn't show in the list of processes.
        self._env = {"PGCONNECT_TIMEOUT": "15", **env, "PGCLIENTENCODING": "UTF8"}
        self._env |= {"PGPASSWORD": password} if password else {}

    @classmethod
    def from_variable(
        cls, context: OperationContext, settings: DatabaseSettings, variable: str
    ) -> "Database":
        if not (url := context.env.get(variable) or context.provisions.variables.get(variable)):
            raise BackendError(f"{variable} isn't set here, in .env, or by env_command.")
        return cls(context, settings, url, variable)

    def on_same_server(self, name: str) -> "Database":
        """Another database on the same server. Its name must need no quoting."""
        other = Database(self._context, self._settings, self._given_url, self._origin)
        other.name, other._url = name, self._start + name + self._end
        return other

    def program(self, name: str) -> str:
        folder = self._settings.programs
        return locate([str(folder / name) if folder else name], self._env)[0]

    def _failure(self, result: runner.Finished) -> BackendError:
        reason = (
            " ".join(_ERROR_LINE.findall(result.stderr)[-3:]) or f"it exited with {result.code}"
        )
        return BackendError(clip(self._context.redacted(f"{self.where}: {reason}"), 700))

    async def _run(self, name: str, *args: str, **env: str) -> runner.Finished:
        result = await runner.run(
            [self.program(name), "--no-password", *args],
            cwd=self._context.provisions.folder,
            env=self._env | env,
            timeout=self._context.settings.timeout,
        )
        if result.code:
            raise self._failure(result)
        return result

    async def sql(self, script: str, *more: str, **env: str) -> runner.Finished:
        path = self._context.folder() / "script.sql"
        path.write_text(_PRELUDE + script, encoding="utf-8")
        flags = ("-XqAt", "--set=ON_ERROR_STOP=1", f"--dbname={self._url}", f"--file={path}")
        return await self._run("psql", *flags, *more, **env)

    @staticmethod
    def _rows(result: runner.Finished) -> dict[str, int]:
        return dict(sorted(json.loads(line) for line in result.stdout.split("\n") if line))

    async def count(self) -> Rows:
        return self._rows(await self.sql(_COUNT))

    async def tables(self) -> dict[str, bool]:
        """Return whether each table has any rows, by name. This is quick even for large tables."""
        return {name: bool(rows) for name, rows in self._rows(await self.sql(_SAMPLE)).items()}

    async def other_objects(self) -> Mapping[str, object]:
        """Return every object that isn't a table, with whether it holds data."""
        return self._rows(await self.sql(_OTHERS))

    async def identity(self) -> str:
        """Return a value that is the same for two URLs that lead to one database."""
        return (await self.sql(_IDENTITY)).stdout

    async def dump(self, into: Path) -> Rows:
        done = self._context.folder() / "done"
        into.touch(0o600)
        paths = {"INTO": str(into), "DONE": str(done), "PG_DUMP": self.program("pg_dump")}
        result = await self.sql(_DUMP, FROM=self._url, **paths)
        if not done.exists():
            raise self._failure(result)
        return self._rows(result)

    async def restore(self, dump: Path) -> None:
        """Restore a dump into this database, which must be empty."""
        await self._run(
            "pg_restore", f"--dbname={self._url}", "--exit-on-error", *_RESTORE_FLAGS, str(dump)
        )

    async def replace_tables(self, dump: Path, tables: Iterable[str], empty: Iterable[str]) -> None:
        """Replace the tables that have the same names as the dump's, in one transaction.

        It fails if one that should be `empty` isn't. Names are as the server quoted them.
        """
        folder = self._context.folder()
        script, chosen = folder / "restore.sql", folder / "contents"
        # A schema or extension that is here already may hold other things, so it isn't made anew.
        existing = [
            json.loads(line) for line in (await self.sql(_CONTAINERS)).stdout.split("\n") if line
        ]
        skipped = [
            marker
            for kind, name in existing
            for marker in (f" {kind} - {name} ", f" COMMENT - {kind} {name} ")
        ]
        contents = (await self._run("pg_restore", "--list", str(dump))).stdout.split("\n")
        wanted = (line for line in contents if not any(marker in f"{line} " for marker in skipped))
        chosen.write_text("\n".join(wanted), encoding="utf-8")
        await self._run(
            "pg_restore",
            f"--file={script}",
            f"--use-list={chosen}",
            "--clean",
            "--if-exists",
            *_RESTORE_FLAGS,
            str(dump),
        )
        literals = ", ".join("'" + table.replace("'", "''") + "'" for table in tables)
        guards = "".join(_MUST_BE_EMPTY.format(table=table) for table in empty)
        first = "SET lock_timeout = '1min';" + guards + _DETACH.format(tables=literals)
        await self.sql(first, f"--file={script}", "--single-transaction")
