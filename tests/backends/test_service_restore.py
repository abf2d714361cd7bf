"""`restore`, on a real PostgreSQL."""

import asyncio
import json
import subprocess
from contextlib import contextmanager
from datetime import timedelta
from unittest.mock import Mock

import pytest

from driftgate_adapters.backends.service import replacement
from driftgate_core.errors import BackendError
from driftgate_core.model.catalog import Order
from tests.support.databases import EVERYTHING, SHOP, ran, rewrite, serve
from tests.support.postgres import PASSWORD
from tests.support.site import approved, propose
from tests.support.world import ANA, OLGA

__all__ = ["serve"]
pytestmark = [pytest.mark.slow, pytest.mark.timeout(300)]


async def proven(world):
    name = (await ran(world, "backup")).note.split()[3].removesuffix(".dump")
    await ran(world, "verify-backup")
    return name


async def restored(world, words="restore network", state="verified"):
    ended = await world.break_glass((await propose(world, words)).id)
    assert ended.state == state, (ended.note, ended.receipt.error)
    return ended


@contextmanager
def open_transaction(postgres, name, statement):
    argv = [postgres.programs / "psql", "-XqAt", postgres.url(name)]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as psql:
        psql.stdin.write(f"BEGIN; {statement}; SELECT pg_backend_pid();\n")
        psql.stdin.flush()
        yield psql, psql.stdout.readline().strip()


async def test_damage_is_restored_by_break_glass_and_the_restore_can_be_reverted(serve, postgres):
    name = postgres.create(EVERYTHING)
    world = await serve(name)
    backup = await proven(world)
    postgres.sql(
        name,
        "UPDATE users SET age = 99; DROP TABLE log CASCADE; SELECT lo_unlink(7000), lo_create(8)",
        "CREATE SCHEMA since; CREATE TABLE since.t AS SELECT 5; CREATE EXTENSION hstore",
        "CREATE VIEW newer AS TABLE users; SELECT setval('users_id_seq', 50)",
    )
    await ran(world, "backup")
    asked = await propose(world, "restore network")
    assert f"{backup} into" in asked.plan.reach and " old, proven, " in asked.plan.reach
    assert (
        " UTC is lost" in asked.plan.caution and "DROP table since.t" in asked.plan.script.preface
    )
    assert asked.plan.script.preface[-1].endswith(" old, not proven")
    assert await world.refused(ANA, f"approve {asked.id}") == "break_glass_required"

    ended = await world.break_glass(asked.id)
    assert ended.state == "verified", ended.receipt.error
    assert "every value" in ended.note and "-safety (the safety backup)." in ended.note
    state = (
        "SELECT max(age), nextval('users_id_seq'), to_regnamespace('since'), to_regclass('newer'),"
        " to_regtype('hstore'), to_regclass('log'), (SELECT min(oid) FROM pg_largeobject_metadata)"
        " FROM users"
    )
    assert postgres.sql(name, state) == "30|3||||log|7000"

    await restored(world, f"revert {ended.id}")
    assert postgres.sql(name, state) == "99|51|since|newer|hstore||8"
    assert b"SECRET" not in world.stored_bytes() and "SECRET" not in world.chat.said()


async def test_owners_and_grants_stay_and_a_dropped_table_gets_the_backups(serve, postgres):
    name = postgres.create(*SHOP, "CREATE TABLE notes (id serial, secret text)")
    web, left = f"web_{name}", f"left_{name}"
    postgres.sql(
        name,
        f"CREATE ROLE {web} LOGIN PASSWORD '{PASSWORD}'; CREATE ROLE {left}",
        f"CREATE TABLE lost (n serial); GRANT SELECT ON lost TO {web}, {left}",
        f"ALTER TABLE lost OWNER TO app; GRANT DELETE ON users TO {web}",
        user="admin",
    )
    world = await serve(name, user="admin")
    await proven(world)
    postgres.sql(
        name,
        f"DROP TABLE lost; DROP ROLE {left}; REVOKE DELETE ON users FROM {web}",
        f"GRANT SELECT (id) ON users TO {web}; ALTER TABLE notes OWNER TO {web}",
        user="admin",
    )
    assert f'role "{left}" does not exist' in (await restored(world)).note
    uses = ("TABLE lost", "INSERT INTO notes DEFAULT VALUES", "SELECT count(id) FROM users")
    assert postgres.sql(name, *uses, user=web) == "30"
    assert postgres.sql(name, "SELECT has_table_privilege('users', 'DELETE')", user=web) == "f"
    assert postgres.sql(name, "INSERT INTO lost DEFAULT VALUES RETURNING n") == "1"


async def test_an_empty_database_takes_an_approval_and_data_that_arrives_is_spared(serve, postgres):
    name = postgres.create(*SHOP)
    world = await serve(name)
    await proven(world)
    postgres.sql(name, "TRUNCATE users CASCADE")
    asked = await propose(world, "restore network")
    assert asked.tier == "approval"
    async with world.session() as session:
        prepared = await session.prepare(Order("restore"))
        postgres.sql(name, "INSERT INTO users VALUES (99)")
        with pytest.raises(BackendError, match=r"Nothing was changed\. Data arrived"):
            await prepared.apply(Mock())
    instead = await world.proposal((await approved(world, asked, "superseded")).replaced_by)
    assert instead.tier == "break_glass" and postgres.sql(name, "TABLE users") == "99"

    postgres.sql(name, "DROP SCHEMA public, old CASCADE")
    asked = await propose(world, "restore network")
    postgres.sql("postgres", f"DROP DATABASE {name}", f"CREATE DATABASE {name}")
    instead = await world.proposal((await approved(world, asked, "superseded")).replaced_by)
    postgres.sql(name, "DROP SCHEMA public")
    ended = await approved(world, instead)
    assert postgres.sql(name, "SELECT count(*) FROM users") == "30"
    await restored(world, f"revert {ended.id}")
    assert postgres.sql(name, "SELECT to_regclass('users'), to_regnamespace('old')") == "|"


async def test_an_open_transaction_is_named_and_one_that_would_deadlock_is_cancelled(
    serve, postgres, monkeypatch
):
    name = postgres.create(*SHOP)
    world = await serve(name)
    await proven(world)
    postgres.sql(name, "INSERT INTO users VALUES (99)")
    with open_transaction(postgres, name, "SELECT FROM users LIMIT 0") as (psql, pid):
        with monkeypatch.context() as patch:
            patch.setattr(replacement, "LOCK_WAIT", timedelta(seconds=1))
            error = (await restored(world, state="failed")).receipt.error
        assert "Nothing was changed" in error and f"pid {pid} (app, psql, idle in" in error
        assert postgres.sql(name, "SELECT count(*) FROM users") == "31"

        restore = asyncio.create_task(restored(world))
        locked = "SELECT 1 FROM pg_locks WHERE relation = 'users'::regclass AND mode ~ '^Excl'"
        while not (restore.done() or await asyncio.to_thread(postgres.sql, name, locked)):
            pass
        psql.stdin.write("INSERT INTO users VALUES (100); COMMIT;\n")
        psql.stdin.flush()
        await restore
    assert postgres.sql(name, "SELECT count(*) FROM users") == "30"


async def test_no_write_is_lost_between_the_safety_backup_and_the_restore(
    serve, postgres, tmp_path
):
    name = postgres.create("CREATE TABLE log AS SELECT 0 AS n")
    world = await serve(name)
    await proven(world)
    restore, written = asyncio.create_task(restored(world)), 0
    while not restore.done():
        await asyncio.to_thread(postgres.sql, name, *["INSERT INTO log VALUES (1)"] * 20)
        written += 20
    await restore
    (record,) = (tmp_path / "dumps").glob("*-safety.json")
    saved = json.loads(record.read_text())["rows"]["public.log"] - 1
    assert saved + int(postgres.sql(name, "SELECT sum(n) FROM log")) == written


async def test_a_backup_with_only_row_counts_is_listed_verified_and_restored(
    serve, postgres, tmp_path
):
    name = postgres.create(*SHOP)
    world = await serve(name)
    await ran(world, "backup")
    (record,) = (tmp_path / "dumps").glob("*.json")
    fields = json.loads(record.read_text())
    released = ("name", "made_at", "sha256", "size", "rows", "proved_at")
    record.write_text(json.dumps({key: fields[key] for key in released}))
    refusal = str((await world.say(OLGA, "run restore network")).refusal)
    assert "No regular backup is proven" in refusal and record.stem in refusal

    assert "Only row counts were compared" in (await ran(world, "verify-backup")).note
    listed = await world.ok(OLGA, "run restore network backup=list")
    assert listed.data == {"choices": [record.stem]}
    assert "proven by row counts only" in str(listed.message)
    postgres.sql(name, "INSERT INTO users VALUES (99)", "CREATE TABLE since ()")
    ended = await restored(world, f"restore network backup={fields['sha256'][:6].upper()}")
    assert "DROP table public.since" in ended.plan.script.preface
    assert "Only row counts were compared" in ended.note
    assert postgres.sql(name, "SELECT count(*), to_regclass('since') FROM users") == "30|"

    dump = record.with_suffix(".dump")
    dump.write_bytes(dump.read_bytes()[::-1])
    assert "checksum" in (await restored(world, state="failed")).receipt.error


async def test_event_triggers_are_restored_and_do_not_fire_for_the_proof_or_restore(
    serve, postgres
):
    name = postgres.create()
    postgres.sql(
        name,
        "CREATE TABLE sizes (s varchar CHECK (s IN ('s', 'm'))); INSERT INTO sizes VALUES ('s')",
        "CREATE TABLE ddl_log (id serial, tag text)",
        "CREATE FUNCTION log_ddl() RETURNS event_trigger LANGUAGE plpgsql"
        " AS 'BEGIN INSERT INTO ddl_log (tag) VALUES (tg_tag); END'",
        "CREATE EVENT TRIGGER log_ddl ON ddl_command_end EXECUTE FUNCTION log_ddl()",
        user="admin",
    )
    world = await serve(name, user="admin")
    await proven(world)
    postgres.sql(name, "DROP TABLE sizes", user="admin")
    await restored(world)
    postgres.sql(name, "CREATE TABLE since ()", user="admin")
    assert postgres.sql(name, "TABLE ddl_log", user="admin") == "1|CREATE TABLE"


async def test_an_extensions_own_rows_are_restored_and_locked_meanwhile(
    serve, postgres, tmp_path, monkeypatch
):
    (tmp_path / "extension").mkdir()
    (tmp_path / "extension/units.control").write_text("default_version = '1'\nsuperuser = false")
    (tmp_path / "extension/units--1.sql").write_text(
        "CREATE TABLE units (id serial PRIMARY KEY); INSERT INTO units VALUES (1);"
        "SELECT pg_extension_config_dump('units_id_seq', '');"
        "SELECT pg_extension_config_dump('units', 'WHERE id > 99');"
    )
    name = postgres.create(*SHOP)
    path = f"extension_control_path = '$system:{tmp_path}'"
    postgres.sql(name, f"ALTER DATABASE {name} SET {path}", user="admin")
    postgres.sql(name, "CREATE EXTENSION units; INSERT INTO units VALUES (100)")
    world = await serve(name)
    backup = (await ran(world, "backup")).note.split()[3]
    postgres.sql(
        name, "UPDATE units SET id = 200 WHERE id = 100; SELECT setval('units_id_seq', 200)"
    )
    words = f"restore network backup={backup}"

    with monkeypatch.context() as patch:
        patch.setattr(replacement, "LOCK_WAIT", timedelta(seconds=1))
        with open_transaction(postgres, name, "INSERT INTO units VALUES (300)") as (_, pid):
            failed = await restored(world, words, state="failed")
    assert f"pid {pid} " in failed.receipt.error

    state = "SELECT array_agg(id ORDER BY id), nextval('units_id_seq') FROM units"
    record = (tmp_path / "dumps" / backup).with_suffix(".json")
    rows = json.loads(record.read_text())["rows"]
    rewrite(record, rows=rows | {"public.units": 5})
    assert "Nothing was changed" in (await restored(world, words, state="failed")).receipt.error
    assert postgres.sql(name, state) == "{1,200}|201"

    rewrite(record, rows=rows)
    await restored(world, words)
    assert postgres.sql(name, state) == "{1,100}|1"
