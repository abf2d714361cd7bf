"""Reading a time that a person typed: `at 02:00`, `in 2h`, `in window` or `now`."""

import re
from datetime import UTC, date, datetime, timedelta
from enum import Enum, auto
from zoneinfo import ZoneInfo, available_timezones

from driftgate_core import clock_times
from driftgate_core.errors import Code, Refusal
from driftgate_core.model.maintenance import readings, weekday
from driftgate_core.model.slot import Slot
from driftgate_core.text import clip, is_duration, read_duration

# How late a run may start, after a restart or behind another run, when a time was given for it.
ALLOWANCE = timedelta(minutes=15)
FURTHEST = timedelta(days=31)
EXAMPLES = "“at 02:00”, “at Tue 02:00”, “in 2h” or “in window”"
_UNIT = re.compile(r"(?<=\d)\s*(?:(d)ays?|(h)(?:ou)?rs?|(m)in(?:ute)?s?)\b")
_ISO = re.compile(r"\d{4}-\d\d-\d\d[t ]\d\d:\d\d(:\d\d)?(z|[+-]\d\d:\d\d)")


class Named(Enum):
    NOW = auto()
    # The environment's next maintenance window.
    WINDOW = auto()


When = Slot | Named


class _ClocksChange(Exception):
    """A time on the clock that is skipped, or comes twice."""


def _wrong(problem: str) -> Refusal:
    return Refusal(Code.USAGE, f"Nothing was approved: {problem}", field="when")


def _plain(typed: str) -> str:
    return " ".join(typed.casefold().replace(",", " ").split()).rstrip(".")


def zone_named(name: str) -> str | None:
    """Return a time zone's name as the database spells it, if it has the zone."""
    if name.casefold() == "utc":
        return "UTC"
    zones = available_timezones() if "/" in name else ()
    return next((zone for zone in zones if zone.casefold() == name.casefold()), None)


def read(typed: str, now: datetime, timezone: str) -> When:
    text = _plain(typed)
    if text == "now":
        return Named.NOW
    if re.fullmatch(r"(in )?(the )?(next )?(maintenance )?window", text):
        return Named.WINDOW
    try:
        start, timezone = _moment(text, now, timezone)
        slot = Slot(start, start + ALLOWANCE, timezone)
    except (ValueError, OverflowError):
        raise _wrong(f"“{clip(typed, 60)}” isn't a time. Say {EXAMPLES}.") from None
    except _ClocksChange as unclear:
        raise _wrong(str(unclear)) from None
    if start <= now:
        raise _wrong(f"“{clip(typed, 60)}” isn't in the future. Give a later time, or say “now”.")
    if start > now + FURTHEST:
        raise _wrong(f"a run can be approved up to {FURTHEST.days} days ahead.")
    return slot


def read_end(typed: str, now: datetime, timezone: str, furthest: timedelta) -> datetime:
    """Read when something should end: at a time such as `Mon 9am`, or after one such as `4h`."""
    text = re.sub(r"^(until|for)\b ?", "", _plain(typed))
    if is_duration(_UNIT.sub(r"\1\2\3", text).replace(" ", "")):
        text = f"in {text}"
    try:
        end, _ = _moment(text, now, timezone)
        if now < end <= now + furthest:
            return end
        problem = f"give a time in the next {furthest.days} days."
    except (ValueError, OverflowError):
        what = f"“{clip(text, 60)}” isn't a time" if text else "the time is missing"
        problem = f"{what}. Say “09:00”, “Mon 9am” or “4h”."
    except _ClocksChange as unclear:
        problem = str(unclear)
    raise Refusal(Code.USAGE, f"Nothing was done: {problem}", field="when")


def _moment(text: str, now: datetime, timezone: str) -> tuple[datetime, str]:
    if text.startswith("in "):
        return now + read_duration(_UNIT.sub(r"\1\2\3", text.removeprefix("in "))), timezone
    if _ISO.fullmatch(text.removeprefix("at ")):
        return datetime.fromisoformat(text.removeprefix("at ").upper()).astimezone(UTC), timezone
    return _on_the_clock(text, now, timezone)


def _dates(word: str, today: date) -> list[date]:
    """Return the dates that a word could mean, earliest first. No word means any day."""
    days = [today + timedelta(days=ahead) for ahead in range(8)]
    if not word:
        return days
    if word in ("today", "tomorrow"):
        return [days[0] if word == "today" else days[1]]
    return [day for day in days if day.weekday() == weekday(word)] or [date.fromisoformat(word)]


def _on_the_clock(text: str, now: datetime, timezone: str) -> tuple[datetime, str]:
    """Return the next moment that a time such as `Tue 2am UTC` comes, and the zone it is in."""
    text = re.sub(r"(?<=\d)t(?=\d)", " ", re.sub(r" (?=[ap]m\b)", "", text))
    words = [word for word in text.split() if word not in ("at", "on")]
    if words and (named := zone_named(words[-1])):
        words, timezone = words[:-1], named
    clock, *day = sorted(words, key=lambda word: not clock_times.is_time(word))
    zone = ZoneInfo(timezone)
    dates = _dates(" ".join(day), now.astimezone(zone).date())
    walls = [datetime.combine(each, clock_times.read(clock)) for each in dates]
    wall = next((each for each in walls if max(readings(each, zone)) > now), walls[0])
    moments = readings(wall, zone)
    if len(moments) == 1:
        return moments[0], timezone
    is_repeated = moments[0].astimezone(zone).time() == wall.time()
    if is_repeated and moments[0] <= now:
        return moments[1], timezone
    choices = " or ".join(f"“at {each:%Y-%m-%d %H:%M} UTC”" for each in moments)
    raise _ClocksChange(
        f"the clocks change in {timezone} on {wall:%-d %b}, so {wall:%H:%M} "
        f"{'comes twice' if is_repeated else 'is skipped'}. Say {choices}."
    )
