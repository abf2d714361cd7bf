"""Whether an alert that Alertmanager no longer lists was resolved by its sender."""

from dataclasses import dataclass
from datetime import datetime

from pydantic import AwareDatetime, BaseModel

from driftgate_core.model.alert import Listing
from driftgate_core.workflows.health.alerts import TIMED_OUT


class Status(BaseModel):
    """The answer to `/api/v2/status`."""

    # Despite its name, when it started.
    uptime: AwareDatetime


@dataclass(frozen=True)
class Alertmanager:
    """An Alertmanager's status at the time of a poll.

    It keeps alerts in memory only, and drops one that isn't sent again before its `endsAt`.
    """

    # A string says why the status can't be read.
    status: Status | str
    now: datetime

    def why_not_resolved(self, listing: Listing) -> str:
        """Return why the alert's absence doesn't prove a recovery, or "" if it does."""
        if isinstance(self.status, str):
            return f"Alertmanager no longer lists it, and may have restarted. {self.status}"
        if listing.received_at is None:
            return "Alertmanager no longer lists it, and nothing says why"
        if self.status.uptime > listing.received_at:
            return "Alertmanager has restarted, and it hasn't been sent again"
        return TIMED_OUT if listing.expires_at and listing.expires_at <= self.now else ""
