"""When a scan or a scheduled action is due."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from cronsim import CronSim

from driftgate_core.model.calendar import following
from driftgate_core.model.target import Target, TargetStatus

# The store remembers a time that was taken up for longer than this.
_MADE_UP_WITHIN = timedelta(days=1)
_RETRY_POSTPONED = timedelta(minutes=2)
# A scan is late until it has ended, so this leaves time for a long one.
_OVERDUE_AFTER = timedelta(minutes=15)


def last_due(cron: str, timezone: str, now: datetime) -> datetime | None:
    """Return a schedule's latest due time, unless it is too long ago to catch up on."""
    local = now.astimezone(ZoneInfo(timezone)) + timedelta(seconds=1)
    due = next(CronSim(cron, local, reverse=True), None)
    return due if due and now - due < _MADE_UP_WITHIN else None


def request_key(target: str, action: str, due: datetime) -> str:
    """Return the key that the store records one occurrence of a scheduled action under."""
    return f"due:{target}:{action}:{due.timestamp()}"


def next_scan(target: Target, status: TargetStatus, started: datetime) -> datetime | None:
    """Return when the next scan is due, or None if only on request. Missed scans run once."""
    return started if status.wanted else next_scheduled_scan(target, status, started)


def next_scheduled_scan(target: Target, status: TargetStatus, started: datetime) -> datetime | None:
    """Return when the next scan is due if nothing asks for one."""
    last = status.scanned_at
    if status.is_postponed and last:
        return last + _RETRY_POSTPONED
    if target.every:
        return last + target.every if last else started
    if target.cron:
        return following(target.cron, target.timezone, last or started)
    return None


def scan_delay(
    target: Target, status: TargetStatus, now: datetime, scanning_since: Mapping[str, datetime]
) -> timedelta:
    """Return how late the scheduled scan is. A first scan is late only while there is a worker."""
    due = next_scheduled_scan(target, status, scanning_since.get(target.environment, now))
    return max(now - (due or now), timedelta())


def is_overdue(delay: timedelta) -> bool:
    """Whether a scan is so late that the last one no longer stands for the target."""
    return delay > _OVERDUE_AFTER
