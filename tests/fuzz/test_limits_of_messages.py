"""The limits on what a message holds, at each and past it."""

import json

import pytest

from driftgate_adapters.chat.discord import buttons, modals
from driftgate_adapters.chat.discord import render as discord
from driftgate_adapters.chat.slack import render as slack
from driftgate_adapters.sinks.notice import notice_of
from driftgate_core.messages import message as m
from driftgate_core.messages.outgoing import Delivery
from tests.fuzz.bench import check_renders
from tests.fuzz.limits import figure, figures
from tests.support.alerting import alert, alerting, send

pytestmark = pytest.mark.usefixtures("capped")


def offering(*commands):
    return m.Message("Choose", buttons=tuple(m.Button("Go", each) for each in commands))


def slack_buttons(message):
    rows = (block for block in slack.message(message, {})["blocks"] if block["type"] == "actions")
    return [button["value"] for row in rows for button in row["elements"]]


def discord_buttons(message):
    view = discord.content(message).get("view")
    return view.children if view else []


async def test_buttons():
    on_discord, on_slack = figures("Buttons on a Discord message")
    commands = [f"run a{number} network" for number in range(on_slack + 1)]
    for most, shown in [(on_discord, discord_buttons), (on_slack, slack_buttons)]:
        for message in (offering(*commands[:most]), offering(*commands[: most + 1])):
            await check_renders(message)
            assert len(shown(message)) == most
    assert commands[-1] in json.dumps(slack.message(offering(*commands), {}))
    assert commands[on_discord] in buttons.lay_out(offering(*commands), 2500).text


async def test_a_buttons_command():
    on_slack, on_discord = figures("A Slack button's command")
    assert slack_buttons(offering("x" * on_slack, "y" * (on_slack + 1))) == ["x" * on_slack]
    assert len(discord_buttons(offering("x" * on_discord))) == 1
    assert not discord_buttons(offering("x" * (on_discord + 100)))
    for length in (on_slack, on_slack + 1, on_discord, on_discord + 100):
        await check_renders(offering("x" * length))


async def test_a_form():
    def form(fields):
        return m.Form("Run", "Go", "run", (), tuple(m.Field(f"f{n}", "F") for n in range(fields)))

    most = figure("A Discord form")
    assert modals.fits(form(most)) and len(modals.modal(form(most)).children) == most
    assert not modals.fits(form(most + 1))
    assert f"f{most}=…" in discord.embeds(modals.to_type(form(most + 1)))[0].description


def test_mentions():
    accounts, roles = figures("Mentions in a Discord message")
    for more in (0, 1):
        ping = [f"discord:{10**19 + n}" for n in range(accounts + more)]
        ping += [f"discord-role:{10**19 + n}" for n in range(roles + more)]
        text = discord.notification(m.Message(push="*" * 5000, ping=tuple(ping)))
        assert (text.count("<@1"), text.count("<@&")) == (accounts, roles) and len(text) <= 2000


def test_a_sinks_message():
    def notice(summary, lines):
        message = m.Message(blocks=(m.text("line"),) * lines, push="x" * summary)
        delivery = Delivery(1, "sink:pager", message, None, None, 0, "nonce", False, *[None] * 4)
        return notice_of(delivery, "", {}, exact=True)

    longest, most = figures("A sink's message")
    whole, cut = notice(longest, most), notice(longest + 1, most + 1)
    assert (whole.summary, whole.details) == ("x" * longest, ("line",) * most)
    assert cut.summary == "x" * (longest - 1) + "…"
    assert cut.details == (*whole.details, "The rest is on the card.")


async def test_a_link_in_an_alert(make_world):
    world = await alerting(make_world, "", top='alerts.link_hosts = ["prom.test"]')
    longest = "http://prom.test/".ljust(figure("A link in an alert"), "x")
    for name, url in [("Fits", longest), ("Long", longest + "x")]:
        await send(world, alert(name) | {"generatorURL": url})
    cards = world.chat.top()
    lines = (line for card in cards for block in card.blocks for line in block.lines)
    assert [span.url for line in lines for span in line if span.url] == [longest]
    assert len(await world.findings()) == 2
    for card in cards:
        await check_renders(card)
