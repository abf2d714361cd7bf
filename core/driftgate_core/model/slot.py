"""The time that a run was approved for."""

from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo


@dataclass(frozen=True)
class Slot:
    """The run may start from `start` until just before `end`, and at no other time."""

    start: datetime
    end: datetime
    # The time zone of the person who chose it.
    timezone: str = "UTC"

    def covers(self, moment: datetime) -> bool:
        return self.start <= moment < self.end

    def clock(self, moment: datetime) -> str:
        """Write a time as that person reads it, as in `Tue 7 Jan 02:00 Europe/Lisbon`."""
        return f"{moment.astimezone(ZoneInfo(self.timezone)):%a %-d %b %H:%M} {self.timezone}"

    @property
    def label(self) -> str:
        return self.clock(self.start)
