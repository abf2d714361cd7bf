"""Suppressions: the mutes, snoozes, open patches and ignore rules that hide a finding."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from driftgate_core.model.patch import Sent
from driftgate_core.model.plan import Diff


class Why(StrEnum):
    MUTED = "muted"
    SNOOZED = "snoozed"
    # A patch that takes it into the code is waiting to be merged.
    ACCEPTED = "accepted"
    # The configuration says so. This one is never stored.
    IGNORED = "ignored"


@dataclass(frozen=True)
class Suppression:
    """A reason to leave an address alone. It outlasts a finding that comes and goes there."""

    target: str
    address: str
    why: Why
    by: str = ""
    reason: str = ""
    until: datetime | None = None
    sent: Sent | None = None
    # What was known to weaken security when it was made. Anything more ends it.
    despite: tuple[str, ...] = ()
    # The drift that its patch accepts. None once that has changed again.
    taken: tuple[Diff, ...] | None = None
    # Other drift that waits for its patch too, since no fix for that can leave this out.
    blocks: tuple[str, ...] = ()


@dataclass(frozen=True)
class Rule:
    """One of a target's ignore rules. A `*` in either field matches anything."""

    address: str
    # Empty for all of it.
    attribute: str = ""


@dataclass(frozen=True)
class SuppressedChange:
    """Suppressed or ignored drift, and whether a plan changes it."""

    suppression: Suppression
    # The plan changes it even so.
    included: bool
