"""`history` over a range of time, and `report` on alerts and runbooks."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from driftgate_core.commands import time_range
from driftgate_core.errors import Refusal
from driftgate_core.model.actor import Actor
from tests.support.alerting import alert, alerting, send, work_until_it_clears
from tests.support.fakes import words
from tests.support.world import ANA, OLGA, STAGING

# The clocks went forward at 02:00 that night.
BERLIN, MORNING = ZoneInfo("Europe/Berlin"), datetime(2025, 3, 30, 7, tzinfo=UTC)


@pytest.mark.parametrize(
    ("since", "until", "expected"),
    [
        ("22:00", "06:00", ("29 21:00", "30 04:00")),
        ("10 PM", "6am", ("29 21:00", "30 04:00")),
        ("08:00", "", ("30 06:00", None)),
        ("", "10:00", (None, "29 09:00")),
        ("Yesterday", "yesterday", ("28 23:00", "29 23:00")),
        ("22:00", "2025-03-20 06:00", ("19 21:00", "20 05:00")),
        ("2025-03-20", "2025-03-21", ("19 23:00", "21 23:00")),
        ("2025-03-20T10:00:00+05:30", "12:00 UTC", ("20 04:30", "20 12:00")),
        ("12h", "1h 30m ago", ("29 19:00", "30 05:30")),
    ],
)
def test_times_are_read_in_the_persons_zone(since, until, expected):
    read = time_range.read(since, until, MORNING, BERLIN)
    assert tuple(each and f"{each:%d %H:%M}" for each in (read.since, read.until)) == expected


@pytest.mark.parametrize(
    "since", ["25:00", "13pm", "22", "2025-02-30", "0001-01-01", "soon", "2026-01-01", "1:00+99:00"]
)
def test_what_is_no_time_in_the_past_is_refused(since):
    with pytest.raises(Refusal, match="“"):
        time_range.read(since, "", MORNING, BERLIN)


async def test_history_keeps_to_its_range_and_environment(world):
    await world.drift()
    world.clock.advance(hours=2)
    await world.ok(ANA, "decline 1 not tonight")
    await world.ok(ANA, "freeze prod 1h release")
    await world.ok(ANA, "freeze staging 1h release", channel=STAGING)

    async def events(command, who="cli:ana"):
        return [each["event"] for each in (await world.ok(who, command)).data["events"]]

    assert await events("history prod 1h") == ["freeze", "declined"]
    assert await events("history 1h prod") == await events("history 1h", OLGA)
    assert await events("history 1 1h") == ["declined"]
    in_tokyo = Actor(OLGA, timezone="Asia/Tokyo")
    command = "history prod --since 11:30 --until 12:30"
    assert await events(command, in_tokyo) == ["proposed", "drift_found"]
    assert await events(command) == []

    first = await world.ok(in_tokyo, command, page_size=1)
    assert "From 7 Jan 2025 11:30 to 7 Jan 2025 12:30, Asia/Tokyo time" in words(first.message)
    world.clock.advance(days=2)
    (button,) = first.message.buttons
    second = await world.ok(OLGA, button.command, page_size=1)
    assert [each["event"] for each in second.data["events"]] == ["drift_found"]


async def test_a_configured_time_zone_wins(world):
    world.reconfigure(
        world.path.read_text().replace('cli = "ana"', 'cli = "ana"\ntimezone = "Asia/Tokyo"')
    )
    reply = await world.ok("cli:ana", "history --since 11:30")
    assert reply.data["since"].startswith("2025-01-07T02:30")


@pytest.mark.slow
async def test_the_report_counts_alerts_and_runbooks(make_world):
    world = await alerting(make_world)
    noise = [alert("Slow", instance=str(number), severity="warning") for number in range(3)]
    await send(world, alert(), *noise, alert("Lost", team="nobody"))
    world.clock.advance(minutes=20)
    await send(world, *({**each, "status": "resolved"} for each in noise[:2]))
    await world.ok(ANA, "approve 1")
    await work_until_it_clears(world, alert())

    reply = await world.ok("cli:ana", "report prod 1d")
    assert reply.data["report"]["alerts"] == {
        "fired": 5,
        "by_severity": {"warning": 3},
        "open": 2,
        "time_to_clear": 1200.0,
        "noisiest": ({"name": "Slow", "times": 3, "targets": ("api",)},),
    }
    assert reply.data["report"]["runbooks"] == {"trim": {"verified": 1}}
    said = words(reply.message)
    assert "5 fired (3 warning), 2 open now. Median time to clear: 20m." in said
    assert "Slow 3 times, on api" in said and "trim 1 verified" in said
    assert (await world.ok("cli:ana", "report network")).data["report"]["alerts"]["fired"] == 0
