"""Opening a session, which fetches code and credentials, can be stopped like the work in it."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from driftgate_core.workflows.runtime.cancel_scope import CancelScope, Stopped
from tests.support.world import ANA, OLGA


def never_opens(world):
    """Make the target's sessions hang. Return an event that is set when one does."""
    hanging = asyncio.Event()

    @asynccontextmanager
    async def session():
        hanging.set()
        await asyncio.Event().wait()
        yield

    world.network.session = session
    return hanging


@pytest.mark.parametrize(
    "command",
    ["scan network", "fix network", "run scale network workload=deployment/web replicas=3"],
)
async def test_a_shutdown_does_not_wait_for_it(world, command):
    hanging = never_opens(world)
    asking = asyncio.create_task(world.say(OLGA, command))
    await asyncio.wait_for(hanging.wait(), 30)
    world.ctx.halt.set()
    assert "told to stop" in str(await asyncio.wait_for(asking, 30))


async def test_a_run_can_be_cancelled_meanwhile_and_holds_nothing(world):
    await world.drift()
    await world.ok(ANA, "approve 1")
    hanging = never_opens(world)
    working = asyncio.create_task(world.work())
    await asyncio.wait_for(hanging.wait(), 30)
    await world.ok(ANA, "cancel 1")
    await asyncio.wait_for(working, 30)
    proposal = await world.proposal()
    assert proposal.state == "failed" and "The run was stopped" in proposal.note
    assert not proposal.holds_target and not world.network.applies


async def test_an_open_session_is_left_alone_and_closed_in_its_own_task():
    scope, tasks = CancelScope(asyncio.Event()), []

    @asynccontextmanager
    async def session():
        tasks.append(asyncio.current_task())
        yield
        await asyncio.sleep(0)
        tasks.append(asyncio.current_task())

    async with scope.enter(session()):
        scope.stop("cancelled")
        await asyncio.sleep(0)
        with pytest.raises(Stopped, match="cancelled"):
            await scope.guard(asyncio.sleep(0))
    assert tasks == [asyncio.current_task()] * 2


async def test_a_sessions_own_timeout_is_not_taken_for_a_stop():
    @asynccontextmanager
    async def session():
        raise TimeoutError
        yield

    with pytest.raises(TimeoutError):
        async with CancelScope(asyncio.Event()).enter(session()):
            pass
