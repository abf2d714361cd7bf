"""Sinks in the outbox: links, waits, retries and `status`."""

import asyncio
from dataclasses import replace

import pytest
from aiohttp import web

from driftgate_bot.config.sink_checks import sinks_of
from driftgate_core.errors import ChatUnavailable, MessageRejected
from driftgate_core.messages.message import IncidentEvent, Message, Tone
from driftgate_core.messages.outgoing import Outgoing
from driftgate_core.workflows.notify import deliver, sinks
from tests.support.fakes import words
from tests.support.sinks import ROUTING_KEY
from tests.support.world import ANA, PROD, fake_estate

PAGER = "sink:pager"
TABLE = '[sinks.pager]\nurl_from = "PAGER_URL"'
ESTATE = fake_estate(top=TABLE, channels=(PAGER, PROD))


class FakeSink:
    def __init__(self):
        # Each message's title and link.
        self.sent = []

    async def send(self, delivery, link):
        if delivery.message.title == "odd":
            raise MessageRejected("It is odd.")
        self.sent.append((delivery.message.title, link))


@pytest.fixture
async def world(make_world):
    world = await make_world(ESTATE)
    world.fake_backends()
    world.sink = FakeSink()
    world.ctx = replace(world.ctx, sinks={PAGER: world.sink})
    return world


def use_url(world, url):
    config = replace(world.app.config, variables={"PAGER_URL": url})
    world.ctx = replace(world.ctx, sinks=sinks_of(config))


async def queue(world, *messages):
    async with world.ctx.store.write() as tx:
        for message in messages:
            await tx.outbox.add([PAGER], Outgoing(message, message.title), world.clock.now())


async def drift_unsent(world):
    """Make a card, and leave it in the outbox."""
    ready = world.ctx
    world.ctx = replace(ready, chats={}, sinks={})
    await world.drift()
    world.ctx = ready


async def test_a_card_and_its_result_reach_a_sink_with_the_card_s_link(world):
    await world.drift()
    await world.approve()
    assert [link for _, link in world.sink.sent] == ["https://chat.example/CPROD/1"] * 2


async def test_a_sink_waits_for_a_card_that_is_on_its_way(world):
    await drift_unsent(world)
    world.clock.sleep = lambda _seconds: deliver.deliver(world.ctx, PROD)
    await deliver.deliver(world.ctx, PAGER)
    assert [link for _, link in world.sink.sent] == ["https://chat.example/CPROD/1"]


async def test_a_card_that_never_comes_holds_a_sink_for_five_seconds(world):
    await drift_unsent(world)
    await deliver.deliver(world.ctx, PAGER)
    assert ([link for _, link in world.sink.sent], sum(world.clock.slept)) == ([""], 5)


async def test_a_chat_outage_holds_up_no_sink(world):
    async def down(_delivery):
        raise ChatUnavailable("Slack is down.")

    world.chat.post = down
    await world.drift()
    assert (len(world.sink.sent), world.clock.slept) == (1, [])


async def test_a_chat_that_hangs_over_a_link_holds_up_no_sink(world, monkeypatch):
    monkeypatch.setattr(sinks, "_FOR_LINK_SECONDS", 0)
    world.chat.link = lambda *_: asyncio.Event().wait()
    await world.drift()
    assert [link for _, link in world.sink.sent] == [""]


async def test_a_backlog_goes_whole_and_at_once_past_a_rejected_message(world):
    titles = ["one", "odd", "two", "three", "four"]
    await queue(world, *(Message(title, tone=Tone.GOOD) for title in titles))
    world.clock.advance(hours=1)
    await world.flush()
    assert [title for title, _ in world.sink.sent] == ["one", "two", "three", "four"]
    assert world.clock.slept == []
    assert "sink:pager rejected 1 message" in words((await world.ok(ANA, "status")).message)


async def test_status_names_a_sink_that_no_server_has_the_url_of(make_world):
    escalate = 'escalate = [{ after = "20m", to = ["sink:pager"] }]'
    world = await make_world(fake_estate(top=TABLE, prod=escalate))
    await world.loops().announce()
    status = await world.ok(ANA, "status")
    assert "sink:pager can't be reached" in words(status.message)
    assert "No running server has its URL" in status.data["channels"][0]["error"]
    world.ctx = replace(world.ctx, sinks={PAGER: FakeSink()})
    await world.loops().announce()
    assert PAGER not in words((await world.ok(ANA, "status")).message)


@pytest.mark.slow
async def test_a_wrong_key_shows_in_status_and_nothing_is_lost(world, pagerduty, caplog):
    use_url(world, "pagerduty://wrongkey@events")
    await queue(world, Message("#6 failed", tone=Tone.DANGER, incident=IncidentEvent("six")))
    await world.flush()
    status = words((await world.ok(ANA, "status")).message)
    assert "1 message waiting: Pager Duty answered HTTP 400. Check PAGER_URL." in status
    assert "Check PAGER_URL" in caplog.text
    assert b"wrongkey" not in world.stored_bytes() + caplog.text.encode()

    use_url(world, f"pagerduty://{ROUTING_KEY}@events")
    pagerduty.failures = [web.Response(status=429, headers={"Retry-After": "30"})]
    for seconds, opened in ((1, []), (29, []), (1, ["six"])):
        world.clock.advance(seconds=seconds)
        await world.flush()
        assert [*pagerduty.open] == opened
    assert PAGER not in words((await world.ok(ANA, "status")).message)


@pytest.mark.slow
async def test_an_unanswered_failure_pages_and_is_resolved_under_its_key(make_world, pagerduty):
    escalate = 'escalate = [{ after = "20m", to = ["sink:pager"] }]'
    world = await make_world(top=TABLE, prod=escalate)
    use_url(world, f"pagerduty://{ROUTING_KEY}@events")
    await world.drift()
    world.network.fails_at = "a"
    assert (await world.approve()).state == "failed"
    assert not pagerduty.open

    world.clock.advance(minutes=20)
    await world.work()
    [event] = pagerduty.open.values()
    assert event["payload"]["summary"].startswith("network (prod): #1 failed")
    assert event["links"] == [{"href": "https://chat.example/CPROD/1"}]

    use_url(world, f"pagerduty://{ROUTING_KEY}@events")
    world.network.live = dict(world.network.declared)
    await world.scan()
    assert not pagerduty.open
