import asyncio
from dataclasses import replace
from datetime import timedelta
from functools import partial

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from driftgate_adapters.background import restart_on_failure
from driftgate_adapters.store import schema, tables
from driftgate_adapters.store.location import open_store
from driftgate_adapters.store.outbox import Outbox
from driftgate_core.errors import BackendError, Refusal
from driftgate_core.model.proposal import State
from driftgate_core.workflows.runtime.retention import prune
from tests.support.world import ANA, NOBODY

pytestmark = pytest.mark.both_tools


async def test_the_migrations_build_the_schema_that_the_code_expects(world):
    async with world.ctx.store.read() as tx:
        differences = await tx.sql.connection.run_sync(
            lambda it: compare_metadata(MigrationContext.configure(it), tables.metadata)
        )
    assert differences == []
    assert await world.sql("SELECT * FROM alembic_version") == [(schema.SCHEMA,)]


async def test_a_database_from_a_newer_release_is_refused(world, make_world):
    await world.sql("UPDATE alembic_version SET version_num = '999'")
    with pytest.raises(Refusal, match="newer driftgate"):
        await make_world()


async def test_a_file_that_is_no_database_is_named_and_left_alone(tmp_path):
    path = tmp_path / "notes.txt"
    path.write_text("my notes, " * 100)
    with pytest.raises(Refusal, match="not a database"):
        await open_store(path).__aenter__()
    assert path.read_text() == "my notes, " * 100


async def test_only_its_owner_can_read_a_new_file(tmp_path):
    async with open_store(tmp_path / "new.db"):
        assert (tmp_path / "new.db").stat().st_mode & 0o077 == 0


async def test_a_change_its_event_and_its_messages_commit_together(world, monkeypatch):
    await world.drift()
    before = await world.events()

    async def broken(*_):
        raise OSError

    monkeypatch.setattr(Outbox, "add", broken)
    assert await world.refused(ANA, "approve 1") == "internal_error"
    assert (await world.proposal()).votes == () and await world.events() == before


async def test_the_database_itself_allows_one_run_on_a_target(world):
    await world.drift(a="2", b="2")
    await world.ok(ANA, "fix a")
    with pytest.raises(sa.exc.IntegrityError):
        async with world.ctx.store.write() as tx:
            for proposal in await tx.proposals.in_state(State.PENDING):
                await tx.proposals.save(replace(proposal, state=State.RUNNING), was=State.PENDING)


@pytest.mark.parametrize(
    ("tampering", "said"),
    [
        ("UPDATE audit SET actor = 'slack:UBOB' WHERE seq = 3", "event 3 isn't"),
        ("UPDATE audit SET detail = 'oops' WHERE seq = 2", "event 2 isn't"),
        ("DELETE FROM audit WHERE seq = 3", "event 3 is missing"),
        ("UPDATE audit SET seq = 99 WHERE seq = 1", "event 1 is missing"),
        ("DELETE FROM audit WHERE seq > 4", "ends at event 4"),
        ("DELETE FROM audit", "ends at event 0"),
    ],
)
async def test_tampering_with_the_audit_log_shows(world, tampering, said):
    await world.drift()
    await world.approve()
    assert (await world.verify_audit()).seq == len(await world.events())
    await world.sql(tampering)
    with pytest.raises(Refusal, match=said):
        await world.verify_audit()


async def test_a_rewritten_tail_shows_against_a_hash_kept_elsewhere(world):
    await world.drift()
    early = await world.verify_audit()
    await world.approve()
    kept = await world.verify_audit(early.hash)
    await world.sql(f"DELETE FROM audit WHERE seq > {early.seq}")
    await world.sql(f"UPDATE installation SET audit_seq = {early.seq}, audit_hash = '{early.hash}'")
    await world.refused(NOBODY, "approve 1")
    await world.verify_audit()
    with pytest.raises(Refusal, match="rewritten"):
        await world.verify_audit(kept.hash)


async def test_text_that_a_database_cannot_hold_is_spelled_out(world):
    world.network.plan_error = BackendError("a\0b")
    await world.scan()
    assert (await world.ok(ANA, "targets")).data["targets"][0]["error"] == "a\\x00b"


async def test_of_many_workers_one_gets_a_lease_until_it_runs_out(world, make_world):
    stores = [world.app.store, *[(await make_world()).app.store for _ in range(2)]]

    async def take(store, worker):
        async with store.claim() as tx:
            now = world.clock.now()
            return await tx.leases.take("network", worker, now, now + timedelta(seconds=30))

    for seconds, taken in ((0, 1), (29, 0), (1, 1)):
        world.clock.advance(seconds=seconds)
        assert sum(await asyncio.gather(*map(take, stores * 3, "abcdefghi"))) == taken


async def test_writers_in_different_processes_keep_one_chain(world, make_world):
    worlds = [world, await make_world(), await make_world()]
    await asyncio.gather(*(each.refused(NOBODY, "scan") for each in worlds * 10))
    assert (await world.verify_audit()).seq == 30


async def test_another_process_hears_of_work_without_asking(world, make_world, stack):
    other, woken = (await make_world()).app.store, asyncio.Event()
    await world.drift()
    other.on_work.append(woken.set)
    await stack.enter_async_context(restart_on_failure("listening", other.listen))
    await woken.wait()
    woken.clear()
    await world.ok(ANA, "approve 1")
    await woken.wait()
    assert woken.is_set()


async def test_work_that_is_done_alone_passes_on_when_its_process_stops(world, make_world):
    doing, began = [], asyncio.Queue()

    async def work(name):
        doing.append(name)
        began.put_nowait(list(doing))
        try:
            await asyncio.Future()
        finally:
            doing.remove(name)

    stores = {"a": world.app.store, "b": (await make_world()).app.store}
    tasks = {
        name: asyncio.create_task(it.alone("job", partial(work, name)))
        for name, it in stores.items()
    }
    while tasks:
        (name,) = await began.get()
        # Long enough for the other to have tried.
        await world.drift()
        assert began.empty()
        (task := tasks.pop(name)).cancel()
        await asyncio.wait([task])


@pytest.mark.slow
async def test_retention_takes_output_and_resolved_findings_and_no_event(world):
    await world.drift()
    await world.approve()
    world.clock.advance(days=20)
    await world.drift(b="2")
    await world.approve(2)
    await world.drift(a="3")
    before = await world.events()
    world.clock.advance(days=11)
    await prune(world.ctx, timedelta(days=30))

    old, recent = await world.proposal(1), await world.proposal(2)
    assert (old.state, old.receipt.output, recent.receipt.output) == ("verified", "", "applied")
    assert await world.sql("SELECT id FROM findings ORDER BY id") == [(2,), (3,)]
    outputs = "SELECT parent FROM messages WHERE key IS NULL"
    assert await world.sql(outputs) == [("card:2",)]
    *kept, pruned = await world.events()
    assert kept == before and pruned.detail.items() > {"runs": 1, "findings": 1}.items()
    await prune(world.ctx, timedelta(days=30))
    assert (await world.verify_audit()).seq == len(before) + 1
    await world.ok(ANA, "show 1")
