import asyncio
from dataclasses import replace

import pytest

from driftgate_adapters.chat.slack.connection import SlackAccess, open_slack
from driftgate_bot.loops import Loops
from tests.support.slack import APP_TOKEN, BOT_TOKEN


async def serve_in_process(world, stack):
    loops, done = Loops(world.ctx), asyncio.Event()
    world.app.store.on_work.append(loops.wake)
    working = asyncio.create_task(loops.run(until=done))

    async def stop():
        world.ctx.halt.set()
        done.set()
        loops.wake()
        await working
        for jobs in (loops.runs, loops.scans, loops.deliveries):
            await jobs.finished()

    async def flush():
        """The server's loops send the messages."""

    world.flush, world.loops = flush, loops
    stack.push_async_callback(stop)


@pytest.fixture
def on_slack(slack, make_world, stack):
    """A world of fake targets, with real Bolt connected to the stand-in and the server's loops."""

    async def make(**options):
        world = await make_world(**options)
        access = SlackAccess(f"{slack.url}/api/", BOT_TOKEN, APP_TOKEN)
        adapter = await stack.enter_async_context(open_slack(access, world.ctx.estate))
        world.ctx = replace(world.ctx, chats={"slack": adapter.chat})
        await stack.enter_async_context(adapter.listening(world.ctx))
        await serve_in_process(world, stack)
        return world

    return make
