import pytest

from tests.support.discord import open_server
from tests.support.venues import join_slack


async def serve_in_process(world, stack):
    async def flush():
        """The server's loops send the messages."""

    world.flush, world.server = flush, await stack.enter_async_context(world.serving())


@pytest.fixture
def on_slack(slack, make_world, stack):
    """A world of fake targets, with real Bolt connected to the stand-in and the server's loops."""

    async def make(**options):
        world = await make_world(**options)
        await join_slack(world, slack, stack)
        await serve_in_process(world, stack)
        return world

    return make


@pytest.fixture
async def server():
    async with open_server() as opened:
        yield opened


@pytest.fixture
def on_discord(server, make_world):
    """A world of fake targets and a Discord server. Nothing is sent or run until it is told to."""

    async def make(**options):
        world = await make_world(server.estate(**options).replace("ROLE", server.role))
        world.fake_backends()
        await server.start(world)
        return world

    return make
