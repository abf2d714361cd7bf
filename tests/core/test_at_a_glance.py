"""Cards and answers say what is so now, once, and by name."""

from driftgate_core.messages import plan_text
from driftgate_core.messages.message import Style
from driftgate_core.model.plan import NOT_YET_KNOWN, Action, Cause, Change, Diff
from tests.support.alerting import alert, alerting, send
from tests.support.fakes import words
from tests.support.on_call import critical, on_call
from tests.support.world import ANA, OLGA


async def storm(make_world):
    world = await alerting(make_world, "")
    await send(world, *(alert("Slow", instance=f"h{n}", severity="warning") for n in range(9)))
    return world


async def card_after(world, command):
    await world.ok(ANA, command)
    await world.triage()
    return world.chat.top()[0]


async def test_an_alert_on_many_hosts_is_named_once(make_world):
    world = await storm(make_world)
    assert words(world.chat.top()[0]).count("The disk is full") == 1
    handover = words((await world.ok(ANA, "handover")).message)
    assert handover.count("Slow") == 1 and "8 more like it" in handover


async def test_a_card_shows_what_is_snoozed_on_it(make_world):
    world = await storm(make_world)
    card = await card_after(world, "mute F1 F2")
    assert "snoozed or muted: 2" in words(card) and "h0" not in words(card)
    card = await card_after(world, "snooze F1-F9 2h disk swap")
    assert card.title == "Snoozed: Slow on api (prod)"
    assert "Still open: Slow (9 alerts)" in words(card) and "disk swap" in words(card)
    (unmute,) = card.buttons
    assert len((await world.ok(ANA, unmute.command)).data["holds"]) == 9


async def test_a_bare_ack_names_what_waits_for_an_answer(make_world):
    world = await on_call(make_world)
    await send(world, critical())
    assert "“take F1” for api (prod): PaymentsDown" in str((await world.say(ANA, "ack")).refusal)


async def test_a_refusal_lets_chat_name_who_can_approve(world):
    await world.drift()
    (spans,) = (await world.say(OLGA, "approve 1")).message.blocks[0].lines
    named = [span.text for span in spans if span.style is Style.WHO]
    assert named == ["slack-group:SSRE", "slack:UCY"]


async def test_cancel_says_that_it_only_withdrew_the_approval(world):
    await world.drift()
    await world.ok(ANA, "approve 1 at 03:02")
    assert "approval is withdrawn" in words((await world.ok(ANA, "cancel 1")).brief)


def test_replacing_a_half_made_object_shows_no_hashes():
    diffs = (Diff("id", f'"{"ab" * 20}"', NOT_YET_KNOWN),)
    replaced = Change("local_file.db", Action.REPLACE, Cause.CODE, "", diffs)
    assert plan_text.short([replaced]) == "-/+ DESTROY and recreate local_file.db"


async def test_a_card_is_as_before_once_its_snooze_ends(make_world):
    world = await storm(make_world)
    before = world.chat.top()[0]
    await card_after(world, "snooze F1-F9 2h")
    assert await card_after(world, "unmute F1-F9") == before


async def test_the_time_that_a_freeze_suggests_is_accepted(world):
    await world.drift()
    await world.ok(ANA, "freeze prod 90s release")
    assert "from Tue 7 Jan 03:02 UTC on" in str((await world.say(ANA, "approve 1 in 1m")).refusal)
    await world.ok(ANA, "approve 1 at 03:02")


async def test_status_gives_an_alert_on_many_hosts_one_row(make_world):
    world = await storm(make_world)
    assert words((await world.ok(ANA, "status")).message).count("Slow") == 1
