"""What a webhook or a poll says about alerts, besides which of them fire."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from driftgate_core.model.symptom import Symptom


@dataclass(frozen=True)
class Resolution:
    """A webhook's report that an alert has ended."""

    alert: Symptom
    ended_at: datetime | None = None
    # Why it is no recovery, where the sender says that it only stopped watching.
    gave_up: str = ""


@dataclass(frozen=True)
class Listing:
    """How one source last listed an alert, kept to judge what its later absence means."""

    # Whether the source's latest answer had it.
    current: bool = True
    # From Alertmanager: when it last received the alert, and when it will drop it unless that
    # happens again. The second is None once the alert is known to have ended before then.
    received_at: datetime | None = None
    expires_at: datetime | None = None
    # From Prometheus, as hashes: the rule, the alert's labels there, and the target it scrapes.
    rule: str = ""
    key: str = ""
    scrape: str = ""
    # For an alert that names no scrape: those that had long been down, and so didn't feed it.
    long_down: tuple[str, ...] = ()
    # A hash of the servers that were asked. Empty in what earlier releases stored.
    server: str = ""

    def is_from(self, server: str) -> bool:
        return self.server in ("", server)

    def after(self, earlier: "Listing | None") -> "Listing":
        """Return this listing, with the earlier one's rule if this poll couldn't find the rule."""
        if self.rule or earlier is None or not earlier.rule or not earlier.is_from(self.server):
            return self
        times = replace(earlier, received_at=self.received_at, expires_at=self.expires_at)
        return replace(times, current=self.current, server=self.server)


@dataclass(frozen=True)
class Poll:
    """One source's answer."""

    firing: Sequence[Symptom]
    # Silenced, inhibited or pending: neither newly firing nor clear.
    silenced_or_pending: Sequence[Symptom]
    # By address, for both of those.
    listings: Mapping[str, Listing]
    # For an alert that it no longer lists: why that is no recovery. Empty if it is one.
    doubt: Callable[[Symptom, Listing], str]
    # A hash of the servers that answered. Empty if none did.
    server: str = ""
