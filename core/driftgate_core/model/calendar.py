"""Freezes and recurring time windows."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

from cronsim import CronSim


# Every round of a server asks this about every target.
@lru_cache(maxsize=2**15)
def following(cron: str, timezone: str, after: datetime) -> datetime:
    """Return a cron expression's next time."""
    times = (each.astimezone(UTC) for each in CronSim(cron, after.astimezone(ZoneInfo(timezone))))
    # In an hour that a clock change repeats, it starts with times from that hour's first pass.
    return next(each for each in times if each > after)


@dataclass(frozen=True)
class Window:
    """A stretch of time that recurs. It opens and closes at two cron expressions."""

    opens: str
    closes: str
    timezone: str = "UTC"
    reason: str = ""

    def _next(self, cron: str, after: datetime) -> datetime:
        return following(cron, self.timezone, after)

    def open_until(self, now: datetime) -> datetime | None:
        closes = self._next(self.closes, now)
        return closes if closes <= self._next(self.opens, now) else None

    def opened_between(self, earlier: datetime, later: datetime) -> bool:
        return self._next(self.opens, earlier) <= later


@dataclass(frozen=True)
class Freeze:
    until: datetime
    reason: str
    # None for a window from the configuration.
    by: str | None = None
    # For a target that has left a frozen environment: which one.
    source: str = ""

    @property
    def first_free_minute(self) -> datetime:
        """Its end, rounded up, for where a time is written without its seconds."""
        return (self.until + timedelta(minutes=1, microseconds=-1)).replace(second=0, microsecond=0)


@dataclass(frozen=True)
class FreezeState:
    """What is stored about an environment's freezes."""

    ordered: Freeze | None = None
    # The one that its pending cards show.
    shown: Freeze | None = None
    # By target: the freeze that it was under when it came here.
    carried: dict[str, Freeze] = field(default_factory=dict)
