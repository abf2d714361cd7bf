"""Approving for later. The clock starts on Tuesday 7 January 2025, at 03:00 UTC."""

from datetime import UTC, datetime

import pytest

from driftgate_bot.config.windows import read_window
from driftgate_core.errors import Refusal
from driftgate_core.model.actor import Actor
from driftgate_core.policy.when import FURTHEST, read
from driftgate_core.workflows.run.follow import wait_or_run
from tests.support.fakes import words
from tests.support.world import ANA, BOB, CY, OLGA, fake_estate

WINDOW = 'windows = ["Wed 02:00-04:00 Europe/Berlin"]'


def utc(text):
    return datetime.fromisoformat(f"2025-{text}").replace(tzinfo=UTC)


def skips(world):
    return [each for each in world.chat.top() if "skipped" in each.title]


async def after(world, **span):
    world.clock.advance(**span)
    await world.work()
    return await world.proposal()


@pytest.mark.parametrize(
    ("typed", "start"),
    [
        ("at 02:00", "01-08 01:00"),
        ("AT 4:30", "01-07 03:30"),
        ("at 2 pm", "01-07 13:00"),
        ("at 12am", "01-07 23:00"),
        ("tomorrow at 05:00", "01-08 04:00"),
        ("at Tue 02:00", "01-14 01:00"),
        ("at 2025-01-09 02:00 utc", "01-09 02:00"),
        ("at 02:00 america/new_york", "01-07 07:00"),
        ("at 2025-01-09T02:00:00+02:00", "01-09 00:00"),
        ("in 1 hour 30 mins", "01-07 04:30"),
    ],
)
def test_a_time_is_read_in_the_persons_zone(typed, start):
    assert read(typed, utc("01-07 03:00"), "Europe/Berlin").start == utc(start)


@pytest.mark.parametrize(
    ("typed", "now", "why"),
    [
        ("at 02:30", "03-29 12:00", "is skipped"),
        ("at 02:30", "10-25 12:00", "comes twice. Say “at 2025-10-26 00:30 UTC” or"),
        ("today at 02:00", "01-07 03:00", "isn't in the future"),
        ("in 40d", "01-07 03:00", "31 days"),
        *((each, "01-07 03:00", "isn't a time") for each in ("at", "at 2", "at 25:00", "in a bit")),
        ("at 02:00 Mars/Base", "01-07 03:00", "isn't a time"),
    ],
)
def test_a_time_in_doubt_is_refused(typed, now, why):
    with pytest.raises(Refusal, match=why):
        read(typed, utc(now), "Europe/Berlin")


@pytest.mark.parametrize(
    ("text", "now", "start", "end"),
    [
        ("Mon-Fri 22:00 – 02:00", "01-07 01:00", "01-07 01:00", "01-07 02:00"),
        ("sat, Sunday 00:00-24:00", "01-07 01:00", "01-11 00:00", "01-12 00:00"),
        ("Fri 22:00-Mon 06:00", "01-12 12:00", "01-12 12:00", "01-13 06:00"),
        ("Sun 02:00-04:00 Europe/Berlin", "03-29 12:00", "03-30 01:00", "03-30 02:00"),
        ("Sun 02:00-03:00 Europe/Berlin", "03-29 12:00", "04-06 00:00", "04-06 01:00"),
        ("Sun 02:00-04:00 Europe/Berlin", "10-25 12:00", "10-26 01:00", "10-26 03:00"),
    ],
)
def test_a_window_opens_by_its_own_clock(text, now, start, end):
    openings = read_window(text).openings(utc(now), utc(now) + FURTHEST)
    assert next(openings) == (utc(start), utc(end))


@pytest.mark.parametrize("text", ["Tue", "Xyz 02:00-04:00", "02:00-02:00", "02:00-04:00 Lisbon"])
def test_a_bad_window_is_refused(text):
    with pytest.raises(ValueError, match=r"window|zone"):
        read_window(text)


async def test_it_runs_at_its_time_and_neither_expires_nor_blocks_meanwhile(world):
    world.reconfigure(fake_estate().replace('cli = "ana"', 'cli = "ana"\ntimezone = "Asia/Tokyo"'))
    await world.drift()
    reply = await world.ok(Actor(ANA, timezone="Europe/Berlin"), "approve 1 at 02:00")
    assert "Wed 8 Jan 02:00 Asia/Tokyo" in words(reply.brief)
    assert reply.data["proposal"]["run_at"].startswith("2025-01-07T17:00:00")
    assert not reply.started
    assert (await wait_or_run(world.ctx, 1, print)).state == "approved"
    assert (await world.run("run restart network workload=deployment/web")).state == "verified"
    world.network.live["b"] = "1"
    assert (await after(world, hours=13, minutes=59)).state == "approved"
    workload = await world.loops().start_waiting_work()
    assert (min(workload.wake_at), "network" in workload.busy) == (utc("01-07 17:00"), False)
    assert (await after(world, minutes=1)).state == "verified"
    assert skips(world) == []


@pytest.mark.parametrize(("hours", "state"), [(23.9, "verified"), (24, "pending")])
async def test_a_late_run_stays_inside_its_window(make_world, hours, state):
    world = await make_world(prod=WINDOW)
    await world.drift()
    await world.ok(ANA, "approve 1 in window")
    assert (await after(world, hours=hours)).state == state
    assert [each.ping for each in skips(world)] == ([] if state == "verified" else [(ANA,)])


async def change_the_plan(world):
    world.network.declared["a"] = "3"


async def scan_a_changed_plan(world):
    await world.drift(a="5")


async def freeze(world):
    await world.ok(OLGA, "freeze prod 3h launch")


async def lose_the_role(world):
    world.reconfigure(fake_estate().replace('"slack:UCY", ', ""))


async def stay_down(world):
    world.clock.advance(days=9)


@pytest.mark.parametrize(
    ("event", "why"),
    [
        (change_the_plan, "plan changed"),
        (scan_a_changed_plan, "plan changed"),
        (freeze, "freeze"),
        (lose_the_role, "role"),
        (stay_down, "missed"),
    ],
)
async def test_the_approver_is_pinged_about_a_run_that_is_skipped(world, event, why):
    await world.drift()
    await world.ok(CY, "approve 1 in 2h")
    await event(world)
    await after(world, hours=2)
    (notice,) = skips(world)
    assert (notice.ping, why in words(notice), world.network.applies) == ((CY,), True, [])


async def test_it_may_be_given_in_a_freeze_and_outlasts_one(make_world):
    world = await make_world(prod='freezes = [{ from = "05:00", to = "06:00" }]')
    await world.drift()
    await world.ok(OLGA, "freeze prod 1h launch")
    for typed in ("", "now", "in 30m", "at 05:30"):
        assert await world.refused(ANA, f"approve 1 {typed}") == "frozen"
    await world.ok(ANA, "approve 1 at 07:00")
    await world.ok(OLGA, "freeze prod 90m longer")
    assert (await after(world, hours=2.5)).state == "approved"
    assert (await after(world, hours=1.5)).state == "verified"


async def test_cancel_withdraws_the_approval_and_keeps_the_proposal(world):
    await world.drift()
    await world.ok(ANA, "approve 1 in 2h")
    data = (await world.ok(ANA, "cancel 1")).data["proposal"]
    assert (data["state"], data["run_at"], data["votes"]) == ("pending", None, [])
    assert (await after(world, hours=2)).state == "pending"
    assert skips(world) == []
    assert (await world.approve()).state == "verified"


@pytest.fixture
async def pair(make_world):
    world = await make_world(prod="approvals = 2")
    await world.drift()
    return world


async def test_a_second_approver_joins_the_time_or_is_refused(pair):
    await pair.ok(ANA, "approve 1 at 05:00")
    for typed in ("now", "at 06:00"):
        refusal = (await pair.say(BOB, f"approve 1 {typed}")).refusal
        assert "ana approved #1 for Tue 7 Jan 05:00 UTC" in str(refusal)
    await pair.ok(ANA, "approve 1 at 06:00")
    assert "06:00 UTC" in words((await pair.ok(BOB, "approve 1")).brief)
    assert (await after(pair, hours=2)).state == "approved"
    assert (await after(pair, hours=1)).state == "verified"


async def test_a_vote_with_no_time_covers_none_after_the_expiry(pair):
    await pair.ok(ANA, "approve 1")
    assert await pair.refused(BOB, "approve 1 in 5h") == "bad_parameter"
    assert (await pair.ok(BOB, "approve 1 in 3h")).data["proposal"]["state"] == "approved"


async def test_a_vote_lapses_with_its_time(pair):
    await pair.ok(ANA, "approve 1 in 1h")
    assert (await after(pair, hours=2)).votes == ()
    assert [each.ping for each in skips(pair)] == [(ANA,)]
    assert (await pair.ok(BOB, "approve 1")).data["proposal"]["state"] == "pending"


async def test_break_glass_does_not_wait_for_anothers_time(pair):
    await pair.ok(BOB, "approve 1 in 1h")
    assert (await pair.break_glass()).state == "verified"


async def test_a_refusal_names_who_can_approve(pair):
    await pair.ok(ANA, "approve 1")
    for who in (OLGA, ANA):
        assert "Who can approve it: bob, cli:cy" in str((await pair.say(who, "approve 1")).refusal)
