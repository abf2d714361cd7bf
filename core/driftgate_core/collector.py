"""When Python's garbage collector runs by itself.

A collection stops every thread while it visits each object of the generations that it covers.
"""

import gc
from collections.abc import Callable

# With these, a collection of the two young generations visits at most 40,000 objects.
_YOUNG, _MIDDLE = 10_000, 2
# A full collection comes after this many of the middle generation. A postponed one still comes in
# the end, in case large values overlap for ever.
_FULL, _POSTPONED_FULL = 100, 3000

_postponements: set[object] = set()


def is_postponed() -> bool:
    return bool(_postponements)


def set_thresholds() -> None:
    gc.set_threshold(_YOUNG, _MIDDLE, _POSTPONED_FULL if is_postponed() else _FULL)


def postpone_full_collections() -> Callable[[], None]:
    """Put off full collections until the returned function is called, from any thread.

    One takes up to a quarter of a second while a plan of 10,000 resources is in memory. The plan
    has no cycles, so it is freed without one.
    """
    _postponements.add(token := object())
    set_thresholds()

    def resume() -> None:
        _postponements.discard(token)
        set_thresholds()

    return resume
