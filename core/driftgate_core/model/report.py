"""A report on some targets over a span of time."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from driftgate_core.model.edit import Edit
from driftgate_core.model.plan import Cause


@dataclass(frozen=True, slots=True)
class DriftRecord:
    """The little that a report needs of a drift finding."""

    target: str
    address: str
    opened_at: datetime
    # None while it is open.
    resolved_at: datetime | None
    weakens: bool
    cause: Cause
    changed_by: tuple[Edit, ...]


@dataclass(frozen=True)
class Author:
    name: str
    # The name under `[people]`, where the source vouches for the person.
    person: str | None
    findings: int


@dataclass(frozen=True)
class DriftByAuthor:
    """Each finding counts once: under its one author, or as `several`, or as `unknown`."""

    # Most findings first.
    authors: tuple[Author, ...]
    several: int
    unknown: int


@dataclass(frozen=True)
class TimeToDetect:
    """The seconds from a write to its finding."""

    median: float
    worst: float
    # How many findings have a write whose time is known.
    findings: int


@dataclass(frozen=True)
class BreakGlassUse:
    """One use of break-glass."""

    at: datetime
    actor: str
    target: str
    proposal: int
    reason: str


@dataclass(frozen=True)
class RecurringFinding:
    target: str
    address: str
    times: int


@dataclass(frozen=True)
class NoisyAlert:
    name: str
    times: int
    # An empty name is for alerts with no target.
    targets: tuple[str, ...]


@dataclass(frozen=True)
class AlertSummary:
    fired: int
    # Of those that fired, by severity where they have one.
    by_severity: Mapping[str, int]
    # Whenever they fired.
    open: int
    # The median, for those that were seen to recover.
    time_to_clear: timedelta | None
    noisiest: tuple[NoisyAlert, ...]


@dataclass(frozen=True)
class Report:
    since: datetime
    until: datetime
    open_by_age: Mapping[str, int]
    # How much of the open drift is suppressed, and how much weakens security.
    held: int
    weakening: int
    # By the state that each run of a fix ended in.
    fixes: Mapping[str, int]
    # The median, from when drift was found until a verified fix resolved it.
    time_to_fix: timedelta | None
    offenders: tuple[RecurringFinding, ...]
    break_glass: tuple[BreakGlassUse, ...]
    found_by_day: Mapping[date, int]
    alerts: AlertSummary
    # For each runbook, by the state that each run ended in.
    runbooks: Mapping[str, Mapping[str, int]]
    # These three are about the drift that was found in the span.
    by_author: DriftByAuthor
    # By each `Via`, and "several".
    by_via: Mapping[str, int]
    time_to_detect: TimeToDetect | None
    # Set if retention has removed records from within the span.
    pruned_before: datetime | None = None
