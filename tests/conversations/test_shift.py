"""A whole night on call, through each platform's real SDK."""

from contextlib import AsyncExitStack

import pytest

from tests.support import discord, venues
from tests.support.alerting import SERVICE, alert, send
from tests.support.on_call import critical, later
from tests.support.world import fake_estate

ESCALATE = 'escalate = [{ after = "10m", to = ["bob"] }, { after = "20m", to = ["ana"] }]\n'


class SlackShift:
    def __init__(self, slack, make_world, stack):
        self.slack, self.make_world, self.stack = slack, make_world, stack
        self.on_call, self.bob = "SSRE", "UBOB"
        slack.may_ping = {"SSRE", "UBOB", "UANA"}

    async def start(self):
        prod = ESCALATE + 'ping = ["slack-group:SSRE"]'
        self.world = await self.make_world(fake_estate(prod=prod) + SERVICE)
        self.world.fake_backends()
        self.connection = await self.stack.enter_async_context(AsyncExitStack())
        await self.restart()

    async def restart(self):
        await self.connection.aclose()
        adapter = await venues.join_slack(self.world, self.slack, self.connection)
        self.venue = venues.OnSlack(self.world, self.slack, adapter)

    def channel(self):
        return [post.text for post in self.slack.top()]

    def mentioned(self):
        return [name for post in self.slack.top() for name in post.mentions]

    async def press_on_newest(self, label):
        await self.slack.click("UBOB", self.slack.top()[-1], label)
        await self.venue.pending.finished()
        await self.world.work()


class DiscordShift:
    def __init__(self, server, make_world):
        self.server, self.make_world = server, make_world
        self.on_call, self.bob = server.sre.id, server.bob.id

    async def start(self):
        prod = ESCALATE + f'ping = ["{self.server.role}"]'
        self.world = await self.make_world(self.server.estate(prod=prod) + SERVICE)
        self.world.fake_backends()
        self.venue = venues.OnDiscord(self.world, self.server)
        await self.restart()

    async def restart(self):
        await self.server.start(self.world)

    def channel(self):
        return [discord.text_of(message) for message in self.server.top()]

    def mentioned(self):
        allowed = [body["allowed_mentions"] for body in self.server.sent()]
        return [
            name for each in allowed for kind in ("roles", "users") for name in each.get(kind, ())
        ]

    async def press_on_newest(self, label):
        await self.server.bob.click(self.server.top()[-1], label=label)
        await self.world.work()


@pytest.fixture(params=["slack", "discord"])
def shift(request, make_world, slack, stack):
    if request.param == "slack":
        return SlackShift(slack, make_world, stack)
    return DiscordShift(request.getfixturevalue("server"), make_world)


@pytest.mark.slow
async def test_a_whole_shift(shift):
    await shift.start()
    world = shift.world

    noise = (alert(f"Noise{n % 20}", severity="warning", instance=f"h{n}") for n in range(200))
    await send(world, *noise)
    await world.drift()
    before = len(shift.channel())
    assert before <= 7 and shift.mentioned() == []

    await send(world, critical(instance="pay"))
    (page,) = shift.channel()[before:]
    assert "PaymentsDown" in page and shift.mentioned() == [shift.on_call]

    await shift.restart()
    await later(world, minutes=10)
    assert "Escalated after 10m with no answer" in shift.channel()[-1]
    await shift.press_on_newest("Take it")
    await shift.venue.type("bob", "note F202 the provider is down")
    await later(world, minutes=30)
    assert shift.mentioned() == [shift.on_call, shift.bob]

    assert "05:00" in await shift.venue.type("ana", "approve 1 at 05:00")
    await shift.restart()
    await later(world, minutes=79)
    assert world.network.applies == []
    await later(world, minutes=1)
    assert (await world.proposal()).state == "verified"

    await shift.venue.type("bob", "handover prod --share")
    handover = shift.channel()[-1]
    assert "PaymentsDown is critical" in handover and "bob has it" in handover
    assert "the provider is down" in handover
    assert shift.mentioned() == [shift.on_call, shift.bob]
