"""What a run waits for: its turn to start or, after its steps, a problem to clear."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum


class Blocker(StrEnum):
    RUN = "run"
    SCAN = "scan"
    # After an interrupted run, until `unlock`.
    HELD = "held"
    NO_WORKER = "no_worker"
    # A fix of a target whose outputs it reads.
    DEPENDENCY = "dependency"


@dataclass(frozen=True)
class Behind:
    """Why an approved run hasn't started, or why nothing watches one that waits."""

    blocker: Blocker
    # The proposal that is in the way, if one is.
    run: int | None = None
    # For a dependency: its target. Neither is given if the card's readers may not see them.
    target: str = ""


@dataclass(frozen=True)
class Watch:
    """A run's wait for its problem to clear. It has all that another process needs to go on."""

    # When a process last watched it.
    watched_at: datetime
    # The target's identity when the steps ran.
    identity: str
    # Of the undo steps as they were reviewed. Empty if none can be prepared again.
    undo_digest: str = ""
    # What the backend said of its own verification.
    note: str = ""
    # Only the time that a process watched counts towards the timeout.
    seconds_watched: float = 0
    # The longest time for which none did.
    seconds_unwatched: float = 0
    # The runs that have changed the target since the steps ran.
    later_runs: tuple[int, ...] = ()
    # The runs that were already waiting for the same problem.
    earlier_runs: tuple[int, ...] = ()
