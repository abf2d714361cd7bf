"""A database that is busy for everyone ends no run, and a storm doesn't keep it busy."""

import asyncio
import getpass
from contextlib import asynccontextmanager
from dataclasses import replace
from datetime import timedelta

import pytest
import sqlalchemy as sa

from driftgate_adapters.store.location import open_store
from driftgate_core.errors import DatabaseBusy
from driftgate_core.model.proposal import State
from driftgate_core.workflows.runtime.lease import Taken, leased
from driftgate_core.workflows.upkeep import recover
from tests.support.alerting import alert, send
from tests.support.processes import eventually, finish, start
from tests.support.world import ANA, team

WAITING = "waiting for the database"
ONE_TARGET = """
[environments.prod]
[targets.web]
kind = "service"
environment = "prod"
"""


@pytest.fixture
def _impatient(monkeypatch):
    for module in ("sqlite", "postgres"):
        monkeypatch.setattr(f"driftgate_adapters.store.{module}.BUSY_SECONDS", 0.05)


@pytest.fixture
async def silent(world):
    """A run whose lease has run out, and a way for its worker to renew it."""
    await world.drift()
    await world.ok(ANA, "approve 1")
    async with world.ctx.store.write() as tx:
        now, approved = world.clock.now(), await tx.proposals.get(1)
        await tx.leases.take("network", "slow", now, now + world.ctx.lease)
        running = replace(approved, state=State.RUNNING, worker="slow")
        await tx.proposals.save(running, was=approved.state)
    world.clock.advance(minutes=5)

    async def renew(*_):
        async with world.ctx.store.claim() as tx:
            assert await tx.leases.renew("network", "slow", world.clock.now() + world.ctx.lease)

    return renew


async def test_a_worker_that_renews_as_soon_as_it_can_keeps_its_run(world, silent):
    with pytest.raises(Taken):
        await leased(world.ctx, "network", wait=False).__aenter__()
    world.clock.sleep = silent
    await recover.sweep(world.ctx)
    assert await world.states() == ["running"]


async def test_silence_counts_only_while_the_database_is_free(world, silent, monkeypatch):
    claim = world.ctx.store.claim

    @asynccontextmanager
    async def slow_claim():
        async with claim() as tx:
            world.clock.advance(seconds=40)
            yield tx

    with monkeypatch.context() as patch:
        patch.setattr(world.ctx.store, "claim", slow_claim)
        await recover.sweep(world.ctx)
    assert await world.states() == ["running"]
    await recover.sweep(world.ctx)
    assert await world.states() == ["interrupted"]


@pytest.mark.slow
async def test_a_run_outlasts_a_writer_that_holds_the_database(_impatient, world, caplog):
    await world.drift()
    await world.ok(ANA, "approve 1")
    world.ctx = replace(world.ctx, lease=timedelta(seconds=0.2))
    world.network.may_finish.clear()
    working = asyncio.create_task(world.work())
    await world.network.applying.wait()
    # Any sooner, and the worker's own heartbeat could make the database too busy to begin.
    world.ctx.store.retry_seconds = 0

    async def gives_up(times):
        caplog.clear()
        await eventually(lambda: caplog.text.count(str(DatabaseBusy())) >= times or working.done())

    async with open_store(world.app.config.database) as other, other.write():
        world.clock.advance(minutes=5)
        await gives_up(8)
        world.network.may_finish.set()
        await gives_up(8)
    await working
    assert await world.states() == ["verified"] and len(world.network.applies) == 1


async def test_a_storm_takes_no_more_statements_for_more_targets(make_world):
    target = '[targets.s{0}]\nkind = "service"\nenvironment = "prod"\nalerts.service = "s{0}"\n'
    world = await make_world(team() + "".join(map(target.format, range(60))))
    statements = []
    engine = world.app.store._engine.sync_engine
    sa.event.listen(engine, "before_cursor_execute", lambda *call: statements.append(call[2]))

    async def cost(targets, **changes):
        statements.clear()
        await send(world, *({**alert(service=f"s{it}"), **changes} for it in targets))
        return len(statements)

    for changes in ({}, {"annotations": {"summary": "Fuller"}}, {"status": "resolved"}):
        few = await cost(range(15), **changes)
        assert await cost(range(15, 60), **changes) <= few
    assert await world.findings() == [] and "Cleared: DiskFull on 55 targets" in world.chat.said()
    await world.verify_audit()


async def test_a_long_wait_is_logged(world, caplog, monkeypatch):
    async with open_store(world.app.config.database) as other, other.write():
        monkeypatch.setattr("driftgate_adapters.store.waiting.NOTICE_AFTER_SECONDS", 0.01)
        freezing = asyncio.create_task(world.ok(ANA, "freeze prod 1h why"))
        await eventually(lambda: WAITING in caplog.text)
        assert not freezing.done()
    await freezing


@pytest.mark.slow
@pytest.mark.parametrize("database", ["sqlite"])
async def test_the_shell_says_that_it_is_waiting_and_then_goes_on(make_world):
    world = await make_world(f'[roles]\napprovers = ["cli:{getpass.getuser()}"]\n{ONE_TARGET}')
    async with world.ctx.store.write():
        process = await start(world.path.parent, "freeze", "prod", "1h", "why")
        assert WAITING in (await process.stderr.readline()).decode()
    assert (await finish(process)).code == 0
