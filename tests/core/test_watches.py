"""Which server runs a target's watch, and what becomes of what it sees."""

import asyncio
from dataclasses import replace

import pytest

from driftgate_bot.server.server_role import ServerRole
from driftgate_bot.server.watches import Watches
from driftgate_core.ports.tools import Notice
from tests.support.fakes import words
from tests.support.processes import eventually
from tests.support.world import ANA


class Watcher:
    def __init__(self):
        self.running = []

    async def __call__(self, listener):
        self.running.append(listener)
        try:
            await asyncio.Event().wait()
        finally:
            self.running.remove(listener)


@pytest.fixture
def watcher(world):
    world.use("network", watcher=(watcher := Watcher()))
    return watcher


@pytest.fixture
def server(world, stack):
    """Make one more server's watches, and return what runs a round of them."""

    def make(role=None):
        ctx = world.loops(role).ctx
        watches = Watches(lambda: ctx)
        stack.push_async_callback(watches.close)

        async def one_round():
            await watches.round(ctx)
            await asyncio.sleep(0)

        one_round.close = watches.close
        return one_round

    return make


async def test_one_server_watches_and_another_takes_over(world, watcher, server):
    first, second = server(), server()
    for one_round in (first, second, first):
        await one_round()
    (original,) = watcher.running
    world.clock.advance(minutes=1)
    await second()
    await first()
    (successor,) = watcher.running
    assert successor is not original
    await second.close()
    assert watcher.running == []
    await first()
    assert len(watcher.running) == 1


async def test_a_server_that_does_not_work_on_the_target_never_watches_it(watcher, server):
    for environments in (frozenset(), frozenset(["staging"])):
        await server(ServerRole(environments=environments))()
    assert watcher.running == []


async def test_notices_become_hints_and_status_shows_a_problem(world, watcher, server):
    await (only := server())()
    (listener,) = watcher.running
    await listener.changed([Notice("a")])
    async with world.ctx.store.read() as reader:
        assert [(it.target, it.address) for it in await reader.hints.waiting()] == [
            ("network", "a")
        ]
    await listener.problem("No permission.")
    assert "edits wait for a scan: No permission." in words((await world.ok(ANA, "status")).message)
    await only.close()
    assert (await world.ok(ANA, "status")).data["watch_problems"] == {}


async def test_a_reload_replaces_the_watch(world, watcher, stack):
    running = asyncio.create_task(Watches(lambda: world.ctx).run())
    stack.push_async_callback(asyncio.wait, [running])
    stack.callback(running.cancel)
    await eventually(lambda: watcher.running)
    world.ctx.outdated.set()
    world.ctx = replace(world.ctx, outdated=asyncio.Event())
    world.use("network", watcher=(new := Watcher()))
    await eventually(lambda: new.running)
    assert watcher.running == []
