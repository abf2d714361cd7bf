"""Keeps Python's garbage collector and busy threads from holding up the event loop.

A collection stops every thread while it visits each object of the generations that it covers.
"""

import asyncio
import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from driftgate_adapters.process import heap

# With these, a collection of the two young generations visits at most 40,000 objects.
_YOUNG, _MIDDLE = 10_000, 2
# A full collection comes after this many of the middle generation. A postponed one still comes in
# the end, in case large values overlap for ever.
_FULL, _POSTPONED_FULL = 100, 3000
# The loop waits this long for a busy thread after each socket call. Python's default is 5 ms.
_SWITCH_SECONDS = 0.0002
_COLLECT_SECONDS, _MOST_SKIPPED = 120, 4

_postponements: set[object] = set()


def _set_thresholds() -> None:
    gc.set_threshold(_YOUNG, _MIDDLE, _POSTPONED_FULL if _postponements else _FULL)


class Frozen:
    """The objects that collections skip: the modules, and the configuration.

    A frozen object is still freed when nothing refers to it, but not if it is part of a cycle.
    """

    def __init__(self) -> None:
        self._freeze_only_live_objects()

    def _freeze_only_live_objects(self) -> None:
        gc.unfreeze()
        gc.collect()
        gc.freeze()
        self._live = gc.get_freeze_count()

    @contextmanager
    def adding(self) -> Iterator[None]:
        """Freeze what the block loads. Visiting 10,000 targets would take a third of a second."""
        # Cycles left by earlier reloads may be piling up. This is the one long pause.
        if gc.get_freeze_count() > 2 * self._live:
            self._freeze_only_live_objects()
        gc.collect()
        resume = postpone_full_collections()
        try:
            yield
            gc.collect(1)
            gc.freeze()
        finally:
            resume()


def shorten() -> Frozen:
    """Tune a process that answers people, and freeze what it has loaded so far."""
    _set_thresholds()
    sys.setswitchinterval(_SWITCH_SECONDS)
    return Frozen()


class OldGarbage:
    """Makes the periodic full collections."""

    def __init__(self) -> None:
        self._skipped = 0

    def collect(self) -> None:
        """Collect, unless that is postponed or nothing has grown old since the last time.

        What postpones it may be garbage itself, so only a few are skipped in a row.
        """
        if _postponements and self._skipped < _MOST_SKIPPED:
            self._skipped += 1
        elif gc.get_count()[2]:
            self._skipped = 0
            gc.collect()


async def keep_collecting() -> None:
    """By the thresholds alone, a busy server's garbage would pile up to tens of megabytes."""
    garbage = OldGarbage()
    while True:
        await asyncio.sleep(_COLLECT_SECONDS)
        garbage.collect()
        heap.trim()


def postpone_full_collections() -> Callable[[], None]:
    """Put off full collections until the returned function is called, from any thread.

    One takes a quarter of a second while a plan of 10,000 resources is in memory. The plan has no
    cycles, so it is freed without one.
    """
    _postponements.add(token := object())
    _set_thresholds()

    def resume() -> None:
        _postponements.discard(token)
        _set_thresholds()

    return resume
