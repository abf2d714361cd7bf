"""Replacing all that a database holds with a dump, in one transaction."""

from dataclasses import dataclass
from pathlib import Path

from driftgate_adapters.backends.service.archive import Archive
from driftgate_adapters.backends.service.postgres import LOCK_WAIT, SAMPLE, TABLES
from driftgate_adapters.backends.service.psql import BEGIN, Psql, literal, lock_timeout, script
from driftgate_core.errors import BackendError

# Event triggers go first, so that they don't fire. Identity sequences go with their tables.
_OBJECTS = f"""
SELECT json_build_array(type, identity, (pg_identify_object(classid, objid, 0)).name)
FROM ({script("objects")}) AS objects
ORDER BY type <> 'event trigger', type = 'schema', type = 'extension', type <> 'table',
    type, identity;
"""
_OTHER_DATA = f"""
SELECT to_json('large objects'::text) FROM pg_largeobject_metadata LIMIT 1;
SELECT to_json('sequence ' || identity) FROM ({script("objects")}) AS objects
WHERE CASE WHEN type = 'sequence' THEN pg_sequence_last_value(objid) IS NOT NULL END;
"""
_EXTENSIONS_ROWS = """
SELECT format(%s, relation::regclass, condition)
FROM pg_extension, unnest(extconfig, extcondition) AS dumped (relation, condition), pg_class c
WHERE c.oid = relation AND relkind = 'r' %s \\gexec
"""
_EXTENSIONS_DATA = _EXTENSIONS_ROWS % (
    "'SELECT to_json(%1$L::text) WHERE EXISTS (SELECT FROM ONLY %1$s %2$s)'",
    "",
)
# No lock keeps large objects out. One that is newer than the safety backup stays, and fails the
# comparison.
_REMOVE_LARGE_OBJECTS = """
SELECT count(lo_unlink(identity::oid)) FROM earlier_privileges WHERE kind = 'LARGE OBJECT';
"""
_MAY_DELETE = "AND has_table_privilege(relation, 'DELETE')"
_EXTENSIONS_TABLES = _EXTENSIONS_ROWS % ("'SELECT to_json(%L::text)'", _MAY_DELETE)
# The dump's setval() would outlast a rollback, unless the sequence is restarted first.
_RESTART_EXTENSIONS_SEQUENCES = """
SELECT format('ALTER SEQUENCE %s RESTART', c.oid::regclass)
FROM pg_extension JOIN pg_class c ON c.oid = ANY (extconfig)
WHERE relkind = 'S' AND pg_has_role(relowner, 'USAGE') \\gexec
"""
_REMOVE_OTHER_DATA = (
    _REMOVE_LARGE_OBJECTS
    + _EXTENSIONS_ROWS % ("'DELETE FROM ONLY %s %s'", _MAY_DELETE)
    + _RESTART_EXTENSIONS_SEQUENCES
)
_PARTITIONED = "SELECT to_json(partrelid::regclass::text) FROM pg_partitioned_table;"
_DROP_AS = {"statistics object": "statistics", "foreign-data wrapper": "foreign data wrapper"}
_CONTAINERS = ("schema", "extension")


@dataclass(frozen=True)
class Present:
    """What a database has before it is replaced."""

    # Each one's type, qualified name and own name, in the order to drop them in.
    objects: list[list[str]]
    # What holds data: tables with rows, used sequences and large objects.
    data: list[str]
    partitioned: list[str]

    @classmethod
    async def read(cls, psql: Psql) -> "Present":
        tables = [name for name, has_rows in await psql.run(SAMPLE) if has_rows]
        others = await psql.run(_EXTENSIONS_DATA + _OTHER_DATA)
        return cls(await psql.run(_OBJECTS), [*tables, *others], await psql.run(_PARTITIONED))


class Replacement:
    def __init__(self, psql: Psql, archive: Archive, sql: Path, privileges: list[str]) -> None:
        self._psql, self._archive, self._sql, self._privileges = psql, archive, sql, privileges

    async def _run_locking(self, statements: list[str]) -> None:
        wait = f"interval '{LOCK_WAIT.total_seconds()} s'"
        await self._psql.run(
            f"SELECT clock_timestamp() + {wait} AS deadline \\gset\n"
            + "".join(
                f"SELECT pg_temp.run_locking({literal(each)}, :'deadline');\n"
                for each in statements
            )
        )

    async def stop_writes(self) -> Present:
        """Begin the transaction. Others can still read and dump the tables, but not write."""
        await self._psql.run(script("no_event_triggers"))
        await self._psql.run(lock_timeout(LOCK_WAIT) + script("replace") + BEGIN)
        tables = await self._psql.run(f"SELECT to_json(identity) FROM ({TABLES}) AS tables;")
        tables += await self._psql.run(_EXTENSIONS_TABLES)
        await self._run_locking([f"LOCK TABLE {table} IN EXCLUSIVE MODE" for table in tables])
        await self._psql.run("CREATE TEMPORARY TABLE earlier_privileges AS TABLE privileges;")
        return await Present.read(self._psql)

    async def replace(self, present: Present) -> None:
        # With no table left, what remains is no guide to what the service needs.
        self._keeps_privileges = any(kind == "table" for kind, _, _ in present.objects)
        if await self._psql.run(_OBJECTS) != present.objects:
            raise BackendError("The schema changed during the safety backup. Try again.")
        await self._run_locking(
            [
                f"DROP {_DROP_AS.get(kind, kind)} IF EXISTS {identity}"
                + ("" if kind == "schema" else " CASCADE")
                for kind, identity, name in present.objects
                if not _is_kept(self._archive, kind, name)
            ]
        )
        public = "CREATE SCHEMA public;" if self._archive.needs_public_schema else ""
        await self._psql.run(public + _REMOVE_OTHER_DATA)
        await self._psql.run_file(self._sql)
        # The dump may have brought the first one.
        await self._psql.run(script("no_event_triggers"))

    async def set_privileges(self) -> list[str]:
        """Set owners and grants: as they were before, or else as in the dump.

        Returns why any of the dump's couldn't be set. Its roles may have gone, for example.
        """
        reasons = await self._psql.run(
            "".join(
                f"SELECT to_json(pg_temp.try({literal(statement)}));\n"
                for statement in self._privileges
                if not (self._keeps_privileges and statement.startswith("ALTER DEFAULT "))
            )
        )
        if self._keeps_privileges:
            await self._psql.run("SELECT pg_temp.put_privileges_back();")
        return list(dict.fromkeys(reasons))


def _is_kept(archive: Archive, kind: str, name: str) -> bool:
    """Whether this is a schema or extension that the dump has too, which stays in place."""
    # The server quotes the name, and pg_restore's list doesn't.
    plain = name[1:-1].replace('""', '"') if name and name.startswith('"') else name
    return kind in _CONTAINERS and archive.has(kind, plain)
