"""What Slack refuses goes in a plainer form, or by another route."""

from dataclasses import replace
from datetime import UTC, datetime

import pytest

from driftgate_adapters.chat.slack import answers, render
from driftgate_core.errors import ChatUnavailable, MessageGone
from driftgate_core.messages import message as m
from driftgate_core.messages.outgoing import Delivery
from tests.support import block_kit
from tests.support.slack import Post
from tests.support.venues import join_slack
from tests.support.world import ANA, PROD

NOW = datetime.now(UTC)
CARD = m.Message("#6 Drift: db (prod)", (m.text("1 to update"),), topic="#6 db (prod)")
FIRST = Delivery(1, PROD, CARD, None, None, 1, "card", False, None, None, None, NOW)
FILE = m.Message(blocks=(m.text("Output"),), attachment=m.Attachment("out.txt", "x" * 4000))
NO_REPLIES = [
    "restricted_action_non_threadable_channel",
    "restricted_action_thread_locked",
    "cannot_reply_to_message",
    "an_error_added_next_year",
]


@pytest.fixture
async def adapter(world, slack, stack, monkeypatch):
    monkeypatch.setattr(answers, "_PAUSES", (0, 0))
    return await join_slack(world, slack, stack)


@pytest.fixture
def chat(adapter):
    return adapter.chat


@pytest.fixture
async def reply(chat):
    thread = (await chat.post(FIRST)).thread
    return replace(FIRST, id=2, nonce="reply", message=m.say("Failed"), thread=thread, parent=CARD)


@pytest.mark.slow
@pytest.mark.parametrize("error", NO_REPLIES)
async def test_a_failed_run_and_later_cards_show_without_threads(world, adapter, slack, error):
    slack.no_replies["CPROD"] = error
    await world.drift(a="2" * 3000)
    world.network.fails_at = "a"
    await world.ok(ANA, "approve 1")
    await world.work()
    assert slack.posts == slack.top() and any(it.file for it in slack.posts)
    assert any("About #1 network (prod):\nana approved #1" in it.text for it in slack.posts)
    assert any("failed" in it.text for it in slack.posts[1:])
    async with world.ctx.store.read() as reader:
        (status,) = await reader.outbox.channel_statuses()
    assert (status.waiting, status.rejected, status.error) == (0, 0, None)


async def test_a_reply_in_the_channel_is_found_again_and_keeps_its_subject(chat, slack, reply):
    slack.no_replies[reply.thread] = "restricted_action_thread_locked"
    slack.faults["chat.postMessage"] = [None, "drop"]
    with pytest.raises(ChatUnavailable) as outage:
        await chat.post(reply)
    assert outage.value.maybe_sent
    slack.faults["conversations.replies"] = ["thread_not_found"]
    found = await chat.find(replace(reply, in_doubt_since=NOW))
    await chat.edit(replace(reply, posted=found, message=m.say("Undone")))
    assert found.ref == found.thread == slack.top()[1].ts
    assert slack.top()[1].text == "About #6 db (prod):\nUndone"


async def test_a_file_in_the_channel_is_found_again(chat, slack, reply):
    slack.no_replies["CPROD"] = "restricted_action_non_threadable_channel"
    posted = await chat.post(replace(reply, message=FILE))
    assert slack.top()[1].file
    assert await chat.find(replace(reply, message=FILE, in_doubt_since=NOW)) == posted
    await chat.post(replace(reply, nonce="next", thread=posted.thread))
    assert "Failed" in slack.top()[2].text


async def test_a_refused_file_does_not_claim_to_be_in_the_thread(chat, slack, reply):
    slack.faults["files.getUploadURLExternal"] = ["file_upload_size_restricted"]
    await chat.post(replace(reply, message=FILE))
    assert slack.posts[1].text.endswith("Cut short here. Slack didn't take it as a file.")


@pytest.mark.parametrize("error", ["edit_window_closed", "cant_update_message", "update_failed"])
async def test_what_cannot_be_edited_is_posted_anew_once_and_pings_nobody(chat, slack, error):
    posted = await chat.post(FIRST)
    slack.no_edits[posted.ref] = error
    fixed = replace(CARD, title="#6 Fixed", ping=("slack:UANA",))
    revised = replace(FIRST, message=fixed, revision=2, posted=posted, in_doubt_since=NOW)
    with pytest.raises(MessageGone):
        await chat.edit(revised)
    slack.faults["chat.postMessage"] = ["drop"]
    with pytest.raises(ChatUnavailable):
        await chat.post(revised)
    again = await chat.post(revised)
    _, new = slack.posts
    assert again.ref == new.ts and "#6 Fixed" in new.text and not new.mentions


async def test_refused_metadata_costs_no_buttons(chat, slack):
    slack.faults["chat.postMessage"] = ["metadata_must_be_sent_from_app"]
    await chat.post(replace(FIRST, message=replace(CARD, buttons=(m.Button("Go", "approve 6"),))))
    assert list(slack.posts[0].buttons) == ["Go"]


async def test_refused_words_leave_the_summary_and_the_commands(chat, slack):
    slack.faults["chat.postMessage"] = ["slack_connect_file_link_sharing_blocked"] * 2
    await chat.post(replace(FIRST, message=replace(CARD, buttons=(m.Button("Go", "approve 6"),))))
    assert slack.posts[0].text.splitlines() == [
        CARD.title,
        "Slack refused the rest of this.",
        "Go: /driftgate approve 6",
    ]


@pytest.mark.parametrize(
    ("error", "calls"),
    [("is_archived", 1), ("message_limit_exceeded", 1), ("restricted_action", 6), ("new_error", 6)],
)
async def test_a_channel_that_takes_nothing_keeps_the_message(chat, slack, reply, error, calls):
    slack.faults["chat.postMessage"] = [error] * 10
    with pytest.raises(ChatUnavailable, match=error):
        await chat.post(reply)
    assert len(slack.faults["chat.postMessage"]) == 10 - calls


@pytest.mark.parametrize("number", [25, 26, 100, 101, 1000])
def test_any_number_of_buttons_fits(number):
    buttons = tuple(m.Button(f"b{it}", f"do thing-{it}") for it in range(number))
    message = m.Message("Actions", buttons=buttons, ping=("slack:UANA",))
    for blocks in ((m.text("line"),) * 60, ()):
        for form in (render.as_text, render.as_summary, render.message):
            rendered = form(replace(message, blocks=blocks), {})
            block_kit.check(**rendered, may_ping={"UANA"})
    post = Post("", "", rendered["blocks"])
    assert len(post.buttons) == min(number, 100)
    assert ("b100: /driftgate do thing-100" in post.text) == (number > 100)


@pytest.mark.parametrize(("length", "labels"), [(2000, ["Long", "Go"]), (2001, ["Go"])])
def test_a_command_too_long_for_a_button_is_shown_to_type(length, labels):
    buttons = (m.Button("Long", "x" * length), m.Button("Go", "approve 6"))
    rendered = render.message(replace(CARD, buttons=buttons), {})
    block_kit.check(**rendered)
    post = Post("", "", rendered["blocks"])
    assert list(post.buttons) == labels and ("x" * length in post.text) == (length > 2000)


@pytest.mark.parametrize(
    ("by_url", "ephemeral", "channel", "has_blocks"),
    [
        ([(503, "")] * 2, ["not_in_channel"], "CPROD", True),
        ([(400, "invalid_blocks")], ["not_in_channel"], "CPROD", False),
        ([(404, "expired_url")], ["internal_error", "drop"], "CPROD", True),
        ([(404, "expired_url")], ["invalid_blocks"], "CPROD", False),
        ([(404, "expired_url")], ["user_not_in_channel"], "UANA", True),
        ([(500, "")] * 3, ["fatal_error"] * 3, "UANA", True),
    ],
)
async def test_a_private_answer_arrives(adapter, slack, by_url, ephemeral, channel, has_blocks):
    slack.faults |= {"response_url": [*by_url], "chat.postEphemeral": [*ephemeral]}
    await slack.slash("UANA", "whoami")
    await adapter.pending.finished()
    answer = [*slack.private, *slack.posts][-1]
    assert "You are" in answer.text and slack.top() == []
    assert (answer.channel, bool(answer.blocks)) == (channel, has_blocks)


async def test_a_mention_in_a_locked_thread_is_answered_in_the_channel(adapter, slack, reply):
    slack.no_replies["CPROD"] = "cannot_reply_to_message"
    await slack.mention("UANA", "status", thread=reply.thread)
    await slack.mention("UANA", "no-such-verb", thread=reply.thread)
    await adapter.pending.finished()
    assert "Status" in slack.top()[1].text and len(slack.posts) == 2
    assert "isn't a command" in slack.private[0].text


async def test_an_answer_for_a_home_tab_that_fails_goes_by_direct_message(adapter, slack):
    slack.faults["views.publish"] = ["internal_error"]
    button = {"type": "button", "action_id": "driftgate:0", "value": "whoami"}
    await slack.click("UANA", Post("", ""), button)
    await adapter.pending.finished()
    assert "You are" in slack.top("UANA")[0].text
