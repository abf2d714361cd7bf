"""On Discord too, a log goes only to the person who asked."""

import pytest

from tests.support import discord
from tests.support.diagnoses import LOG_LINE, diagnosing
from tests.support.venues import OnDiscord


@pytest.mark.slow
async def test_a_mention_is_answered_without_the_log_and_a_click_with_it(server, make_world):
    world = await make_world(server.estate())
    world.fake_backends()
    diagnosing(world)
    await server.start(world)
    venue = OnDiscord(world, server)
    assert LOG_LINE in await venue.type("ana", "why network deployment/web")
    await server.ana.send(server.prod, f"{server.platform.client.user.mention} why network web")
    answer = server.prod.history(viewer=server.eve)[-1]
    assert "keeps crashing" in discord.text_of(answer)
    assert LOG_LINE in await venue.press_on("ana", answer, "Show me the log")
    assert LOG_LINE not in await venue.press_on("eve", answer, "Show me the log")
    assert LOG_LINE not in await venue.shown()
