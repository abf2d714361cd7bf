"""What a database holds, as hashes, and how two databases differ."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from driftgate_adapters.backends.service.psql import Psql, literal, script
from driftgate_adapters.stored_keys import pin_keys
from driftgate_core.text import count, some

Rows = Mapping[str, int]
_MAX_LISTED = 500


@dataclass(frozen=True)
class Contents:
    """It is stored with each dump. A change to what `sql` hashes would fail their proofs."""

    # By table: the number of rows, and their hash.
    tables: Mapping[str, tuple[int, str]]
    materialized_views: Mapping[str, tuple[int, str]]
    # By OID: the size, and the hash.
    large_objects: Mapping[str, tuple[int, str]]
    # By object: the hash of its attributes, and the SQL that has its expressions.
    schema: Mapping[str, tuple[str, str]]
    # The lowest and highest that each one's next value may be. None if it may be any.
    sequences: Mapping[str, tuple[int, int] | None]

    @property
    def rows(self) -> Rows:
        return {name: rows for name, (rows, _) in self.tables.items()}

    @property
    def objects(self) -> Mapping[str, object]:
        large = {f"large object {oid}": value for oid, value in self.large_objects.items()}
        return {**self.schema, **large}


pin_keys(Contents, "tables materialized_views large_objects schema sequences")


@dataclass(frozen=True)
class Comparison:
    differences: list[str]
    # Sentences on what was compared.
    summary: str


def listing(rows: Rows) -> str:
    return "\n".join(f"{table}: {number:,}" for table, number in list(rows.items())[:_MAX_LISTED])


def describe_rows(rows: Rows) -> str:
    return f"{count(sum(rows.values()), 'row')} in {count(len(rows), 'table')}"


async def _read_schema(psql: Psql) -> dict[str, tuple[str, str]]:
    return {name: (hashed, sql) for name, hashed, sql in sorted(await psql.run(script("schema")))}


async def read_outline(psql: Psql) -> Contents:
    """Read the schema and the sequences, which is quick."""
    sequences = {name: (value, value) for name, value, _ in await psql.run(script("sequences"))}
    return Contents({}, {}, {}, await _read_schema(psql), sequences)


async def read_data(psql: Psql, outline: Contents) -> Contents:
    """Complete an outline, in the transaction that read it.

    Sequences are outside any snapshot. What pg_dump read since the outline lies between the value
    then and the value now, so it is never behind a row of the snapshot.
    """
    sequences: dict[str, tuple[int, int] | None] = {}
    for name, now, cycles in await psql.run(script("sequences")):
        ends = (now, *(outline.sequences.get(name) or ()))
        sequences[name] = None if cycles and len(set(ends)) > 1 else (min(ends), max(ends))
    data: dict[str, dict[str, tuple[int, str]]] = defaultdict(dict)
    for kind, name, rows, hashed in sorted(await psql.run(script("data"))):
        data[kind][name] = (rows, hashed)
    return Contents(
        data["table"],
        data["materialized view"],
        data["large object"],
        outline.schema,
        sequences,
    )


async def read(psql: Psql, only: Contents | None = None) -> Contents:
    """Read everything, or just the data that `only` has. The rest may not be ours to read."""
    if only:
        names = [*only.tables, *only.materialized_views, *only.sequences, *only.large_objects]
        await psql.run(f"SET LOCAL driftgate.names = {literal(json.dumps(dict.fromkeys(names)))};")
    return await read_data(psql, await read_outline(psql))


def count_differences(expected: Rows, found: Rows) -> Iterator[str]:
    for table, rows in expected.items():
        if found.get(table) != rows:
            seen = f"{found[table]:,} found" if table in found else "missing"
            yield f"{table}: {rows:,} expected, {seen}"


def differences(expected: Contents, found: Contents) -> list[str]:
    """Return what `found` lacks or has otherwise. What it has besides doesn't count."""
    problems = list(count_differences(expected.rows, found.rows))
    for table, (rows, hashed) in expected.tables.items():
        found_rows, found_hash = found.tables.get(table, (None, None))
        if found_rows == rows and found_hash != hashed:
            problems.append(f"{table}: the same number of rows, with other values")
    present = found.objects
    for name, value in expected.objects.items():
        if present.get(name) != value:
            problems.append(f"{name} {'differs' if name in present else 'is missing'}")
    for name, allowed in expected.sequences.items():
        if allowed and (seen := found.sequences.get(name)):
            low, high = allowed
            if not low <= seen[0] <= seen[1] <= high:
                wanted = str(low) if low == high else f"{low} to {high}"
                problems.append(f"sequence {name}: next value {wanted} expected, {seen[1]} found")
    return problems


def extras(expected: Contents, found: Contents) -> list[str]:
    return [f"{name} is extra" for name in sorted(found.objects.keys() - expected.objects.keys())]


async def _equivalent(psql: Psql, expected: Contents, found: Contents) -> set[str]:
    """Return the objects whose definitions differ only in how they are printed.

    The server decides: it parses the expected definition, as the restore did, and prints it.
    """
    pairs = {
        name: (sql, found.schema[name][1])
        for name, (hashed, sql) in expected.schema.items()
        if name in found.schema and found.schema[name][0] == hashed and found.schema[name][1] != sql
    }
    if not pairs:
        return set()
    statements = {name: sql for name, (sql, _) in pairs.items() if sql.startswith("CREATE ")}
    await psql.run(f"SAVEPOINT reparse;\n{script('no_event_triggers')}{script('reparse')}")
    same = await psql.run(
        "\n".join(
            f"SELECT to_json({literal(name)}::text) "
            f"WHERE pg_temp.reparsed({literal(ours)}) = pg_temp.reparsed({literal(theirs)});"
            for name, (ours, theirs) in pairs.items()
            if name not in statements
        )
    )
    if statements:
        # A function or a rule can't be tried out as a view, so it is replaced until the rollback.
        runs = "".join(f"SELECT {literal(sql)} \\gexec\n" for sql in statements.values())
        await psql.run(f"SET LOCAL check_function_bodies = off;\n{runs}")
        again = await _read_schema(psql)
        same += [name for name in statements if again.get(name) == found.schema[name]]
    await psql.run("ROLLBACK TO reparse;")
    return set(same)


async def compare(psql: Psql, expected: Contents, *, whole: bool = True) -> Comparison:
    """Compare a database that was just restored, inside a transaction.

    Unless `whole`, it may hold more than is expected.
    """
    found = await read(psql, None if whole else expected)
    same = {name: expected.schema[name] for name in await _equivalent(psql, expected, found)}
    problems = differences(expected, replace(found, schema={**found.schema, **same}))
    if whole:
        problems += extras(expected, found)
    large = len(expected.large_objects)
    parts = ["every value", *([count(large, "large object")] if large else []), "the schema"]
    summary = f"Compared: {', '.join(parts)} and {count(len(expected.sequences), 'sequence')}."
    if refreshed := [
        name
        for name, held in expected.materialized_views.items()
        if found.materialized_views.get(name) != held
    ]:
        summary += (
            " A dump has no rows of materialized views. Computed anew, these differ from what "
            f"they held: {some(refreshed)}."
        )
    return Comparison(problems, summary)


async def compare_counts(psql: Psql, expected: Rows) -> Comparison:
    return Comparison(
        list(count_differences(expected, (await read(psql)).rows)),
        "Only row counts were compared, since the backup's record has no more.",
    )
