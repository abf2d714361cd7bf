"""When a target's next scan is due."""

from datetime import datetime
from zoneinfo import ZoneInfo

from cronsim import CronSim

from driftgate_core.model.target import Target


def next_scan(target: Target, last: datetime | None, started: datetime) -> datetime | None:
    """None for a target that is scanned on request only. Missed times are made up once."""
    if target.every:
        return last + target.every if last else started
    if target.cron:
        return next(CronSim(target.cron, (last or started).astimezone(ZoneInfo(target.timezone))))
    return None
