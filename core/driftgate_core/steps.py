"""Long work in small steps, so that the event loop can answer others in between."""

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")
# An answer needs many turns of the loop, and each waits for one step.
_STEP_SECONDS = 0.005
# Long enough to store and acknowledge a burst of clicks.
_ANSWER_SECONDS = 0.04
# Long enough for a waiting thread to wake and take Python's lock.
_HANDOVER_SECONDS = 0.0002

_answering_until = 0.0


async def in_steps(items: Iterable[T]) -> AsyncIterator[T]:
    """Yield the items, and let other tasks run whenever the work on them has taken a while."""
    began = time.monotonic()
    for item in items:
        yield item
        if time.monotonic() - began > _STEP_SECONDS:
            await asyncio.sleep(0)
            began = time.monotonic()


def answering() -> None:
    """Note that a person is waiting. A busy thread would share Python's lock with the answer."""
    global _answering_until
    _answering_until = time.monotonic() + _ANSWER_SECONDS


class GivingWay:
    """Pauses a thread while a person is being answered. Never use it on the event loop.

    The thread works for one step between pauses, however many people ask.
    """

    def __init__(self) -> None:
        self._began = time.monotonic()

    def pause_if_due(self) -> None:
        if time.monotonic() - self._began > _STEP_SECONDS:
            if (seconds := _answering_until - time.monotonic()) > 0:
                time.sleep(seconds)
            self._began = time.monotonic()


def giving_way(items: Iterable[T]) -> Iterator[T]:
    """Yield the items in a thread, with the pauses of `GivingWay`."""
    pauses = GivingWay()
    for item in items:
        yield item
        pauses.pause_if_due()


class LockSharing(threading.local):
    """Lets other threads run between calls that drop Python's lock and take it straight back.

    Each such call restarts the other threads' wait, so Python never makes the caller give it up.
    """

    def __init__(self) -> None:
        self._began = self._last_call = time.monotonic()

    def before_call(self) -> None:
        now = time.monotonic()
        if now - self._last_call > _STEP_SECONDS:
            self._began = now
        elif now - self._began > _STEP_SECONDS:
            time.sleep(_HANDOVER_SECONDS)
            self._began = time.monotonic()
        self._last_call = now
