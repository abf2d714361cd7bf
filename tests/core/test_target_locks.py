"""On PostgreSQL, scans of different targets write side by side, and everything else in turn."""

import asyncio
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest

from driftgate_adapters.store.location import open_store
from driftgate_core.errors import DatabaseBusy
from driftgate_core.model.audit import Event
from driftgate_core.model.memo import Memo
from driftgate_core.workflows.drift.scan import scan

pytestmark = pytest.mark.second_tool


@pytest.fixture
def database(on_postgres):
    return "postgres"


@pytest.fixture
async def other(world, stack, monkeypatch):
    """Another replica's store, which gives up at once where it would have to wait."""
    monkeypatch.setattr("driftgate_adapters.store.postgres.BUSY_SECONDS", 0.5)
    store = await stack.enter_async_context(open_store(world.app.config.database))
    store.retry_seconds = 0
    return store


@asynccontextmanager
async def writing(store, target):
    """Keep a transaction on one target open for the block."""
    began, may_end = asyncio.Event(), asyncio.Event()

    async def hold(tx):
        await tx.memos.save(target, {"held": Memo({})})
        began.set()
        await may_end.wait()

    task = asyncio.create_task(store.write_target(target, hold))
    await began.wait()
    try:
        yield
    finally:
        may_end.set()
        await task


async def remember(tx):
    await tx.memos.save("network", {"a": Memo({})})


async def test_a_scan_with_no_news_does_not_wait_for_another_targets_write(world, other):
    await world.scan()
    ctx = replace(world.ctx, store=other)
    async with writing(world.ctx.store, "sandbox"):
        scanned = await scan(ctx, ctx.estate.targets["network"])
    assert (scanned.result, scanned.error) == ("clean", None)
    async with other.read() as reader:
        assert await reader.leases.active(world.clock.now()) == {}


async def test_writes_on_one_target_take_turns(world, other):
    async with writing(world.ctx.store, "network"):
        with pytest.raises(DatabaseBusy):
            await other.write_target("network", remember)


async def test_a_write_on_a_target_and_a_general_write_exclude_each_other(world, other):
    async with world.ctx.store.write():
        with pytest.raises(DatabaseBusy):
            await other.write_target("network", remember)
    async with writing(world.ctx.store, "sandbox"):
        with pytest.raises(DatabaseBusy):
            await other.write().__aenter__()


@pytest.mark.parametrize("shared", ["the audit log", "other targets' memos"])
async def test_a_change_that_reaches_a_shared_record_waits_and_leaves_nothing(world, other, shared):
    async def change(tx):
        await remember(tx)
        if shared == "the audit log":
            await tx.audit.add(Event(world.clock.now(), "system", "noted", "network", None, {}))
        else:
            await tx.memos.at_addresses(["held"])

    async with writing(world.ctx.store, "sandbox"):
        with pytest.raises(DatabaseBusy):
            await other.write_target("network", change)
    async with other.read() as reader:
        assert await reader.memos.of_target("network") == {}


async def test_replicas_that_find_drift_together_keep_one_audit_chain(world, stack):
    async def scan_on_a_replica(name):
        store = await stack.enter_async_context(open_store(world.app.config.database))
        world.infra[name].live["a"] = "2"
        return await scan(replace(world.ctx, store=store), world.ctx.estate.targets[name])

    scans = await asyncio.gather(*map(scan_on_a_replica, world.infra))
    assert [each.result for each in scans] == ["drifted", "drifted"]
    assert await world.states() == ["pending", "pending"]
    await world.verify_audit()
