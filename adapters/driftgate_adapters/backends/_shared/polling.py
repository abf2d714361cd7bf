"""Polling infrastructure until it is ready."""

from collections.abc import Awaitable, Callable
from datetime import timedelta

import tenacity

from driftgate_core.errors import Unsettled
from driftgate_core.text import duration

_BACKOFF = tenacity.wait_exponential(multiplier=0.05, exp_base=1.5, max=2)


async def until(obstacle: Callable[[], Awaitable[str | None]], timeout: timedelta) -> None:
    """Poll until `obstacle` returns nothing. On timeout, raise `Unsettled` with its last text."""

    async def poll() -> str | None:
        """Call `obstacle`, which may be a lambda: tenacity awaits only an `async def`."""
        return await obstacle()

    def pause(state: tenacity.RetryCallState) -> float:
        """Return the next delay. The last is cut short, so the last poll is at the deadline."""
        return min(_BACKOFF(state), timeout.total_seconds() - (state.seconds_since_start or 0))

    retrying = tenacity.AsyncRetrying(
        retry=tenacity.retry_if_result(bool), wait=pause, stop=tenacity.stop_after_delay(timeout)
    )
    try:
        await retrying(poll)
    except tenacity.RetryError as error:
        raise Unsettled(f"After {duration(timeout)}: {error.last_attempt.result()}") from None
