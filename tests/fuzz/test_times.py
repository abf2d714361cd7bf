"""Times that people type, around the clock changes of awkward zones.

The answers are checked against a walk through real time, in steps of a quarter of an hour.
"""

from contextlib import suppress
from datetime import datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

from hypothesis import given
from hypothesis import strategies as st

from driftgate_core.commands import time_range
from driftgate_core.errors import Refusal
from driftgate_core.model.calendar import Window, following
from driftgate_core.model.maintenance import WEEKDAYS, MaintenanceWindow
from driftgate_core.policy import schedule, when
from driftgate_core.text import duration, read_duration
from tests.fuzz.mutation import examples

STEP, DAY = timedelta(minutes=15), timedelta(days=1)
# Havana and Nuuk change around midnight, Lord Howe by half an hour, and Troll by two.
CHANGES = {
    "Europe/Lisbon": ["2025-03-30T01:00Z", "2025-10-26T01:00Z"],
    "America/New_York": ["2025-03-09T07:00Z", "2025-11-02T06:00Z"],
    "America/Havana": ["2025-03-09T05:00Z", "2025-11-02T05:00Z"],
    "America/Nuuk": ["2025-03-30T01:00Z", "2025-10-26T01:00Z"],
    "Australia/Lord_Howe": ["2025-04-05T15:00Z", "2025-10-04T15:30Z"],
    "Antarctica/Troll": ["2025-03-30T01:00Z", "2025-10-26T01:00Z"],
    "Asia/Kathmandu": ["2024-12-31T18:15Z"],
}


@st.composite
def scenes(draw):
    """A zone, a moment near its clock change, and a time on the clock that is near it too."""
    zone = ZoneInfo(draw(st.sampled_from(list(CHANGES))))
    change = datetime.fromisoformat(draw(st.sampled_from(CHANGES[zone.key])))
    near = st.integers(-10, 10) | st.integers(-120, 120)
    wall = change.astimezone(zone).replace(tzinfo=None) + draw(near) * STEP
    return zone, change + draw(near) * STEP, wall.time().replace(fold=0)


def walk(start, step, days):
    return (start + step * number for number in range(days * 96))


def shows(moment, zone, clock):
    return moment.astimezone(zone).time() == clock


def is_unclear(zone, clock, now):
    """Whether the clock skips or repeats this time within a few days."""
    seen = [each for each in walk(now - 4 * DAY, STEP, 8) if shows(each, zone, clock)]
    days = [each.astimezone(zone).date() for each in seen]
    return len(set(days)) != len(days) or (days[-1] - days[0]).days >= len(days)


@examples(50)
@given(scenes(), st.sampled_from([None, *range(7)]), st.sampled_from(["%H:%M", "%-I:%M %p"]))
def test_at_is_the_next_time_that_the_clock_shows_it(scene, day, form):
    zone, now, clock = scene
    typed = f"at {'' if day is None else WEEKDAYS[day][:3]} {clock.strftime(form)}"
    try:
        start = when.read(typed, now, zone.key).start
    except Refusal as refusal:
        assert "the clocks change" in str(refusal) and is_unclear(zone, clock, now)
        return
    fitting = (each for each in walk(now + STEP, STEP, 9) if shows(each, zone, clock))
    assert start == next(each for each in fitting if day in (None, each.astimezone(zone).weekday()))


@examples(50)
@given(scenes(), st.integers(0, 30), st.integers(0, 23), st.integers(1, 59), st.booleans())
def test_in_counts_real_time(scene, days, hours, minutes, in_words):
    (zone, now, _), span = scene, timedelta(days, hours=hours, minutes=minutes)
    form = "{} days, {} hours {} min" if in_words else "{}d{}h{}m"
    typed = form.format(days, hours, minutes)
    assert when.read(f"in {typed}", now, zone.key).start == now + span
    assert when.read_end(f"for {typed}", now, zone.key, when.FURTHEST) == now + span


@examples(50)
@given(st.timedeltas(timedelta(0), timedelta(days=3650)))
def test_a_duration_reads_back_as_it_is_shown(span):
    read = read_duration(shown := duration(span))
    assert duration(read) == shown and abs(span - read) <= max(span / 24, timedelta(seconds=1))


@examples(50)
@given(scenes())
def test_since_is_the_last_time_that_the_clock_showed_it(scene):
    zone, now, clock = scene
    found = time_range.read(f"{clock:%H:%M}", "", now, zone)
    last = next(each for each in walk(now, -STEP, 3) if shows(each, zone, clock))
    assert found.since == last or (is_unclear(zone, clock, now) and now - found.since <= DAY * 1.1)
    (option,) = found.as_options()
    assert time_range.read(option.split()[1], "", now + 9 * DAY, ZoneInfo("Asia/Tokyo")) == found


@examples(50)
@given(scenes())
def test_a_range_of_one_day_is_all_of_that_day(scene):
    zone, now, _ = scene
    day = now.astimezone(zone).date()
    found = time_range.read(str(day), str(day), now, zone)
    inside = [each for each in walk(now - 2 * DAY, STEP, 4) if each.astimezone(zone).date() == day]
    assert (found.since, found.until) == (inside[0], inside[-1] + STEP)


@examples(50)
@given(scenes(), st.frozensets(st.integers(0, 6), min_size=1), st.integers(1, 96))
def test_a_maintenance_window_is_open_only_when_the_clock_says_so(scene, days, steps):
    (zone, now, opens), length = scene, steps * STEP
    openings = list(MaintenanceWindow(days, opens, length, zone.key).openings(now, now + 2 * DAY))
    closes = (datetime.combine(now, opens) + length).time()
    is_clear = not (is_unclear(zone, opens, now) or is_unclear(zone, closes, now))
    for moment in walk(now, STEP, 2):
        wall = moment.astimezone(zone).replace(tzinfo=None)
        starts = (datetime.combine(day, opens) for day in (wall, wall - DAY))
        on_the_clock = any(it.weekday() in days and it <= wall < it + length for it in starts)
        is_open = any(start <= moment < end for start, end in openings)
        assert is_open == on_the_clock or not (is_open or is_clear)


def daily(clock):
    return f"{clock.minute} {clock.hour} * * *"


@examples(50)
@given(scenes())
def test_a_daily_schedule_is_due_once_a_day(scene):
    zone, now, clock = scene
    keys, is_clear = {}, not is_unclear(zone, clock, now)
    for moment in walk(now - DAY, 2 * STEP, 1):
        if due := schedule.last_due(daily(clock), zone.key, moment):
            assert due.timestamp() <= moment.timestamp()
            keys[schedule.request_key("", "", due)] = due.timestamp()
        elif is_clear:
            assert not any(shows(each, zone, clock) for each in walk(moment, -STEP, 1))
    times = sorted(keys.values())
    assert all(21 <= (b - a) / 3600 <= 27 for a, b in pairwise(times))


@examples(50)
@given(scenes(), st.sampled_from([None, "*/15 * * * *", "30 * * * *", "0 */2 * * *"]))
def test_the_next_time_of_a_schedule_is_never_in_the_past(scene, cron):
    zone, now, clock = scene
    for moment in (now + STEP * number for number in range(-8, 9)):
        assert moment < following(cron or daily(clock), zone.key, moment) <= moment + DAY * 1.1


@examples(50)
@given(scenes(), st.integers(12, 80))
def test_a_freeze_window_ends_in_the_future_and_covers_its_hours(scene, steps):
    zone, now, opens = scene
    closes = (datetime.combine(now, opens) + steps * STEP).time()
    until = Window(daily(opens), daily(closes), zone.key).open_until(now)
    assert until is None or now < until <= now + DAY
    if not (is_unclear(zone, opens, now) or is_unclear(zone, closes, now)):
        last = next(
            clock
            for moment in walk(now, -STEP, 2)
            for clock in (opens, closes)
            if shows(moment, zone, clock)
        )
        assert (until is not None) == (last == opens)


PIECES = [
    *("at", "in", "on", "until", "for", "ago", "now", "today", "tomorrow", "yesterday", "tue"),
    *("02:00", "24:00", "2am", "12 pm", "0:60", "2", "٣:٣٣", "T", "Z", "+23:59", "-99:00", "UTC"),
    *("2025-03-30", "0001-01-01", "9999-12-31", "1970-1-1", "2025-02-30", "2025-W14", "23:59:60"),
    *("Pacific/Apia", "../x", "2h", "0s", "1.5d", "3650d", "9" * 400 + "d", "nan", "\0", "\ud800"),
]
TYPED = st.builds(
    str.join, st.sampled_from([" ", " ", ""]), st.lists(st.sampled_from(PIECES), max_size=4)
)


@examples(200)
@given(scenes(), TYPED, TYPED)
def test_any_words_give_a_time_within_bounds_or_a_refusal(scene, typed, more):
    zone, now, _ = scene
    with suppress(Refusal):
        found = when.read(typed, now, zone.key)
        assert isinstance(found, when.Named) or now < found.start <= now + when.FURTHEST
    with suppress(Refusal):
        assert now < when.read_end(typed, now, zone.key, 7 * DAY) <= now + 7 * DAY
    for since, until in [(typed, ""), ("", typed), (typed, more)]:
        with suppress(Refusal):
            span = time_range.read(since, until, now, zone)
            assert not span.since or (span.since <= now and span.since < (span.until or now + DAY))
