"""Who a Discord message notifies, and what their phone shows."""

from dataclasses import replace

import pytest

from driftgate_adapters.chat.discord import render
from driftgate_core.messages import message as m
from tests.support.discord import text_of

PAGE = m.Message("#6 Failed", (m.text("It broke."),), push="db_1 (prod): #6 failed @everyone")


@pytest.fixture
async def chat(on_discord, server):
    await on_discord()
    return server.platform.chat


async def test_only_the_first_post_notifies_and_only_those_named(chat, server):
    ping = (f"discord:{server.ana.id}", server.role, "slack:UBOB", "sink:pager")
    page = server.delivery(replace(PAGE, ping=ping))
    page = replace(page, posted=await chat.post(page))
    await chat.edit(replace(page, message=replace(page.message, title="#6 Taken")))
    (shown,) = server.top()
    assert text_of(shown).startswith(f"{PAGE.push} <@{server.ana.id}> {server.sre.mention}\n")
    await shown.delete()
    await chat.post(page)

    first, *later = (it["allowed_mentions"] for it in server.sent())
    assert first == {"parse": [], "users": [server.ana.id], "roles": [server.sre.id]}
    assert later == [{"parse": []}] * 2


async def test_a_reply_that_also_goes_in_the_channel_notifies_once(chat, server):
    card = await chat.post(server.delivery(m.Message("#6 Drift")))
    page = replace(PAGE, ping=(server.role,))
    await chat.post(server.delivery(page, thread=card.thread, broadcast=True))
    assert sum("roles" in it["allowed_mentions"] for it in server.sent()) == 1


async def test_a_link_leads_to_the_message(chat, server):
    posted = await chat.post(server.delivery(PAGE))
    assert await chat.link(server.channel, posted) == server.top()[0].jump_url
    assert await chat.link("discord:5", posted) == ""


def test_the_push_text_is_escaped_and_fits_with_any_number_of_pings():
    assert render.notification(PAGE) == r"db\_1 (prod): #6 failed \@everyone"
    assert render.notification(m.Message("Routine")) == ""
    assert render.notification(m.Message("Urgent", ping=("discord:1",))) == "Urgent <@1>"
    crowd = [f"{kind}:{10**19 + n}" for kind in ("discord", "discord-role") for n in range(150)]
    assert len(render.notification(m.Message(push="*" * 5000, ping=tuple(crowd)))) <= 2000


@pytest.mark.slow
async def test_doctor_checks_a_role_that_is_only_escalated_to(on_discord, server):
    await on_discord(prod='escalate = [{ after = "5m", to = ["ROLE", "discord:6"] }]')
    await server.deny("mention_everyone")
    failed = [it.name async for it in server.platform.checkup() if it.result != "ok"]
    assert failed == [server.role]
