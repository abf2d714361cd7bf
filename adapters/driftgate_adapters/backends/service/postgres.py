"""One PostgreSQL database, through psql, pg_dump and pg_restore."""

import re
from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager
from datetime import timedelta
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from driftgate_adapters.backends.service import contents
from driftgate_adapters.backends.service.contents import Contents
from driftgate_adapters.backends.service.operation import OperationContext
from driftgate_adapters.backends.service.psql import Psql, lock_timeout, open_psql, script
from driftgate_adapters.backends.service.settings import DatabaseSettings
from driftgate_adapters.process import runner
from driftgate_adapters.process.paths import locate
from driftgate_core.errors import BackendError
from driftgate_core.text import clip

TABLES = f"SELECT identity FROM ({script('objects')}) AS objects WHERE type = 'table' ORDER BY 1"
# Prints whether each table has a row.
SAMPLE = f"""
SELECT format('SELECT json_build_array(%1$L, EXISTS (SELECT FROM %1$s))', identity)
FROM ({TABLES}) AS tables \\gexec
"""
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
# The locks come before the snapshot, since TRUNCATE and ALTER TABLE don't respect one.
_SNAPSHOT = f"""
SELECT coalesce('LOCK TABLE ' || string_agg(identity, ', ') || ' IN ACCESS SHARE MODE', '') AS locks
FROM ({TABLES}) AS tables \\gset
BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;
:locks;
SELECT to_json(pg_export_snapshot());
"""
_DUMP_ATTEMPTS = 3
# How long a change to a database waits for other sessions.
LOCK_WAIT = timedelta(seconds=30)
# A copy mustn't start to replicate, and the original's tablespaces needn't exist here.
RESTORE_FLAGS = ("--no-subscriptions", "--no-tablespaces")
WITHOUT_PRIVILEGES = ("--no-owner", "--no-acl")
_IDENTITY = """
SELECT json_build_array(extract(epoch FROM pg_postmaster_start_time()), current_database());
"""
_OID = "SELECT oid FROM pg_database WHERE datname = current_database();"
# What follows these lines quotes rows.
_ERROR_LINE = re.compile(
    r"^(?:psql|pg_dump|pg_restore):(?:\S+:\d+:)? (?!hint|while|from)(.*)", re.M
)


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

    async def run(
        self, name: str, *args: str, on_line: Callable[[str], None] | None = None
    ) -> runner.Finished:
        result = await runner.run(
            [self.program(name), "--no-password", *args],
            cwd=self._context.provisions.folder,
            env=self._env,
            timeout=self._context.settings.timeout,
            on_line=on_line,
            # They have no state to save.
            grace=timedelta(seconds=10),
        )
        if result.code:
            raise self._failure(result)
        return result

    def session(self) -> AbstractAsyncContextManager[Psql]:
        flags = ("-XqAt", "--set=ON_ERROR_STOP=1", f"--dbname={self._url}")
        return open_psql(
            self._context.folder(),
            lambda file, on_line: self.run("psql", *flags, f"--file={file}", on_line=on_line),
        )

    async def sql(self, statements: str) -> list[Any]:
        async with self.session() as psql:
            return await psql.run(statements)

    async def tables(self) -> dict[str, bool]:
        """Return whether each table has any rows, by name. This is quick even for large tables."""
        return dict(sorted(await self.sql(SAMPLE)))

    async def other_objects(self) -> Mapping[str, bool]:
        """Return every object that isn't a table, with whether it holds data."""
        return dict(sorted(await self.sql(_OTHERS)))

    async def identity(self) -> object:
        """Return a value that is the same for two URLs that lead to one database."""
        return await self.sql(_IDENTITY)

    async def oid(self) -> object:
        """Return a value that changes when another database takes this one's name."""
        return await self.sql(_OID)

    async def contents(self) -> Contents:
        async with self.session() as psql:
            await psql.run(_SNAPSHOT)
            return await contents.read(psql)

    async def dump(self, into: Path, lock_wait: timedelta = timedelta()) -> Contents:
        """Dump the database, and return what it held in the dump's own snapshot.

        By default, it waits for locks as long as the target's timeout allows.
        """
        into.touch(0o600)
        for _ in range(_DUMP_ATTEMPTS - 1):
            try:
                return await self._dump(into, lock_wait)
            except BackendError as error:
                if "LOCK TABLE" not in str(error):
                    raise
        return await self._dump(into, lock_wait)

    async def _dump(self, into: Path, lock_wait: timedelta) -> Contents:
        async with self.session() as psql:
            (snapshot,) = await psql.run(lock_timeout(lock_wait) + _SNAPSHOT)
            outline = await contents.read_outline(psql)
            await self.run(
                "pg_dump",
                "--format=custom",
                f"--snapshot={snapshot}",
                # Else it would wait for ever behind an ALTER TABLE that waits for psql's locks.
                "--lock-wait-timeout=5s",
                f"--file={into}",
                f"--dbname={self._url}",
            )
            return await contents.read_data(psql, outline)

    async def restore(self, dump: Path) -> None:
        """Restore a dump into this database, which must be empty."""
        flags = ("--exit-on-error", *RESTORE_FLAGS, *WITHOUT_PRIVILEGES)
        await self.run("pg_restore", f"--dbname={self._url}", *flags, str(dump))
