"""A span of the past, as people type it: `12h`, `22:00`, `yesterday 22:00` or a date."""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo

from driftgate_core import clock_times
from driftgate_core.errors import Code, Refusal
from driftgate_core.text import clip, is_duration, read_duration

_DAY = timedelta(days=1)
_MOMENT = re.compile(
    r"(?:(?P<day>today|yesterday|\d{4}-\d\d?-\d\d?)(?:[ t]|$))?"
    rf"(?:(?P<clock>{clock_times.PATTERN}) ?(?P<offset>z|utc|[+-]\d\d:?\d\d)?)?",
    re.A,
)
_EXAMPLES = "22:00, yesterday 22:00, 2025-01-07, 2025-01-07 22:00 or 12h"


@dataclass(frozen=True)
class TimeRange:
    """Both are in UTC. `until` itself is outside the range."""

    since: datetime | None = None
    until: datetime | None = None

    def as_options(self) -> list[str]:
        """Return options that mean the same range at any later time, in any zone."""
        ends = {"since": self.since, "until": self.until}
        return [
            f"--{name} {moment:%Y-%m-%dT%H:%M:%S}".removesuffix(":00") + "Z"
            for name, moment in ends.items()
            if moment
        ]


@dataclass(frozen=True)
class _Typed:
    day: date | None
    clock: time | None
    zone: tzinfo

    def on(self, day: date) -> datetime:
        return datetime.combine(day, self.clock or time(), self.zone).astimezone(UTC)

    def last_by(self, limit: datetime) -> datetime:
        day = limit.astimezone(self.zone).date()
        return self.on(day) if self.on(day) <= limit else self.on(day - _DAY)

    def first_after(self, start: datetime) -> datetime:
        day = start.astimezone(self.zone).date()
        return self.on(day) if self.on(day) > start else self.on(day + _DAY)


def _parse(words: str, now: datetime, zone: tzinfo) -> _Typed:
    if is_duration(span := words.removesuffix("ago").replace(" ", "")):
        moment = (now - read_duration(span)).astimezone(UTC).replace(microsecond=0)
        return _Typed(moment.date(), moment.time(), UTC)
    if not (found := _MOMENT.fullmatch(words)):
        raise ValueError("not a time")
    if offset := found["offset"]:
        zone = datetime.strptime(offset.replace("utc", "z").upper(), "%z").tzinfo or UTC
    today = now.astimezone(zone).date()
    day = {"today": today, "yesterday": today - _DAY}.get(found["day"])
    if found["day"] and not day:
        day = date(*map(int, found["day"].split("-")))
        if day.year not in range(1970, 9000):
            raise ValueError("too far away")
    return _Typed(day, clock_times.read(found["clock"]) if found["clock"] else None, zone)


def _read_one(typed: str, now: datetime, zone: tzinfo) -> _Typed | None:
    try:
        return _parse(" ".join(typed.casefold().split()), now, zone) if typed else None
    except ValueError:
        raise Refusal(
            Code.USAGE, f"“{clip(typed, 60)}” isn't a time. Write one such as {_EXAMPLES}."
        ) from None


def read(since: str, until: str, now: datetime, zone: tzinfo) -> TimeRange:
    """Read both ends. A time with no day is the latest that fits. A last day counts in full."""
    first, last = _read_one(since, now, zone), _read_one(until, now, zone)
    start = end = None
    if last and last.day:
        end = last.on(last.day if last.clock else last.day + _DAY)
    if first:
        latest = min(now, end - timedelta.resolution) if end else now
        start = first.on(first.day) if first.day else first.last_by(latest)
    if last and not last.day:
        end = last.first_after(start) if start else last.last_by(now)
    if start and (start > now or (end and start >= end)):
        problem = "is in the future" if start > now else f"isn't before “{clip(until, 60)}”"
        raise Refusal(Code.USAGE, f"“{clip(since, 60)}” {problem}. Give an earlier start.")
    return TimeRange(start, end)
