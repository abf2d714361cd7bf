"""Scans that meet someone else's apply."""

from contextlib import asynccontextmanager
from datetime import timedelta
from types import SimpleNamespace

from driftgate_core.errors import Postponed
from driftgate_core.policy.schedule import next_scan
from driftgate_core.ports.backend import Session
from tests.support.world import OLGA


@asynccontextmanager
async def busy():
    async def plan(only=()):
        raise Postponed("Someone else is applying.")

    yield Session(plan)


async def due(world):
    async with world.ctx.store.read() as reader:
        status = await reader.statuses.get("network")
    return next_scan(world.ctx.estate.targets["network"], status, world.clock.now())


async def test_it_changes_nothing_is_never_clean_and_is_tried_again_soon(world):
    await world.drift()
    said, usual, backend = world.chat.said(), await due(world), world.network
    world.use("network", backend=SimpleNamespace(session=busy))
    reply = await world.say(OLGA, "scan network")
    await world.flush()
    assert reply.data["targets"][0]["result"] == "postponed" and reply.failed
    assert await world.states() == ["pending"] and len(await world.findings()) == 1
    assert world.chat.said() == said
    assert await due(world) == world.clock.now() + timedelta(minutes=2)
    world.use("network", backend=backend)
    assert (await world.scan()).result == "drifted" and await due(world) == usual


async def test_a_target_that_stays_busy_is_reported(world):
    world.use("network", backend=SimpleNamespace(session=busy))
    assert (await world.scan()).result == "postponed"
    world.clock.advance(hours=2)
    assert (await world.scan()).result == "error"
    assert "Someone else is applying." in world.chat.said()
