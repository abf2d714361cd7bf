"""The clock starts on a Tuesday in January, at 03:00 UTC."""

from datetime import UTC, datetime

import pytest

from driftgate_bot.config.policy import WindowTable
from tests.support.fakes import words
from tests.support.world import ANA, BOB, NOBODY, OLGA

RESTART = "run restart network workload=deployment/web"
NIGHTLY = 'freezes = [{ from = "04:00", to = "05:00", reason = "backups" }]'


async def test_a_freeze_stops_every_tier_but_not_break_glass(world):
    await world.drift()
    await world.ok(OLGA, "freeze Prod 2H the big sale")
    await world.flush()
    card = world.chat.top()[0]
    assert "Frozen until 7 Jan 05:00 UTC: the big sale" in words(card)
    assert [it.label for it in card.buttons[:3]] == [
        "Approve for later…",
        "Decline…",
        "Break glass…",
    ]
    assert await world.refused(ANA, "approve 1") == "frozen"
    assert (await world.run(RESTART)).state == "pending"
    assert "Frozen until" in words((await world.ok(ANA, "status")).message)

    await world.ok(ANA, "break-glass 1 --reason outage")
    await world.work()
    assert await world.states() == ["verified", "pending"]


@pytest.mark.parametrize("how", ["unfreeze", "time"])
async def test_nothing_approved_earlier_starts_when_it_lifts(world, how):
    await world.drift()
    await world.ok(ANA, "approve 1")
    await world.ok(OLGA, "freeze prod 1h sale")
    if how == "time":
        world.clock.advance(hours=1)
    else:
        await world.ok(BOB, "unfreeze prod")
    assert await world.work() == [] and (await world.proposal()).votes == ()
    assert "Frozen" not in words(world.chat.top()[0])
    assert (await world.approve()).state == "verified"


async def test_a_window_comes_and_goes_by_the_clock(make_world):
    world = await make_world(prod=NIGHTLY)
    await world.drift()
    world.clock.advance(hours=1)
    assert await world.refused(ANA, "approve 1") == "frozen"
    assert "only break-glass" in str((await world.say(ANA, "unfreeze prod")).refusal)
    world.clock.advance(hours=1)
    assert (await world.approve()).state == "verified"


async def test_a_window_that_passed_while_no_worker_ran_still_counts(make_world):
    world = await make_world(prod=NIGHTLY)
    await world.drift()
    await world.ok(ANA, "approve 1")
    world.clock.advance(hours=3)
    assert await world.work() == [False] and await world.states() == ["pending"]


async def test_freezes_that_touch_end_together(make_world):
    world = await make_world(prod=NIGHTLY)
    assert (
        (await world.ok(ANA, "freeze prod 1h x"))
        .data["freeze"]["until"]
        .startswith("2025-01-07T05:00")
    )


@pytest.mark.parametrize(
    ("who", "typed", "code"),
    [
        (NOBODY, "freeze prod 2h x", "forbidden"),
        (OLGA, "unfreeze prod", "forbidden"),
        (OLGA, "freeze prod 1s so that it ends", "forbidden"),
        (ANA, "freeze staging 2h x", "not_found"),
        (ANA, "freeze prod 2 hours x", "usage"),
        (ANA, "freeze prod 2h", "usage"),
        (ANA, "freeze prod 999d x", "usage"),
    ],
)
async def test_who_may_and_how(world, who, typed, code):
    await world.ok(ANA, "freeze prod 1h x")
    assert await world.refused(who, typed) == code


@pytest.mark.parametrize(
    ("opens", "closes", "now", "until"),
    [
        ("Fri 17:00", "monday 8:00", (3, 8, 12), (3, 10, 12)),  # Over a change of the clocks.
        ("Fri 17:00", "Mon 08:00", (3, 7, 21), None),
        ("Fri 17:00", "Mon 08:00", (3, 7, 22), (3, 10, 12)),
        ("22:00", "06:00", (1, 7, 10), (1, 7, 11)),
        ("22:00", "06:00", (1, 7, 11), None),
        ("Dec 20 00:00", "Jan 3 00:00", (1, 1, 0), (1, 3, 5)),
    ],
)
def test_a_window_follows_its_time_zone(opens, closes, now, until):
    table = WindowTable.model_validate(
        {"from": opens, "to": closes, "timezone": "America/New_York"}
    )
    expected = until and datetime(2025, *until, tzinfo=UTC)
    assert table.window.open_until(datetime(2025, *now, tzinfo=UTC)) == expected
