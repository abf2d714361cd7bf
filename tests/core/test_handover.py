"""Owners, notes and the handover."""

import pytest

from tests.support.alerting import alert, send
from tests.support.fakes import words
from tests.support.on_call import critical, on_call
from tests.support.world import ANA, BOB, NOBODY, OLGA, STAGING


async def test_the_owner_and_notes_are_on_the_card_and_outlive_a_new_plan(world):
    await world.drift()
    await world.ok(OLGA, "take #1")
    await world.ok(BOB, "note 1 2 people are asking the DBA")
    await world.drift(a="3")
    shown = (await world.ok(ANA, "show 2")).data["proposal"]
    assert (shown["owner"], shown["notes"][0]["text"]) == (OLGA, "2 people are asking the DBA")
    assert f"Owner: {OLGA}" in words(world.chat.top()[-1])
    assert (await world.ok(ANA, "take 1")).data["proposal"]["id"] == 2


async def test_an_alert_is_taken_from_its_thread(make_world):
    night = await on_call(make_world)
    await send(night, critical())
    await night.ok(ANA, "take", thread="1")
    await night.ok(ANA, "note the vendor knows", thread="1")
    await night.flush()
    card = words(night.chat.top()[0])
    assert "Owner: ana" in card and "the vendor knows" in card


@pytest.mark.parametrize(
    ("who", "command", "code"),
    [
        (NOBODY, "take 1", "forbidden"),
        (NOBODY, "note F1 hello", "forbidden"),
        (ANA, "take 9", "not_found"),
        (ANA, "take network", "not_found"),
        (ANA, "assign 1 nobody", "not_found"),
        (ANA, "note 1 " + "x" * 501, "usage"),
    ],
    ids=range(6),
)
async def test_what_is_refused_changes_nothing(world, who, command, code):
    await world.drift()
    assert await world.refused(who, command) == code
    proposal = await world.proposal()
    assert (proposal.owner, proposal.notes) == (None, ())


@pytest.mark.parametrize("typed", ["bob", "@Bob", "@UBOB", "slack:UBOB", "UBOB"])
async def test_a_person_is_named_in_any_usual_way(world, typed):
    await world.drift()
    assert (await world.ok(ANA, f"assign 1 {typed}")).data["proposal"]["owner"] == BOB


async def test_the_handover_lists_the_shift_and_who_has_what(make_world):
    night = await on_call(make_world)
    await night.drift(b="2")
    await night.ok(ANA, "decline 1 keep until Monday")
    night.network.fails_at = "a"
    await night.drift(a="2")
    await night.approve(2)
    await night.ok(BOB, "take 2")
    await night.drift(a="3")
    await send(night, critical(), alert("Slow", severity="warning"))
    await night.ok(ANA, "snooze Slow 2h known")
    await night.ok(ANA, "freeze prod 1h release")

    reply = await night.ok(OLGA, "handover prod")
    said = words(reply.message)
    for fact in (
        "#2 failed, may be partly changed. bob has it.",
        "PaymentsDown is critical",
        "#3 on network expires",
        "#1 network, declined by ana: keep until Monday",
        "Slow (alert) snoozed by ana",
        "release",
    ):
        assert fact in said
    assert [each["id"] for each in reply.data["waiting"]] == reply.data["expiring"] == [3]
    elsewhere = await night.ok(OLGA, "handover", channel=STAGING)
    assert "Nothing is waiting" in words(elsewhere.message)


@pytest.mark.parametrize("verb", ["status", "handover"])
async def test_it_is_shared_to_the_channel_only_when_asked(world, verb):
    (button,) = (await world.ok(ANA, verb)).message.buttons
    await world.flush()
    assert world.chat.top() == []
    await world.ok(ANA, button.command, clicked=True)
    await world.flush()
    assert "Shared by ana" in words(*world.chat.top())
    assert await world.refused("cli:ana", button.command) == "usage"


@pytest.mark.parametrize("where", ["network", "Prod"])
async def test_taking_a_target_or_an_environment_puts_the_name_on_its_cards(world, where):
    world.network.declared["b"] = None
    await world.scan()
    await world.ok(OLGA, f"take {where}")
    (incident,) = (await world.ok(ANA, "status")).data["incidents"]
    assert incident["owner"] == (await world.proposal()).owner == OLGA
