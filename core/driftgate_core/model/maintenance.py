"""An environment's weekly maintenance windows."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")


def weekday(word: str) -> int | None:
    """Return a day's number, with 0 for Monday. Three letters of its name are enough."""
    named = (number for number, name in enumerate(WEEKDAYS) if name.startswith(word.casefold()))
    return next(named, None) if len(word) >= 3 else None


def readings(wall: datetime, zone: ZoneInfo) -> list[datetime]:
    """Return what a clock time could mean: two moments if a clock change skips or repeats it."""
    return sorted({wall.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1)})


@dataclass(frozen=True)
class MaintenanceWindow:
    # The days on which it opens.
    days: frozenset[int]
    opens: time
    # On the clock, so a clock change makes the real time longer or shorter.
    length: timedelta
    timezone: str = "UTC"

    def openings(self, now: datetime, until: datetime) -> Iterator[tuple[datetime, datetime]]:
        """Yield each start and end between two times. A time in doubt counts as outside."""
        zone = ZoneInfo(self.timezone)
        day = (now.astimezone(zone) - self.length).date()
        while day <= until.astimezone(zone).date():
            wall = datetime.combine(day, self.opens)
            start, end = max(now, *readings(wall, zone)), min(readings(wall + self.length, zone))
            if day.weekday() in self.days and start < min(end, until):
                yield start, end
            day += timedelta(days=1)
