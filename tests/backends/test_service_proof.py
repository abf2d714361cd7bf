"""What the proof of a backup compares, on a real PostgreSQL."""

import asyncio
import hashlib
import json
import subprocess
from unittest.mock import Mock

import pytest

from driftgate_core.errors import BackendError
from driftgate_core.model.catalog import Order
from tests.support.databases import EVERYTHING, backup_evidence, ran, rewrite, serve
from tests.support.site import carried_out

__all__ = ["serve"]
pytestmark = [pytest.mark.slow, pytest.mark.timeout(300)]

ODD_SETTINGS = (
    "TimeZone = 'Asia/Kathmandu'",
    "DateStyle = 'SQL, DMY'",
    "IntervalStyle = sql_standard",
    "extra_float_digits = -5",
    "bytea_output = escape",
    "quote_all_identifiers = on",
    'search_path = "Odd one", public',
)
# None of these changes a row count.
FAULTS = {
    "UPDATE users SET age = 31 WHERE age = 30": "public.users: the same number of rows",
    "UPDATE child SET b = 9": "public.child: the same number of rows",
    "UPDATE log SET owner = 1 WHERE n = 11": "public.log_b: the same number of rows",
    "SELECT lo_put(7000, 1100000, 'z')": "large object 7000 differs",
    "DROP INDEX fresh": "index public.fresh is missing",
    "ALTER TABLE remarks DROP CONSTRAINT remarks_n_fkey": "on public.remarks is missing",
    "SELECT setval('users_id_seq', 1)": "public.users_id_seq: next value 3 expected, 2 found",
    "ALTER TABLE users DROP CONSTRAINT known, ADD CONSTRAINT known CHECK (state IN ('new', 'x'))": (
        "known on public.users differs"
    ),
    "CREATE OR REPLACE FUNCTION is_known(s varchar, n int = 1) RETURNS bool RETURN s IN ('a')": (
        "integer) differs"
    ),
    "ALTER TABLE users ALTER state DROP NOT NULL": "public.users.state differs",
    "ALTER TABLE users DISABLE TRIGGER touched": "trigger touched on public.users differs",
    "ALTER TYPE mood ADD VALUE 'glad'": "type public.mood differs",
    "REFRESH MATERIALIZED VIEW later": "materialized view public.later differs",
    "CREATE VIEW more AS SELECT": "view public.more is extra",
}


async def test_every_kind_of_object_is_proven_and_copied_whatever_the_settings(serve, postgres):
    old, new = postgres.create(EVERYTHING), postgres.create()
    postgres.sql(old, *(f"ALTER DATABASE {old} SET {each}" for each in ODD_SETTINGS))
    world = await serve(old)
    await ran(world, "backup")
    note = (await ran(world, "verify-backup")).note
    assert note.endswith("every value, 2 large objects, the schema and 3 sequences.")

    postgres.sql(old, "UPDATE users SET age = 1")
    await ran(world, "backup")
    assert "differ from what they held: public.ages." in (await ran(world, "verify-backup")).note

    world = await serve(new, "", old)
    assert "every value" in (await carried_out(world, "migrate-database network")).note


async def test_a_dump_with_the_same_row_counts_but_other_contents_fails(serve, postgres, tmp_path):
    name = postgres.create(EVERYTHING)
    world = await serve(name)
    await ran(world, "backup")
    await ran(world, "verify-backup")
    (dump,) = (tmp_path / "dumps").glob("*.dump")
    record, faults = dump.with_suffix(".json"), list(FAULTS)
    # A result names five differences at most.
    for batch in (faults[start : start + 5] for start in range(0, len(faults), 5)):
        other = postgres.create(EVERYTHING, *batch)
        argv = [postgres.programs / "pg_dump", "-Fc", "-f", dump, postgres.url(other)]
        await asyncio.to_thread(subprocess.run, argv, check=True)
        data = dump.read_bytes()
        rewrite(record, sha256=hashlib.sha256(data).hexdigest(), size=len(data))
        error = (await ran(world, "verify-backup", "unverified")).receipt.error
        assert [FAULTS[fault] for fault in batch if FAULTS[fault] not in error] == [], error
    assert json.loads(record.read_text())["proved_at"] is None
    assert "Its restore differs" in await backup_evidence(world)

    postgres.sql(name, "INSERT INTO parent VALUES (7)")
    asked = await world.run(f"run restore network backup={dump.stem}")
    assert "its last proof failed" in asked.plan.caution
    ended = await world.break_glass(asked.id)
    assert ended.state == "failed" and "Nothing was changed. Its restore" in ended.receipt.error
    assert postgres.sql(name, "SELECT a FROM ONLY parent", "SELECT to_regclass('more')") == "7"


async def test_a_proof_holds_while_rows_and_sequences_keep_changing(serve, postgres, tmp_path):
    name = postgres.create(
        "CREATE TABLE log (id serial, n float8)",
        "INSERT INTO log SELECT FROM generate_series(1, 9)",
        "CREATE SEQUENCE wheel MAXVALUE 1000000 CYCLE",
    )
    world = await serve(name)
    writes = [
        "INSERT INTO log (n) VALUES (nextval('wheel')); UPDATE log SET n = random() WHERE id < 9"
    ]
    backup = asyncio.create_task(ran(world, "backup"))
    while not backup.done():
        await asyncio.to_thread(postgres.sql, name, *writes * 100)
    await backup
    assert "every value" in (await ran(world, "verify-backup")).note
    (record,) = (tmp_path / "dumps").glob("*.json")
    contents = json.loads(record.read_text())["contents"]
    assert contents["sequences"]["public.log_id_seq"][0] > contents["tables"]["public.log"][0] > 9


async def test_a_value_changed_in_the_source_leaves_a_migration_unverified(serve, postgres):
    old = postgres.create("CREATE TABLE t AS SELECT 1 AS n", "CREATE SEQUENCE s")
    world = await serve(postgres.create(), "", old)
    async with world.session() as session:
        prepared = await session.prepare(Order("migrate-database"))
        await prepared.apply(Mock())
        postgres.sql(old, "UPDATE t SET n = nextval('s') + 1")
        with pytest.raises(BackendError, match=r"other values, sequence public\.s: next value 1"):
            await prepared.verify()
