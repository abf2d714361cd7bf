"""Why one running thing is unhealthy, as a fresh look found it. All its text is redacted."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from driftgate_core.model.catalog import Order
from driftgate_core.model.plan import Diff


class Verdict(StrEnum):
    UNHEALTHY = "unhealthy"
    # It isn't ready, and nothing has failed so far.
    STARTING = "starting"
    # It is meant to run nothing now.
    IDLE = "idle"
    HEALTHY = "healthy"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Inquiry:
    # As it was typed. If it is empty, the backend picks what is unhealthy.
    name: str = ""
    namespace: str = ""
    with_log: bool = False


@dataclass(frozen=True)
class LastExit:
    container: str
    code: int
    reason: str
    at: datetime | None
    restarts: int


@dataclass(frozen=True)
class RecentEvent:
    reason: str
    message: str
    at: datetime | None
    times: int


@dataclass(frozen=True)
class RecentChange:
    # Such as "Revision 4 replaced 3".
    summary: str
    at: datetime | None
    # The program that made it, if that is recorded.
    by: str = ""
    diffs: tuple[Diff, ...] = ()


@dataclass(frozen=True)
class LogTail:
    """The end of a container's log. Only role holders see it, and it is never stored."""

    pod: str
    container: str
    # It is from before the container's last restart.
    previous: bool
    lines: tuple[str, ...]


@dataclass(frozen=True)
class Diagnosis:
    # The object's address. Empty if nothing was named, and nothing is unhealthy.
    about: str
    verdict: Verdict
    # One sentence.
    cause: str
    # Its namespace, kind and name, as in shop/deployment/web.
    full_name: str = ""
    # A few words, such as "crash loop". Empty unless it is unhealthy.
    problem: str = ""
    condition: str = ""
    last_exit: LastExit | None = None
    events: tuple[RecentEvent, ...] = ()
    changes: tuple[RecentChange, ...] = ()
    # Whether a log would say more, whether or not it was asked for.
    has_log: bool = False
    log: LogTail | None = None
    offer: Order | None = None
    # Why that action fits, or what to do if none does.
    advice: str = ""
    # The addresses of what it runs on, such as its ConfigMaps.
    uses: tuple[str, ...] = ()
    # The addresses of whatever else is unhealthy.
    others: tuple[str, ...] = ()
    # What couldn't be read, and why.
    gaps: tuple[str, ...] = ()
