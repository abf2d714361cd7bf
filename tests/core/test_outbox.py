"""Messages, when chat is down or several servers send."""

import asyncio
from dataclasses import replace
from datetime import timedelta

import pytest

from driftgate_core.errors import ChatUnavailable
from driftgate_core.workflows.notify.deliver import deliver
from driftgate_core.workflows.upkeep import recover
from driftgate_core.workflows.upkeep.reconcile import reconcile
from tests.support.fakes import words
from tests.support.world import ANA, PROD, fake_estate


async def down(_delivery):
    raise ChatUnavailable("Slack can't be reached.")


async def an_hour_down(world):
    """Five drifts that come and go, a fix from the terminal, a failure, and one that waits."""
    world.chat.post = down
    for value in "23456":
        await world.drift(a=value)
        await world.drift(a="1")
        world.clock.advance(minutes=10)
    await world.drift(a="7")
    await world.approve(6)
    world.network.fails_at = "b"
    await world.drift(b="2")
    await world.approve(7)
    await world.drift(b="3")
    world.clock.advance(minutes=10)
    del world.chat.post
    await world.flush()


async def test_after_an_hour_down_the_channel_shows_what_needs_a_person(world):
    await an_hour_down(world)
    urgent, summary, failed, waiting = map(words, world.chat.top())
    assert "#7 failed" in urgent and "6 of them need no action now" in summary
    assert failed.startswith("#7 Failed")
    assert waiting.startswith("#8 Drift")
    sent = list(world.chat.messages.values())
    assert [it.card_of for it in sent if it.card_of] == [*range(1, 9)]
    in_order = [it.id for it in sent if words(it.message) not in (urgent, summary)]
    assert in_order == sorted(in_order) and world.clock.slept.count(1) >= len(in_order)
    assert await world.sql("SELECT count(*) FROM messages") == [(len(sent),)]
    assert await world.sql("SELECT id FROM messages WHERE owed") == []


async def test_a_fresh_edit_of_an_old_card_does_not_hide_the_backlog_behind_it(world):
    await world.drift()
    await world.approve()
    world.chat.post = down
    for value in "34567":
        await world.drift(b=value)
        await world.drift(b="1")
    world.clock.advance(hours=1)
    await world.sql(
        "UPDATE messages SET owed = true, since = '2025-01-07 04:00:00.000000' WHERE id = 1"
    )
    del world.chat.post
    await world.flush()
    assert "need no action now" in world.chat.said()


async def test_the_end_of_a_freeze_is_not_put_out_of_sight(world):
    world.chat.post = down
    await world.ok(ANA, "freeze prod 1h launch")
    await world.ok(ANA, "unfreeze prod")
    await an_hour_down(world)
    assert "unfroze prod" in words(world.chat.top()[2])


async def test_a_command_in_the_summarys_thread_must_say_which_card(world):
    await an_hour_down(world)
    (thread,) = {it.thread for it in world.chat.messages.values() if it.card_of in (2, 6)}
    assert await world.refused(ANA, "revert", thread=thread) == "ambiguous"


async def test_a_short_outage_changes_nothing(world):
    world.chat.post = down
    for value in "2345":
        await world.drift(a=value)
        await world.drift(a="1")
    del world.chat.post
    world.clock.advance(minutes=1)
    await world.flush()
    assert len(world.chat.top()) == 4 and world.clock.slept == []


async def test_a_reminder_that_was_overtaken_pings_nobody(world):
    await world.drift()
    world.chat.post = down
    world.clock.advance(hours=3)
    await recover.sweep(world.ctx)
    await world.approve()
    del world.chat.post
    world.clock.advance(minutes=1)
    await world.flush()
    assert "#1 verified" in world.chat.said() and "still needs" not in world.chat.said()


async def test_a_channel_that_is_replaced_gets_nothing_more_and_the_new_one_gets_the_card(world):
    world.chat.post = down
    await world.drift()
    world.reconfigure(fake_estate(channels=["slack:CNEW"]))
    await reconcile(world.ctx)
    del world.chat.post
    world.clock.advance(minutes=1)
    await world.flush()
    assert world.chat.top() == [] and "#1 Drift" in world.chat.said("slack:CNEW")


@pytest.mark.both_tools
async def test_a_send_that_outlasts_the_lease_is_still_made_once(world, make_world):
    other, sending, answered = await make_world(), asyncio.Event(), asyncio.Event()
    other.ctx = replace(other.ctx, clock=world.clock, chats=world.ctx.chats)
    world.ctx, post = replace(world.ctx, lease=timedelta(seconds=0.4)), world.chat.post

    async def slow(delivery):
        if not sending.is_set():
            sending.set()
            await answered.wait()
        return await post(delivery)

    async def leased_until():
        async with world.ctx.store.read() as reader:
            return (await reader.leases.active(world.clock.now()))[PROD]

    world.chat.post = slow
    scanning = asyncio.create_task(world.drift())
    await sending.wait()
    for _ in range(5):
        world.clock.advance(seconds=0.1)
        while await leased_until() < world.clock.now() + world.ctx.lease:
            pass
        await deliver(other.ctx, PROD)
    answered.set()
    await scanning
    assert len(world.chat.top()) == 1 and len(world.chat.messages) == 2
