"""Keeps Python's garbage collector and busy threads from holding up the event loop."""

import asyncio
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from driftgate_adapters.process import heap
from driftgate_core import collector

# The loop waits this long for a busy thread after each socket call. Python's default is 5 ms.
_SWITCH_SECONDS = 0.0002
_COLLECT_SECONDS, _MOST_SKIPPED = 120, 4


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
        resume = collector.postpone_full_collections()
        try:
            yield
            gc.collect(1)
            gc.freeze()
        finally:
            resume()


def shorten() -> Frozen:
    """Tune a process that answers people, and freeze what it has loaded so far."""
    collector.set_thresholds()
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
        if collector.is_postponed() and self._skipped < _MOST_SKIPPED:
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
