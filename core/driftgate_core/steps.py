"""Long work in small steps, so that the event loop can answer others in between."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from typing import TypeVar

T = TypeVar("T")
# An answer needs many turns of the loop, and each waits for one step.
_STEP_SECONDS = 0.005


async def in_steps(items: Iterable[T]) -> AsyncIterator[T]:
    """Yield the items, and let other tasks run whenever the work on them has taken a while."""
    began = time.monotonic()
    for item in items:
        yield item
        if time.monotonic() - began > _STEP_SECONDS:
            await asyncio.sleep(0)
            began = time.monotonic()
