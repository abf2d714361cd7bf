"""Symptoms and health checks: what is unhealthy, whether or not it matches its code."""

import re
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum

from driftgate_core.model.catalog import Order
from driftgate_core.model.links import LinkKind

# The `address` of an alert. Its group is the name.
ALERT_ADDRESS = re.compile(r"(.*) \(alert [0-9a-f]{16}\)", re.S)


class Kind(StrEnum):
    """How a finding came to be known."""

    DRIFT = "drift"
    SYMPTOM = "symptom"
    ALERT = "alert"
    CHECK = "check"


@dataclass(frozen=True)
class Symptom:
    # The address of the thing itself, or the name of the alert or check.
    about: str
    # A few words, such as "crash loop".
    summary: str
    evidence: tuple[str, ...]
    offer: Order | None = None
    kind: Kind = Kind.SYMPTOM
    # What runbooks are matched against, and take their parameters from.
    labels: dict[str, str] = field(default_factory=dict)
    # For an alert: what tells it from others of its name, and when it began.
    key: str = ""
    since: datetime | None = None
    # Who polls for it. Only in what earlier releases stored, which has no `Finding.listings`.
    source: str = ""
    # For a check: the `identity` of the reading that failed.
    identity: str = ""
    # For each label that is redacted or cut short: a keyed hash of the real one, to match it by.
    label_hashes: dict[str, str] = field(default_factory=dict)
    # For an alert: its URLs, which hold no secret. Their hosts are checked when they are shown.
    links: dict[LinkKind, str] = field(default_factory=dict)

    @property
    def match_key(self) -> str:
        """The text by which the same problem is recognized on other targets."""
        return self.summary if self.kind is Kind.SYMPTOM else self.about

    @property
    def address(self) -> str:
        """The finding's address. It differs from the object's own, which can have drift too."""
        return (
            f"{self.about} ({self.kind} {self.key})" if self.key else f"{self.about} ({self.kind})"
        )


class Health(StrEnum):
    """A health state. They are listed from best to worst."""

    WORKING = "working"
    DEGRADED = "degraded"
    UNKNOWN = "unknown"
    DOWN = "down"

    @property
    def rank(self) -> int:
        return list(Health).index(self)


@dataclass(frozen=True)
class Reading:
    """The result of one health check."""

    name: str
    health: Health
    evidence: str
    # A hash of what the check looks at and expects. Empty in what earlier releases stored.
    identity: str = ""

    def repeats(self, failed: Symptom) -> bool:
        """Whether it comes from the very check that failed."""
        return self.name == failed.about and failed.identity in ("", self.identity)
