"""Whatever Discord refuses, the message arrives in some form, and so do the ones after it."""

from dataclasses import replace

import pytest

from driftgate_adapters.chat.discord import answers
from driftgate_core.errors import ChatUnavailable, MessageGone, MessageRejected
from driftgate_core.messages import message as m
from tests.support.discord import answer, labels, text_of

pytestmark = pytest.mark.slow
CARD = m.Message("#6 Drift", (m.text("casino changed"),), buttons=(m.Button("Go", "approve 6"),))
OUTPUT = m.Attachment("out.txt", "first line\n" + "filler\n" * 5000 + "Error: last line")


@pytest.fixture
async def world(on_discord, monkeypatch):
    monkeypatch.setattr(answers, "_FIRST_PAUSE", 0)
    return await on_discord()


@pytest.fixture
def chat(world, server):
    return server.platform.chat


def shown(server):
    return [it for it in server.prod.history(viewer=server.eve) if it.author.bot]


async def posted(chat, delivery):
    return replace(delivery, posted=await chat.post(delivery))


@pytest.mark.parametrize("refusal", [None, (403, 400001), (413, 40005), (413, 0), (400, 50045)])
async def test_a_refused_file_is_sent_as_text_that_outlasts_an_edit(chat, server, refusal):
    server.rules.uploads = refusal
    if not refusal:
        await server.deny("attach_files")
    delivery = await posted(chat, server.delivery(replace(CARD, attachment=OUTPUT)))
    before = text_of(server.card(6))
    await chat.edit(delivery)
    assert all(part in before for part in ("casino", "first line", "last line", "cut short"))
    assert text_of(server.card(6)) == before


async def test_later_cards_appear_after_a_refused_upload(world, server):
    server.rules.uploads = (403, 400001)
    world.network.declared |= {f"r{number}": "x" * 50 for number in range(200)}
    await world.drift()
    await world.drift(a="3")
    assert "refused the file" in server.thread_text() and "Approve" in labels(server.card(2))


async def test_without_embed_links_a_card_is_text_and_still_works(world, server):
    await server.deny("embed_links")
    await world.drift()
    (card,) = (it for it in shown(server) if it.components)
    assert not card.embeds and "#1 Drift" in card.content and "network" in card.content
    await server.ana.click(card, label="Approve")
    await world.work()
    assert "Fixed and verified" in shown(server)[0].content
    (thread,) = server.prod.threads
    assert any("#1 verified" in it.content for it in thread.history(viewer=server.eve))


async def test_a_text_card_leaves_no_old_text_once_embeds_are_allowed(chat, server):
    await server.deny("embed_links")
    delivery = await posted(chat, server.delivery(CARD))
    await server.deny()
    await chat.edit(replace(delivery, message=m.Message("#6 Fixed")))
    assert [text_of(it) for it in shown(server)] == ["#6 Fixed"]


async def test_a_new_push_text_replaces_the_old_and_the_mentions_stay(chat, server):
    delivery = await posted(chat, server.delivery(replace(CARD, push="old", ping=(server.role,))))
    await chat.edit(replace(delivery, message=replace(CARD, push="new")))
    assert server.card(6).content == f"new {server.sre.mention}"


@pytest.mark.parametrize(("word", "title"), [("casino", "#6 Drift"), ("Drift", "#6")])
async def test_a_blocked_card_still_pings_and_says_where_to_read_it(chat, server, word, title):
    server.rules.blocked_word = word
    await chat.post(server.delivery(replace(CARD, ping=(server.role,)), card_of=6))
    (notice,) = shown(server)
    assert f"**{title}**" in notice.content and "/driftgate show 6" in notice.content
    assert server.sent()[-1]["allowed_mentions"]["roles"] == [server.sre.id]
    assert labels(notice) == []


async def test_a_blocked_edit_does_not_leave_the_old_state_showing(chat, server):
    delivery = await posted(chat, server.delivery(CARD, card_of=6))
    server.rules.blocked_word = "casino"
    await chat.edit(replace(delivery, message=replace(CARD, title="#6 Failed")))
    (notice,) = shown(server)
    assert "#6 Failed" in text_of(notice) and "Drift" not in text_of(notice)


async def test_a_thread_whose_name_is_blocked_gets_a_plain_one(chat, server):
    card = await chat.post(server.delivery(CARD))
    server.rules.blocked_word = "Drift"
    await chat.post(server.delivery(m.say("done"), thread=card.thread, parent=CARD))
    assert server.thread(6).name == "driftgate" and "done" in server.thread_text(6)


@pytest.mark.parametrize(("status", "code"), [(403, 50013), (400, 160006), (429, 0)])
async def test_a_thread_that_cannot_be_made_gives_way_to_the_channel(chat, server, status, code):
    card = await chat.post(server.delivery(CARD))
    server.env.inject_error("POST", "*/threads", status=status, code=code, times=None)
    await server.deny("read_message_history")
    await chat.post(server.delivery(replace(m.say("done"), attachment=OUTPUT), thread=card.thread))
    reply = shown(server)[-1]
    assert text_of(reply) == "done" and reply.attachments[0].size == len(OUTPUT.text)


async def test_an_edit_in_a_locked_thread_asks_to_be_posted_again(chat, server):
    card = await chat.post(server.delivery(CARD))
    reply = await posted(chat, server.delivery(m.say("running"), thread=card.thread))
    server.env.inject_error("PATCH", "*/messages/*", status=400, code=50083, times=None)
    server.env.inject_error("PATCH", f"/channels/{card.thread}", status=400, code=160005)
    with pytest.raises(MessageGone):
        await chat.edit(reply)


@pytest.mark.parametrize(
    ("status", "code", "outcome"),
    [
        (403, 50013, ChatUnavailable),
        (403, 50001, ChatUnavailable),
        (404, 10003, ChatUnavailable),
        (400, 40004, ChatUnavailable),
        (400, 50008, ChatUnavailable),
        (403, 0, ChatUnavailable),
        (403, 240000, MessageRejected),
        (400, 50035, MessageRejected),
        (403, 987654, MessageRejected),
    ],
)
async def test_a_message_waits_only_if_no_other_could_pass(chat, server, status, code, outcome):
    server.env.inject_error("POST", "/channels/*/messages", status=status, code=code, times=None)
    with pytest.raises(outcome):
        await chat.post(server.delivery(CARD))


@pytest.mark.parametrize("denied", [(), ("embed_links",)])
async def test_a_lost_post_is_told_from_others_that_look_the_same(chat, server, denied):
    await server.deny(*denied)
    since = server.env.now()
    first, lost, unsent = (server.delivery(CARD, card_of=6, in_doubt_since=since) for _ in range(3))
    await chat.post(first)
    arrived = await chat.post(lost)
    assert await chat.find(replace(lost, message=m.Message("#6 Failed"))) == arrived
    assert await chat.find(unsent) is None


async def test_a_private_answer_is_retried_in_place(world, server):
    server.env.inject_error("PATCH", "/webhooks/*", status=503, times=2)
    assert "network: clean" in answer(await server.ana.slash(server.prod, "driftgate scan"))


async def test_a_refusal_of_a_click_is_retried_then_made_plainer(world, server):
    await world.drift()
    server.env.inject_error("POST", "/interactions/*", status=503)
    server.env.inject_error("POST", "/webhooks/*", status=429)
    server.env.inject_error("POST", "/webhooks/*", status=400, code=50035)
    refused = await server.eve.click(server.card(), label="Approve")
    assert "“approvers”" in answer(refused) and not refused.followups[0].embeds


async def test_with_no_private_route_the_channel_hears_only_that(world, server):
    await server.ana.send_dm("whoami")
    direct = f"/channels/{server.ana.user.dm_channel.id}/messages"
    server.env.inject_error("POST", direct, status=403, code=50007, times=None)
    server.env.inject_error("PATCH", "/webhooks/*", status=401, code=50027, times=None)
    await server.ana.slash(server.prod, "driftgate scan")
    notice = text_of(server.prod.last_message)
    assert "can't get my answer to you" in notice and "network" not in notice


async def test_a_mention_that_cannot_be_answered_in_place_is_answered_directly(world, server):
    await server.deny("send_messages")
    await server.ana.send(server.prod, f"<@{server.platform.client.user.id}> targets")
    assert "network" in text_of(server.ana.user.dm_channel.last_message)
