"""On both platforms, a command is stored before it is acknowledged."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from driftgate_core.commands import intake, once
from tests.support import venues
from tests.support.discord import answer, text_of
from tests.support.fakes import busy


@pytest.fixture
async def adapter(world, slack, stack):
    adapter = await venues.join_slack(world, slack, stack)
    await world.drift()
    return adapter


@pytest.fixture
def crashing(monkeypatch):
    """In this block, no command gets further than being stored."""

    @asynccontextmanager
    async def block(world, listener):
        async def crash(*_):
            raise asyncio.CancelledError

        with monkeypatch.context() as patch:
            patch.setattr(once, "carry_out", crash)
            yield
            await listener.pending.finished()
        world.clock.advance(seconds=11)
        await listener.intake.catch_up()
        await listener.pending.finished()

    return block


@pytest.mark.parametrize("way", ["click", "slash", "mention", "form"])
async def test_slack_takes_up_what_it_acknowledged(
    world, slack, adapter, crashing, way, monkeypatch
):
    (card,) = slack.top()
    monkeypatch.setattr("driftgate_adapters.chat.slack.listener._FORM_SECONDS", 0)
    form = await slack.form("UANA", card, "Decline…")
    await adapter.pending.finished()
    async with crashing(world, adapter.listener):
        await {
            "click": lambda: slack.click("UANA", card, "Approve"),
            "slash": lambda: slack.slash("UANA", "approve 1"),
            "mention": lambda: slack.mention("UANA", "approve", thread=card.ts),
            "form": lambda: slack.submit(form, reason="not tonight"),
        }[way]()
        assert await world.sql("SELECT count(body) FROM commands") == [(1,)]
    assert await world.states() == ["declined" if way == "form" else "approved"]
    (direct,) = slack.top("UANA")
    assert "held up your" in direct.text
    assert b"/respond/" not in world.stored_bytes() and b"trigger" not in world.stored_bytes()


async def test_an_app_without_direct_messages_answers_in_place(world, slack, adapter, crashing):
    slack.messages_tab = False
    async with crashing(world, adapter.listener):
        await slack.click("UANA", slack.top()[0], "Decline…")
    assert "Click again" in (await slack.told("UANA", "held up your decline 1")).text


async def test_slack_hears_of_a_slow_database_before_the_acknowledgement(
    world, slack, adapter, monkeypatch
):
    monkeypatch.setattr(intake, "STORE_SECONDS", 0)
    async with world.ctx.store.write():
        await slack.click("UANA", slack.top()[0], "Approve")
        assert "isn't stored yet" in slack.private[0].text
    await slack.told("UANA", "#1")
    assert await world.states() == ["approved"]


async def test_slack_gets_no_acknowledgement_if_nobody_can_be_warned(
    world, slack, adapter, monkeypatch
):
    monkeypatch.setattr("tests.support.slack.ACK_SECONDS", 0.5)
    slack.faults["chat.postEphemeral"], slack.messages_tab = ["not_in_channel"], False
    with monkeypatch.context() as patch, pytest.raises(TimeoutError):
        patch.setattr(world.ctx.store, "claim", busy)
        await slack.mention("UANA", "approve 1")
    await slack.until(lambda: not slack.faults["chat.postEphemeral"])
    await adapter.pending.finished()
    assert await world.states() == ["pending"]


@pytest.mark.parametrize("way", ["click", "slash", "mention", "form"])
async def test_discord_takes_up_what_it_acknowledged(on_discord, server, crashing, way):
    world, ana = await on_discord(), server.ana
    await world.drift()
    form = await ana.click(server.card(), label="Decline…")
    async with crashing(world, server.platform.listener):
        await {
            "click": lambda: ana.click(server.card(), label="Approve"),
            "slash": lambda: ana.slash(server.prod, "driftgate approve", id="1"),
            "mention": lambda: ana.send(
                server.prod, f"<@{server.platform.client.user.id}> approve 1"
            ),
            "form": lambda: ana.submit_modal(form, {"reason": "not tonight"}),
        }[way]()
    assert await world.states() == ["declined" if way == "form" else "approved"]
    (direct,) = ana.user.dm_channel.history()
    assert "held up your" in text_of(direct)


async def test_discords_first_answer_says_that_it_was_not_stored(on_discord, server, monkeypatch):
    world = await on_discord()
    await world.drift()
    monkeypatch.setattr(world.ctx.store, "claim", busy)
    result = await server.ana.click(server.card(), label="Approve")
    assert "nothing was done" in answer(result) and not result.followups
    assert await world.states() == ["pending"]
