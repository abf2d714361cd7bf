import asyncio

import jsonschema
import pytest

from driftgate_adapters.chat.platform import addressed
from driftgate_adapters.chat.slack import render
from driftgate_adapters.chat.slack.manifest import manifest
from driftgate_adapters.chat.slack.typed import as_typed
from driftgate_core.messages import message as m
from tests.support import block_kit, slack_manifest
from tests.support.fakes import words
from tests.support.slack import MANIFEST, SCOPES
from tests.support.world import ANA, PROD


@pytest.fixture
async def world(on_slack):
    return await on_slack()


@pytest.fixture
async def card(world, slack):
    await world.drift()
    card = await slack.card("#1 Drift")
    await slack.until(lambda: "Full plan" in slack.thread_text(card))
    return card


async def until_unreachable(world, channel=PROD):
    """Returns when the outbox has given up on the channel for now."""
    while True:
        async with world.ctx.store.read() as reader:
            if any(
                it.name == channel and it.error for it in await reader.outbox.channel_statuses()
            ):
                return


async def test_a_click_runs_the_fix_and_the_thread_tells_the_story(world, slack, card):
    assert "1 approval from ana, bob, cli:cy, the sre group or Cy" in card.text
    await slack.click("UANA", card, "Approve")
    await slack.until(lambda: "#1 verified" in slack.thread_text(card))
    assert slack.top() == [card] and "Fixed and verified" in card.text and not card.buttons
    order = ["Full plan", "ana approved #1", "The run of #1 ended", "Output of #1", "#1 verified"]
    assert all(part in post.text for part, post in zip(order, slack.thread(card), strict=True))
    assert slack.private == []


async def test_twenty_clicks_and_a_repeated_delivery_make_one_run(world, slack, card):
    button = card.buttons["Approve"]
    clicks = await asyncio.gather(*(slack.click(it, card, button) for it in ["UANA", "UBOB"] * 10))
    await slack.until(lambda: "verified" in card.text and len(slack.private) == 19)
    await slack.deliver("interactive", clicks[0])
    await slack.slash("UANA", "whoami")
    await slack.told("UANA", "You are")
    assert len(world.network.applies) == 1 and len(slack.private) == 20


async def test_a_refusal_goes_only_to_the_person_refused(world, slack, card):
    before = len(slack.posts)
    await slack.click("UOLGA", card, "Approve")
    await slack.mention("UEVE", "approve", thread=card.ts)
    await slack.told("UOLGA", "must be listed under “approvers”")
    await slack.told("UEVE", "must be listed under “approvers”")
    assert len(slack.posts) == before and "Approve" in card.buttons


async def test_a_mention_in_the_thread_needs_no_id(world, slack, card):
    await slack.mention("UBOB", "  Approve", thread=card.ts)
    await slack.card("Fixed and verified")


async def test_a_retried_event_is_answered_once_and_an_edit_not_at_all(world, slack):
    event = await slack.mention("UEVE", "status")
    await slack.deliver("events_api", event)
    await slack.mention("UEVE", "status", edited={"user": "UEVE"})
    await slack.until(lambda: slack.posts)
    await slack.slash("UEVE", "status")
    await slack.told("UEVE", "Status")
    assert [it.thread_ts for it in slack.posts] == [event["event"]["ts"]]


async def test_a_user_group_grants_a_role_until_the_run_starts(on_slack, slack):
    world = await on_slack(prod="approvals = 2")
    slack.groups["SSRE"] = ["UDEE"]
    await world.drift()
    card = await slack.card("#1")
    await slack.click("UDEE", card, "Approve")
    await slack.card("Approved by: Dee")
    slack.groups["SSRE"] = []
    await slack.click("UANA", card, "Approve")
    await slack.card("votes are no longer enough")
    assert world.network.applies == [] and "Dee" not in card.text


@pytest.mark.parametrize(
    "profile",
    [{"is_restricted": True}, {"team_id": "TELSEWHERE"}, {"is_bot": True}, {"deleted": True}],
)
async def test_guests_outsiders_and_bots_get_nothing_from_a_group(world, slack, card, profile):
    slack.groups["SSRE"], slack.users["UDEE"] = ["UDEE"], profile
    await slack.click("UDEE", card, "Approve")
    await slack.told("UDEE", "has no access")


async def test_taking_an_approvers_name_grants_nothing(world, slack, card):
    slack.users["UEVE"] = {"name": "ana", "real_name": "ana", "profile": {"display_name": "UANA"}}
    await slack.click("UEVE", card, "Approve")
    await slack.told("UEVE", "slack:UEVE isn't")


async def test_when_slack_cannot_say_who_someone_is_only_ids_count(world, slack, card):
    slack.groups["SSRE"] = ["UDEE"]
    slack.faults["users.info"] = ["fatal_error"] * 5
    await slack.click("UDEE", card, "Approve")
    await slack.told("UDEE", "couldn't be checked")
    await slack.click("UANA", card, "Approve")
    await slack.card("Fixed and verified")


async def test_declining_asks_for_a_reason(world, slack, card):
    view = await slack.form("UANA", card, "Decline…")
    assert await world.states() == ["pending"]
    assert await slack.submit(view, reason="--plan <!here> isn't a flag") == {}
    await slack.card("Declined by ana: --plan <!here> isn't a flag")


async def test_break_glass_takes_the_targets_name_in_a_form(world, slack):
    world.network.declared["a"] = None
    await world.scan()
    card = await slack.card("DESTROY a")
    assert "Approve" not in card.buttons
    await slack.click("UCY", card, "Break glass…")
    await slack.told("UCY", "“break_glass”")
    assert slack.views == []
    view = await slack.form("UANA", card, "Break glass…")
    wrong = await slack.submit(view, reason="outage", confirm="sandbox")
    assert wrong["response_action"] == "errors" and "network" in wrong["errors"]["confirm"]
    assert await slack.submit(view, reason="outage", confirm="network ") == {}
    assert "Why: outage" in (await slack.card("Break-glass on #1")).text
    await slack.card("Fixed and verified")


async def test_an_actions_form_names_the_field_that_is_wrong(world, slack):
    await slack.slash("UOLGA", "actions")
    view = await slack.form("UOLGA", await slack.told("UOLGA", "Actions"), "scale…")
    wrong = await slack.submit(view, workload="deployment/web --all", replicas="3")
    assert list(wrong["errors"]) == ["workload"] and world.network.orders == []
    assert await slack.submit(view, workload="deployment/web", replicas="3") == {}
    await slack.card("#1 Proposed scale")


async def test_a_form_that_fails_to_open_says_what_to_type(world, slack, card):
    slack.faults["views.open"] = ["expired_trigger_id"]
    await slack.click("UANA", card, "Decline…")
    await slack.told("UANA", "type “decline 1”")


async def test_a_private_list_turns_its_own_pages(world, slack):
    world.network.declared |= {f"r{number}": "1" for number in range(20)}
    await world.scan()
    await slack.slash("UEVE", "findings")
    answer = await slack.told("UEVE", "Page 1")
    await slack.click("UEVE", answer, "Next page")
    await slack.until(lambda: "F20" in answer.text)


async def test_a_scan_says_at_once_that_it_has_begun(world, slack):
    await slack.slash("UOLGA", "scan <http://network|network>")
    await slack.told("UOLGA", "network: clean")
    assert "Scanning network" in slack.private[0].text


async def test_five_hundred_changes_make_one_card_and_a_file(world, slack):
    world.network.declared |= {f"{'long-name-' * 30}{it}": "x" * 3001 for it in range(497)}
    world.network.declared["b"] = None
    await world.drift(a="y" * 4001)
    card = await slack.card("1 to destroy, 498 to update")
    (plan,) = await slack.until(lambda: slack.thread(card))
    assert card.text.index("DESTROY b") < card.text.index("~ update") and len(card.text) < 3000
    assert len(card.buttons) == 7 and slack.top() == [card]
    assert plan.file and plan.text.count("~ update") == 498 and "y" * 4001 in plan.text
    await slack.slash("UANA", "show 1")
    await slack.told("UANA", "#1 Drift")


@pytest.mark.parametrize("error", ["missing_scope", "file_type_not_allowed"])
async def test_a_file_that_slack_will_not_take_goes_as_text(world, slack, error):
    slack.faults["files.completeUploadExternal"] = [error]
    await world.drift(a="y" * 4001)
    card = await slack.card("#1")
    await slack.until(lambda: "Cut short" in slack.thread_text(card))


async def test_hostile_names_are_shown_as_typed_and_ping_nobody(world, slack):
    name = 'x["<!channel> @everyone ```*a* <https://evil.example|b> &amp;"]'
    world.network.declared[name] = "<@UANA>"
    world.network.fails_at = name
    await world.scan()
    card = await slack.card(name)
    await slack.click("UANA", card, "Approve")
    await slack.card("#1 failed")
    await slack.mention("UANA", "findings")
    await slack.until(lambda: "Findings" in slack.posts[-1].text and name in slack.posts[-1].text)


async def test_a_rate_limit_is_waited_out_with_nothing_lost_or_doubled(world, slack):
    slack.faults["chat.postMessage"] = [("429", 7)]
    await world.drift()
    await until_unreachable(world)
    world.clock.advance(seconds=6)
    await world.server.tick()
    await world.server.deliveries.finished()
    assert slack.posts == []
    world.clock.advance(seconds=1)
    await slack.until(lambda: len(slack.posts) == 2)
    assert len(slack.top()) == 1


@pytest.mark.parametrize(
    ("method", "earlier", "value"),
    [
        ("chat.postMessage", 0, "2"),
        ("chat.postMessage", 1, "2"),
        ("files.completeUploadExternal", 0, "2" * 3000),
    ],
    ids=["card", "reply", "file"],
)
async def test_a_send_with_no_answer_is_looked_for_and_not_repeated(
    world, slack, method, earlier, value
):
    slack.faults[method] = [None] * earlier + ["drop"]
    await world.drift(a=value)
    await until_unreachable(world)
    world.clock.advance(seconds=2)
    await world.ok(ANA, "decline 1")
    card = await slack.card("Declined")
    await slack.until(lambda: "#1 declined" in slack.thread_text(card))
    assert len(slack.posts) == 3


async def test_a_channel_that_rejects_the_bot_holds_up_no_other(on_slack, slack):
    world = await on_slack(channels=["slack:CSHUT", PROD])
    await world.drift()
    await slack.click("UANA", await slack.card("#1"), "Approve")
    await slack.card("Fixed and verified")
    status = words((await world.ok(ANA, "status")).message)
    assert "slack:CSHUT can't be reached" in status and "Invite the bot" in status
    slack.channels.add("CSHUT")
    world.clock.advance(minutes=1)
    late = await slack.card("Fixed and verified", "CSHUT")
    await slack.until(lambda: "#1 verified" in slack.thread_text(late))
    assert "CSHUT" not in words((await world.ok(ANA, "status")).message)


async def test_a_message_that_slack_rejects_holds_up_no_other(world, slack):
    slack.faults["chat.postMessage"] = [None, *["invalid_arguments"] * 6]
    await world.drift()
    await world.ok(ANA, "decline 1")
    await slack.until(lambda: any("#1 declined" in it.text for it in slack.posts))
    assert "rejected 1 message" in words((await world.ok(ANA, "status")).message)


async def test_a_card_whose_blocks_are_rejected_goes_as_text(world, slack):
    slack.faults["chat.postMessage"] = ["invalid_blocks"]
    await world.drift(a="<!here>")
    card = await slack.card("Approve: /driftgate approve 1")
    await slack.until(lambda: "Full plan" in slack.thread_text(card))


async def test_a_sentence_about_a_command_does_not_run_it(world, slack, card):
    await slack.mention("UANA", "approve 1", before="Please do NOT run ")
    await slack.told("UANA", "Nothing was done")
    assert await world.states() == ["pending"]


async def test_the_home_tab_shows_what_awaits_each_person(on_slack, slack):
    world = await on_slack(prod="approvals = 2")
    await world.drift()
    assert "Nothing is waiting for you" in (await slack.open_home("UOLGA")).text
    assert "network" not in (await slack.open_home("UEVE")).text
    home = await slack.open_home("UANA")
    assert "1 proposal waiting for you" in home.text and "~ update a" in home.text
    await slack.click("UANA", home, "Approve")
    await slack.until(lambda: "Nothing is waiting for you" in home.text)
    assert "1 more approval" in (await slack.open_home("UBOB")).text


async def test_a_reminder_pings_the_named_group_and_nobody_else(on_slack, slack):
    world = await on_slack(prod='ping = "slack-group:SSRE"')
    await world.drift()
    card = await slack.card("#1")
    slack.may_ping = {"SSRE"}
    world.clock.advance(hours=3)
    await slack.until(lambda: "still needs" in slack.thread_text(card))
    assert slack.thread(card)[-1].mentions == ["SSRE"]


async def test_a_deleted_card_comes_back_when_it_next_changes(world, slack, card):
    slack.posts.clear()
    await world.ok(ANA, "approve 1")
    again = await slack.card("Fixed and verified")
    await slack.until(lambda: "#1 verified" in slack.thread_text(again))


@pytest.mark.parametrize("over", [-1, 0, 1])
@pytest.mark.parametrize("character", ["x", "🔥", "&"])
def test_content_at_each_limit_is_rendered_within_it(character, over):
    def long(limit):
        return character * (limit + over)

    blocks = (m.verbatim(long(3000)), m.text(long(3000)), m.footnote(long(3000)))
    blocks += (m.text("line"),) * (50 + over)
    button = m.Button(long(75), "approve 1")
    rendered = render.message(m.Message(long(150), blocks, m.Tone.DANGER, (button,)), {})
    block_kit.check(rendered["blocks"], rendered["text"])
    assert rendered["blocks"][-1]["elements"][0]["value"] == "approve 1"
    form = m.Form(long(24), long(24), "decline 1", blocks, (m.Field("reason", long(2000)),))
    block_kit.check_modal(render.modal(form, {}, {}))


@pytest.mark.parametrize(
    ("delivered", "typed"),
    [
        ("<@UBOT> scan <http://db.prod|db.prod>", "scan db.prod"),
        ("hey <@UBOT|driftgate>: scan <http://evil.example|db.prod>", "scan db.prod"),
        ("<@UBOT> scan <https://db.prod|db.prod>", "scan db.prod"),
        ("<@UBOT> to=<http://a.io/x|a.io/x>", "to=a.io/x"),
        ("<@UBOT> to=<https://a.io/x|a.io/x>", "to=https://a.io/x"),
        ("<@UBOT> to=<http://www.a.io/x/y/z|a.io/x/…/z>", "to=http://www.a.io/x/y/z"),
        (
            "<@UBOT> to=<https://a.io/x?p=1&amp;q=2|https://a.io/x?p...>",
            "to=https://a.io/x?p=1&q=2",
        ),
        ("<@UBOT> to=<https://evil.example/x/z|a.io/…/z>", "to=a.io/…/z"),
        ("status <@UBOT>", "status"),
        ("<@UBOT> decline ask <mailto:a@b.c|a@b.c> &amp; <@U2>", "decline ask a@b.c & @U2"),
        ("<@UBOT> decline &lt;!here&gt; &amp;lt;", "decline <!here> &lt;"),
    ],
)
def test_slacks_markup_is_undone(delivered, typed):
    assert as_typed(addressed(delivered, "UBOT")[0]) == typed


async def test_payloads_from_an_enterprise_workspace_are_understood(world, slack):
    """Its users' IDs start with W, and its payloads have fields that the stand-in leaves out."""
    slack.channels.add("C111")
    app = {"token": "unused", "api_app_id": "A111"}
    workspace = {"team_id": "T111", "enterprise_id": "E111"}
    typed = {"command": "/infra", "text": "Hi", "user_id": "W111", "channel_id": "C111"}
    names = {"user_name": "wen", "channel_name": "ops", "enterprise_name": "Acme Inc"}
    await slack.deliver(
        "slash_commands", app | workspace | typed | names | slack.interaction("W111", "C111")
    )
    await slack.told("W111", "“Hi” isn't a command")

    mention = {"type": "app_mention", "user": "W222", "team": "T111", "channel": "C111"}
    mention |= {"text": "<@W111> Good morning!", "client_msg_id": "m-1"}
    mention |= {"ts": "1736218800.000100", "event_ts": "1736218800.000100"}
    callback = {"type": "event_callback", "event_id": "Ev1", "event_time": 1736218800}
    await slack.deliver(
        "events_api", app | workspace | callback | {"event": mention, "authed_users": ["W111"]}
    )
    await slack.told("W222", "isn't a command")

    button = {"type": "button", "block_id": "b1", "action_id": "driftgate:0", "value": "whoami"}
    button |= {"text": {"type": "plain_text", "text": "Me"}, "action_ts": "1736218860.000100"}
    message = {"type": "message", "message_ts": "1.2", "channel_id": "C111", "is_ephemeral": True}
    click = {
        "type": "block_actions",
        "user": {"id": "W111", "username": "wen", "team_id": "T111"},
        "team": {"id": "T111", "enterprise_id": "E111", "enterprise_name": "Acme Inc"},
        "channel": {"id": "C111", "name": "ops"},
        "container": message,
        "actions": [button],
    }
    await slack.deliver("interactive", app | click | slack.interaction("W111", "C111"))
    await slack.told("W111", "You are slack:W111")


@pytest.mark.parametrize("url", [None, "https://bot.example.com"])
def test_the_manifest_is_within_slacks_limits(url):
    jsonschema.validate(manifest(url), slack_manifest.SCHEMA)


def test_the_manifest_asks_for_no_scope_that_goes_unused():
    used = {*SCOPES.values(), "groups:history", "commands", "app_mentions:read"}
    assert set(MANIFEST["oauth_config"]["scopes"]["bot"]) == used
