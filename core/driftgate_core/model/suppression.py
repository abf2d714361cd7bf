"""A reason to leave a finding alone."""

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
    """It belongs to an address, so that it outlasts a finding that comes and goes."""

    target: str
    address: str
    why: Why
    by: str = ""
    reason: str = ""
    until: datetime | None = None
    sent: Sent | None = None
    # What was known to weaken security when it was made. Anything more ends it.
    despite: tuple[str, ...] = ()
    # The drift that its patch takes in. None once that has changed again.
    taken: tuple[Diff, ...] | None = None
    # Other drift that waits for its patch too, since no fix for that can leave this out.
    blocks: tuple[str, ...] = ()


@dataclass(frozen=True)
class Rule:
    """What a target ignores. A `*` in either stands for anything."""

    address: str
    # Empty for all of it.
    attribute: str = ""


@dataclass(frozen=True)
class SuppressedChange:
    """Something held or ignored, as a plan meets it."""

    hold: Suppression
    # The plan changes it even so.
    included: bool
