"""A server that stalls with a message on its way, while another takes its channel over."""

from dataclasses import replace

import pytest

from driftgate_core.errors import ChatUnavailable
from driftgate_core.messages.message import say
from tests.support.venues import join_slack
from tests.support.world import ANA, PROD


@pytest.fixture
async def world(make_world, slack, stack):
    world = await make_world()
    await join_slack(world, slack, stack)
    return world


def stall(world, method, *, before, meanwhile=None, error=None):
    """Stall the next call for longer than a lease, before or after it reaches chat."""
    chat = world.ctx.chats["slack"]
    send = getattr(chat, method)

    async def stalled(delivery):
        delattr(chat, method)
        result = None if before else await send(delivery)
        # Moving the clock wouldn't do, since this process's heartbeat isn't stalled.
        await world.sql(f"UPDATE leases SET worker = NULL, until = NULL WHERE name = '{PROD}'")
        if meanwhile:
            await meanwhile()
        await world.flush()
        if before:
            result = await send(delivery)
        if error:
            raise error
        return result

    setattr(chat, method, stalled)


@pytest.mark.parametrize("before", [True, False])
async def test_a_card_that_both_servers_send_is_shown_once(world, slack, before):
    stall(world, "post", before=before)
    await world.drift()
    await world.approve()
    (card,) = slack.top()
    assert "Fixed and verified" in card.text and "Full plan" in slack.thread_text(card)


@pytest.mark.parametrize("error", [None, ChatUnavailable("No answer.", maybe_sent=True)])
async def test_a_stale_edit_does_not_stay_on_the_card(world, slack, error):
    await world.drift()
    stall(world, "edit", before=True, meanwhile=lambda: world.ok(ANA, "decline 1"), error=error)
    await world.ok(ANA, "take 1")
    await world.flush()
    await world.flush()
    (card,) = slack.top()
    assert "#1 Declined" in card.text and "Approve" not in card.buttons


async def test_discord_deletes_only_the_second_copy(on_discord, server):
    await on_discord()
    chat, message = server.platform.chat, replace(say("Twice."), title="#6 Drift")
    first, second = [await chat.post(server.delivery(message)) for _ in range(2)]
    await chat.delete(server.channel, second)
    assert first.ref.endswith(f"/{server.card(6).id}")
