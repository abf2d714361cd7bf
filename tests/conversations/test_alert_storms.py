"""An alert's links and its Snooze button, and unclear words, on the real chat SDKs."""

import pytest

from tests.support import discord, venues
from tests.support.alerting import alert, send

pytestmark = pytest.mark.slow
ESTATE = {"top": '[alerts]\nlink_hosts = ["prom.test"]', "network": 'alerts = { team = "api" }'}
SOURCE = "http://prom.test:9090/graph?g0.tab=1&g0.expr=" + "up%7B%7D+or+" * 115


async def storm(world):
    alerts = (alert("Slow", instance=str(n), severity="warning") for n in range(40))
    await send(world, *(each | {"generatorURL": SOURCE} for each in alerts))


async def states(world):
    listed = (await world.ok("cli:ana", "findings", page_size=None)).data["findings"]
    return {each["state"] for each in listed}


async def test_on_slack(make_world, slack, stack):
    world = await make_world(**ESTATE)
    adapter = await venues.join_slack(world, slack, stack)
    await storm(world)
    (post,) = slack.top()
    assert "Warning alert" in post.text and SOURCE in repr(post)
    await slack.click("UANA", post, "Snooze all 40…")
    await adapter.pending.finished()
    await slack.submit(slack.views.pop(), duration="2h")
    await adapter.pending.finished()
    assert await states(world) == {"snoozed"}

    await world.drift()
    venue = venues.OnSlack(world, slack, adapter)
    assert "“cancel 1” stops #1" in await venue.type("ana", "stop")
    await venue.type("ana", "reject 1 not tonight")
    assert await world.states() == ["declined"]


async def test_on_discord(server, on_discord):
    world = await on_discord(**ESTATE)
    await storm(world)
    (card,) = server.top()
    assert f"[Source]({SOURCE})" in card.embeds[0].description
    assert "Warning alert" in discord.text_of(card)
    form = await server.ana.click(card, label="Snooze all 40…")
    await server.ana.submit_modal(form, {"duration": "2h"})
    assert await states(world) == {"snoozed"}
