"""Backups, their verification and migrations, on a real PostgreSQL."""

import asyncio
import hashlib
import json
from datetime import UTC, datetime, timedelta
from unittest.mock import Mock

import pytest

from driftgate_core.errors import BackendError
from driftgate_core.model.catalog import Order
from driftgate_core.workflows.approval import timetable
from tests.support.databases import SHOP, backup_evidence, ran, rewrite, serve
from tests.support.postgres import PASSWORD
from tests.support.site import approved, carried_out, propose
from tests.support.world import ANA, OLGA

__all__ = ["serve"]


async def test_a_backup_is_a_finding_until_it_is_verified_and_again_when_stale(
    serve, postgres, tmp_path
):
    world = await serve(postgres.create(*SHOP))
    assert "it has no dump" in await backup_evidence(world)
    assert "32 rows in 2 tables" in (await ran(world, "backup")).note
    (dump,) = (tmp_path / "dumps").glob("*.dump")
    record = dump.with_suffix(".json")
    assert json.loads(record.read_text())["sha256"] == hashlib.sha256(dump.read_bytes()).hexdigest()
    assert dump.stat().st_mode & 0o777 == 0o600
    assert "no dump is verified" in await backup_evidence(world)

    assert "all its 32 rows" in (await ran(world, "verify-backup")).note
    assert await world.findings() == []
    assert "driftgate_proof" not in postgres.sql("postgres", "SELECT datname FROM pg_database")
    rewrite(record, made_at=(datetime.now(UTC) - timedelta(days=3)).isoformat())
    assert "3d old, which is over 2d" in await backup_evidence(world)
    dump.unlink()
    assert "has gone" in await backup_evidence(world)
    assert b"SECRET" not in world.stored_bytes() and "SECRET" not in world.chat.said()


@pytest.mark.parametrize(
    "fault", ["checksum", "public.users: 31 expected, 30 found", "end of file"]
)
@pytest.mark.slow
async def test_a_dump_that_is_not_what_was_recorded_fails_its_verification(
    serve, postgres, tmp_path, fault
):
    world = await serve(postgres.create(*SHOP))
    await ran(world, "backup")
    (dump,) = (tmp_path / "dumps").glob("*.dump")
    if "expected" in fault:
        rewrite(dump.with_suffix(".json"), rows={"public.users": 31})
    else:
        dump.write_bytes(dump.read_bytes()[:-40])
    if fault == "end of file":
        rewrite(dump.with_suffix(".json"), sha256=hashlib.sha256(dump.read_bytes()).hexdigest())
    assert fault in (await ran(world, "verify-backup", "unverified")).receipt.error
    (finding,) = await world.findings()
    assert fault in finding.subject.evidence[0]
    assert "driftgate_proof" not in postgres.sql("postgres", "SELECT datname FROM pg_database")


async def test_writes_during_a_dump_do_not_spoil_its_verification(serve, postgres):
    name = postgres.create("CREATE TABLE log (n int)")
    world = await serve(name)
    backup = asyncio.create_task(ran(world, "backup"))
    while not backup.done():
        await asyncio.to_thread(postgres.sql, name, *["INSERT INTO log VALUES (1)"] * 50)
    await backup
    assert "all its 0 rows" not in (await ran(world, "verify-backup")).note


@pytest.mark.slow
async def test_retention_spares_today_the_verified_dump_and_other_files(serve, postgres, tmp_path):
    name, dumps = postgres.create(*SHOP), tmp_path / "dumps"
    world = await serve(name, 'backups = "dumps"\nkeep = 1')
    names = []
    for days in (3, 2, 0, 0):
        postgres.sql(name, f"INSERT INTO users VALUES ({100 + len(names)})")
        names.append((await ran(world, "backup")).note.split()[3])
        made_at = datetime.now(UTC) - timedelta(days=days)
        rewrite((dumps / names[-1]).with_suffix(".json"), made_at=made_at.isoformat())
        if days == 3:
            (dumps / "mine.dump").touch()
            await ran(world, "verify-backup")
            # A verification that fails through no fault of the dump's.
            postgres.sql("postgres", "ALTER ROLE app NOCREATEDB", user="admin")
            failed = await propose(world, "verify-backup network")
            postgres.sql("postgres", "ALTER ROLE app CREATEDB", user="admin")
            assert failed.state == "unverified"
    assert {it.name for it in dumps.glob("*.dump")} == {names[0], *names[2:], "mine.dump"}
    assert "permission denied" in await backup_evidence(world)


async def test_a_schedule_runs_each_time_once_and_says_when_it_cannot(serve, postgres):
    name = postgres.create(*SHOP)
    crons = 'backups = "dumps"\nbackup_cron = "0 3 * * *"\nverify_cron = "0 3 * * *"'
    world = await serve(name, crons)

    async def tick():
        await timetable.keep(world.ctx, world.ctx.estate.targets["network"])
        await world.work()

    await world.ok(ANA, "freeze prod 1h Launch")
    for _ in range(3):
        await tick()
    done = [(it.routine, it.state) for it in await world.proposals()]
    assert done == [("backup", "verified"), ("verify-backup", "verified")]
    assert "the configuration schedules this" in world.chat.said()
    assert (await world.ok(OLGA, "autonomy")).data["autonomy"] == []

    postgres.sql("postgres", f"DROP DATABASE {name}")
    world.clock.advance(days=1)
    await tick()
    assert "The scheduled backup of network (prod) didn't start" in world.chat.said()
    assert f'database "{name}" does not exist' in world.chat.said()


@pytest.mark.slow
async def test_a_migration_needs_an_approval_and_overwriting_needs_break_glass(
    serve, postgres, tmp_path
):
    old, new = postgres.create(*SHOP), postgres.create("CREATE TABLE users (id int)")
    world = await serve(new, source=old)
    first = await carried_out(world, "migrate-database network")
    assert first.tier == "approval" and "the same 32 rows in 2 tables" in first.note
    assert postgres.sql(new, "SELECT count(*) FROM users") == "30"

    postgres.sql(new, "INSERT INTO users VALUES (99)")
    again = await propose(world, "migrate-database network")
    assert "OVERWRITE public.users" in again.plan.script.preface
    assert await world.refused(ANA, f"approve {again.id}") == "break_glass_required"
    ended = await world.break_glass(again.id)
    assert postgres.sql(new, "SELECT count(*) FROM users") == "30"
    (record,) = (tmp_path / "dumps").glob("*.json")
    assert ended.state == "verified" and f"backup={record.stem} " in ended.note
    assert json.loads(record.read_text())["rows"]["public.users"] == 31
    assert b"SECRET" not in world.stored_bytes() and PASSWORD not in world.chat.said()


async def test_partitioned_tables_can_be_overwritten(serve, postgres):
    parted = (
        "CREATE TABLE log (n int PRIMARY KEY) PARTITION BY RANGE (n)",
        "CREATE TABLE log_a PARTITION OF log DEFAULT",
    )
    old, new = postgres.create(*parted, "INSERT INTO log VALUES (1)"), postgres.create(*parted)
    world = await serve(new, "", old)
    await carried_out(world, "migrate-database network")
    assert postgres.sql(new, "SELECT n FROM log") == "1"


@pytest.mark.slow
async def test_what_else_both_have_is_listed_and_its_data_takes_break_glass(serve, postgres):
    both = ("CREATE SCHEMA app", "CREATE SEQUENCE invoice", "CREATE VIEW v AS SELECT 1")
    old = postgres.create(*both, "CREATE TABLE app.t (n serial)", "SELECT lo_create(5000)")
    new = postgres.create(*both, "CREATE TABLE app.mine AS SELECT 1")
    world = await serve(new, "", old)
    first = await carried_out(world, "migrate-database network")
    assert first.tier == "approval" and "replace view app.v" in first.plan.script.preface
    assert postgres.sql(new, "TABLE app.mine") == "1"
    postgres.sql(new, "SELECT nextval('invoice')")
    again = await propose(world, "migrate-database network")
    doomed = ("OVERWRITE large object 5000", "OVERWRITE sequence app.invoice")
    assert again.tier == "break_glass" and again.plan.script.preface[:2] == doomed


async def test_rows_that_arrive_after_the_review_are_not_overwritten(serve, postgres):
    old, new = postgres.create(*SHOP), postgres.create("CREATE TABLE users (id int)")
    world = await serve(new, "", old)
    proposal = await propose(world, "migrate-database network")
    postgres.sql(new, "INSERT INTO users VALUES (99)")
    ended = await approved(world, proposal, "superseded")
    assert (await world.proposal(ended.replaced_by)).tier == "break_glass"
    assert postgres.sql(new, "SELECT id FROM users") == "99"


async def test_a_row_that_arrives_during_the_copy_stops_it(serve, postgres):
    old, new = postgres.create(*SHOP), postgres.create("CREATE TABLE users (id int)")
    world = await serve(new, "", old)
    async with world.session() as session:
        prepared = await session.prepare(Order("migrate-database"))
        postgres.sql(new, "INSERT INTO users VALUES (99)")
        with pytest.raises(BackendError, match="rows were written after the review"):
            await prepared.apply(Mock())
    assert postgres.sql(new, "SELECT id FROM users") == "99"


async def test_a_source_that_is_still_written_to_is_not_verified(serve, postgres):
    old = postgres.create(*SHOP)
    world = await serve(postgres.create(), "", old)
    async with world.session() as session:
        prepared = await session.prepare(Order("migrate-database"))
        await prepared.apply(Mock())
        postgres.sql(old, "INSERT INTO users VALUES (99)")
        with pytest.raises(BackendError, match=r"behind\. public\.users: 30 expected, 31 found"):
            await prepared.verify()


async def test_what_cannot_be_migrated_is_refused_without_quoting_the_url(
    serve, postgres, tmp_path
):
    name = postgres.create(*SHOP)
    world = await serve(name, "", name)
    assert await world.refused(OLGA, "run migrate-database network source=x") == "bad_parameter"
    for url, why in (
        (postgres.url(name).replace("postgresql", "postgres") + "?sslmode=disable", "the same"),
        (postgres.url(postgres.create()), "has no tables"),
        (postgres.url(name).replace("w0rd", "wrong"), "password authentication failed"),
        (f"postgresql://app:{PASSWORD}@127.0.0.1/x", "percent-encoded"),
        ("mysql://app:SECRET@127.0.0.1/x", "old.url should be a URL"),
    ):
        (tmp_path / "old.url").write_text(url)
        refusal = str((await world.say(OLGA, "run migrate-database network")).refusal)
        assert why in refusal and "SECRET" not in refusal
