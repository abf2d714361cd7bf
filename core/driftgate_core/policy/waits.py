"""When a run has waited long enough for its problem to clear."""

from dataclasses import replace
from datetime import datetime, timedelta

from driftgate_core.model.plan import Script
from driftgate_core.model.proposal import Proposal
from driftgate_core.model.waits import Watch
from driftgate_core.policy import alert_succession

# A longer time between two looks means that nothing was watching.
GAP = timedelta(seconds=15)
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 5.0


def with_watch(proposal: Proposal, watch: Watch) -> Proposal:
    return replace(proposal, receipt=proposal.receipt and replace(proposal.receipt, watch=watch))


def watched(watch: Watch, now: datetime, seconds: float) -> Watch:
    """Return the wait as it is when a process reports on it."""
    gap = now - watch.watched_at
    unwatched = max(watch.seconds_unwatched, gap.total_seconds() if gap > GAP else 0)
    return replace(watch, watched_at=now, seconds_watched=seconds, seconds_unwatched=unwatched)


class Timer:
    """Counts the pauses between one process's looks, and no other time.

    So the time for which a problem has stayed clear starts again in each process.
    """

    def __init__(self, proposal: Proposal, script: Script, watch: Watch, now: datetime) -> None:
        usual = max(map(alert_succession.clear_for, proposal.cured), default=timedelta())
        needed = min(usual, script.clear_timeout) if script.clear_for is None else script.clear_for
        self._needed, self._timeout = needed.total_seconds(), script.clear_timeout.total_seconds()
        self.seconds = watch.seconds_watched
        if now - watch.watched_at > GAP:
            # A resolution that was sent while nothing listened needs time to be sent again.
            self.seconds = min(self.seconds, self._timeout / 2)
        self._clear_since: float | None = None
        self._pause = _FIRST_PAUSE

    @property
    def is_clear(self) -> bool:
        return self._clear_since is not None

    @property
    def _end(self) -> float:
        return self._timeout if self._clear_since is None else self._clear_since + self._needed

    @property
    def is_up(self) -> bool:
        return self.seconds >= self._end

    @property
    def pause(self) -> float:
        """The seconds until the next look."""
        return min(self._pause, self._end - self.seconds)

    def saw(self, *, clear: bool) -> None:
        if clear != self.is_clear:
            self._clear_since = self.seconds if clear else None

    def paused(self) -> None:
        self.seconds = min(self.seconds + self._pause, self._end)
        self._pause = min(_LONGEST_PAUSE, self._pause * 1.5)
