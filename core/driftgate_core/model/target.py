"""The things that are watched, and what is remembered about each."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum

from driftgate_core.model.catalog import CatalogAction, Labels
from driftgate_core.model.suppression import Rule


@dataclass(frozen=True)
class Target:
    name: str
    kind: str
    environment: str
    # Why nothing may be applied here. None where fixes are allowed.
    observe_only: str | None = None
    every: timedelta | None = None
    cron: str | None = None
    timezone: str = "UTC"
    actions: tuple[CatalogAction, ...] = ()
    # An alert with all the labels of one of these belongs here.
    alerts: tuple[Labels, ...] = ()
    # Whether it has code to be compared with.
    has_drift: bool = True
    check_every: timedelta | None = None
    # The actions that run on a schedule, each with its cron.
    timetable: tuple[tuple[str, str], ...] = ()
    has_hosts: bool = False
    ignore: tuple[Rule, ...] = ()
    # The verbs that can make a patch for its code.
    patch_verbs: tuple[str, ...] = ()
    # A digest of the settings that say which real thing it is. Empty where they name none.
    identity: str = ""
    # A digest of the settings and runbooks that its plans are made from.
    settings: str = ""
    # What it stands for isn't known: its plugin is broken, or its `*` can't be expanded.
    unresolved: bool = False
    # A pipeline applies its code, so unapplied code is reported and only drift is fixed.
    reports_code: bool = False
    # How long new code may wait for its pipeline in silence.
    grace: timedelta | None = None

    def is_runbook(self, name: str) -> bool:
        return any(each.is_runbook and each.name == name for each in self.actions)

    @property
    def where(self) -> str:
        return f"{self.name} ({self.environment})"


class ScanResult(StrEnum):
    CLEAN = "clean"
    DRIFTED = "drifted"
    # Someone else was changing the target. It is never stored, as the last result still stands.
    POSTPONED = "postponed"
    ERROR = "error"


@dataclass(frozen=True)
class TargetStatus:
    name: str
    result: ScanResult | None = None
    scanned_at: datetime | None = None
    error: str | None = None
    # How many things the last scan couldn't check, though it didn't fail.
    unchecked: int = 0
    # The digest of a plan that was turned down, for as long as scans keep finding it.
    declined: str | None = None
    # Something has asked for a scan, whatever the schedule.
    wanted: bool = False
    # The first of the things that it couldn't check.
    gaps: tuple[str, ...] = ()
    # When the evidence behind the findings was gathered. A scan that fails gathers none.
    observed_at: datetime | None = None
    # When the scans began to fail or to be postponed, if the last one did.
    failing_since: datetime | None = None

    @property
    def is_postponed(self) -> bool:
        return self.failing_since is not None and self.result is not ScanResult.ERROR
