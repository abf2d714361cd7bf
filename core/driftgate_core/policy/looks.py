"""When the hints on a target get their look, and what it covers."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from driftgate_core.model.hint import Backlog, Hint
from driftgate_core.policy.authors import CONSISTENT_AFTER

# A look waits until hints have paused for the first, but no longer than the second.
_SETTLE, _LONGEST_SETTLE = timedelta(seconds=1), timedelta(seconds=4)
# Past this, a narrow look saves little.
_MOST_ADDRESSES = 50
# Each look books a multiple of its length, and the next waits while too much is booked ahead.
# So the first few come at once, and a steady stream gets a third of the target's time.
_BOOKED_PER_SECOND, _LEAST_BOOKED = 3, timedelta(seconds=10)
_MAY_BOOK_AHEAD = timedelta(minutes=3)
_FIRST_RETRY, _LONGEST_RETRY = timedelta(seconds=15), timedelta(minutes=15)


def next_look(backlog: Backlog, booked: datetime | None, retry: datetime | None) -> datetime:
    """Return when a target's waiting hints get their look."""
    settled = min(backlog.last_received + _SETTLE, backlog.first_due + _LONGEST_SETTLE)
    rested = booked - _MAY_BOOK_AHEAD if booked else None
    return max(filter(None, (backlog.first_due, settled, rested, retry)))


def booked_until(booked: datetime | None, began: datetime, ended: datetime) -> datetime:
    return max(booked or began, began) + max(_BOOKED_PER_SECOND * (ended - began), _LEAST_BOOKED)


def retry_at(hints: Iterable[Hint], now: datetime) -> datetime:
    """Return when to try again after a look has failed. The wait doubles each time."""
    waited = now - min(hint.received_at for hint in hints)
    return now + min(max(waited, _FIRST_RETRY), _LONGEST_RETRY)


def addresses(hints: Iterable[Hint]) -> list[str]:
    """Return the addresses to look at. None means the whole target."""
    named = {hint.address for hint in hints}
    return [] if "" in named or len(named) > _MOST_ADDRESSES else sorted(named)


def second_look(hint: Hint, began: datetime) -> datetime | None:
    """Return when to look again, if a look that began then may have read the old value."""
    if hint.edit is None:
        return None
    written = min(hint.edit.at or hint.received_at, hint.received_at)
    consistent = written + CONSISTENT_AFTER
    return consistent if began < consistent else None
