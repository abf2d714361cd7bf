"""Keeps Python's garbage collector and busy threads from holding up the event loop.

A collection stops every thread while it visits each object of the generations that it covers.
"""

import asyncio
import gc
import sys
from collections.abc import Callable

# With these, a collection of the two young generations visits at most 40,000 objects.
_YOUNG, _MIDDLE = 10_000, 2
# A full collection comes after this many of the middle generation. A postponed one still comes in
# the end, in case large values overlap for ever.
_FULL, _POSTPONED_FULL = 100, 3000
# The loop waits this long for a busy thread after each socket call. Python's default is 5 ms.
_SWITCH_SECONDS = 0.0002
_COLLECT_SECONDS = 120

_postponements: set[object] = set()


def _set_thresholds() -> None:
    gc.set_threshold(_YOUNG, _MIDDLE, _POSTPONED_FULL if _postponements else _FULL)


def shorten() -> None:
    """Tune a process that answers people. What it has loaded so far is never visited again."""
    gc.collect()
    gc.freeze()
    _set_thresholds()
    sys.setswitchinterval(_SWITCH_SECONDS)


def collect_old_garbage() -> None:
    """Make a full collection, unless one is postponed or nothing has grown old since the last."""
    if not _postponements and gc.get_count()[2]:
        gc.collect()


async def keep_collecting() -> None:
    """By the thresholds alone, a busy server's garbage would pile up to tens of megabytes."""
    while True:
        await asyncio.sleep(_COLLECT_SECONDS)
        collect_old_garbage()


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
