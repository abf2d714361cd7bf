"""Nothing delays a scheduled backup silently."""

from dataclasses import replace

import pytest

from driftgate_adapters.backends.service.catalog import BACKUP
from driftgate_core.errors import Refusal
from driftgate_core.model.proposal import State
from driftgate_core.workflows.approval import timetable
from tests.support import fakes
from tests.support.world import ANA, OLGA


@pytest.fixture
async def world(world, monkeypatch):
    monkeypatch.setitem(fakes.ENVELOPES, "backup", BACKUP.envelope)
    schedule(world, "backup")
    return world


def schedule(world, action):
    estate = world.ctx.estate
    target = replace(estate.targets["network"], timetable=((action, "0 2 * * *"),))
    estate = replace(estate, targets={**estate.targets, "network": target})
    world.ctx = replace(world.ctx, estate=estate)


def keep(world):
    return timetable.keep(world.ctx, world.ctx.estate.targets["network"])


@pytest.mark.parametrize("frozen_first", [True, False])
async def test_a_freeze_stops_no_scheduled_backup(world, frozen_first):
    if not frozen_first:
        await keep(world)
    await world.ok(ANA, "freeze prod 3d Launch")
    await keep(world)
    await world.work()
    await keep(world)
    assert await world.states() == ["verified"]


async def test_a_freeze_stops_whatever_else_is_scheduled_or_asked_for(world):
    schedule(world, "restart")
    await world.ok(ANA, "freeze prod 3d Launch")
    await keep(world)
    await world.run("run restart network workload=deployment/web", OLGA)
    assert await world.states() == ["pending", "pending"]


async def test_a_backup_waits_for_a_run_but_not_for_an_approved_proposal(world):
    await world.drift()
    await world.ok(ANA, "approve 1")
    async with world.running():
        await keep(world)
        assert await world.states() == ["running"]
    await world.drift(a="3")
    await world.ok(ANA, "approve 2")
    await keep(world)
    assert await world.states() == ["verified", "approved", "approved"]


async def test_the_channel_hears_of_a_backup_that_a_hold_stops(world):
    await world.drift()
    await world.ok(ANA, "approve 1")
    async with world.ctx.store.write() as tx:
        approved = await tx.proposals.get(1)
        await tx.proposals.save(replace(approved, state=State.INTERRUPTED), was=approved.state)
    await keep(world)
    await world.flush()
    assert "The scheduled backup of network (prod) didn't start" in world.chat.said()
    assert "“unlock network”" in world.chat.said()


async def test_a_backup_whose_preview_was_cut_short_is_asked_for_again(world):
    world.ctx.halt.set()
    with pytest.raises(Refusal, match="told to stop"):
        await keep(world)
    world.ctx.halt.clear()
    await keep(world)
    assert await world.states() == ["approved"]
