"""Waiting for infrastructure, which tells nobody when it is ready."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from datetime import timedelta

from driftgate_core.errors import Unsettled
from driftgate_core.text import duration

_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 2.0


async def until(obstacle: Callable[[], Awaitable[str | None]], patience: timedelta) -> None:
    """Look until nothing is in the way, or give up and say what still is."""
    deadline, pause = time.monotonic() + patience.total_seconds(), _FIRST_PAUSE
    while why := await obstacle():
        left = deadline - time.monotonic()
        if left <= 0:
            raise Unsettled(f"After {duration(patience)}: {why}")
        await asyncio.sleep(min(pause, left))
        pause = min(_LONGEST_PAUSE, pause * 1.5)
