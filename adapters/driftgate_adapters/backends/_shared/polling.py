"""Waiting for infrastructure, which tells nobody when it is ready."""

from collections.abc import Awaitable, Callable
from datetime import timedelta

import tenacity

from driftgate_core.errors import Unsettled
from driftgate_core.text import duration

_BACKOFF = tenacity.wait_exponential(multiplier=0.05, exp_base=1.5, max=2)


async def until(obstacle: Callable[[], Awaitable[str | None]], patience: timedelta) -> None:
    """Look until nothing is in the way, or give up and say what still is."""

    async def look() -> str | None:
        """tenacity awaits only an `async def`, and `obstacle` may be a lambda."""
        return await obstacle()

    def pause(state: tenacity.RetryCallState) -> float:
        """The last pause is cut short, so that the last look is at the deadline."""
        return min(_BACKOFF(state), patience.total_seconds() - (state.seconds_since_start or 0))

    retrying = tenacity.AsyncRetrying(
        retry=tenacity.retry_if_result(bool), wait=pause, stop=tenacity.stop_after_delay(patience)
    )
    try:
        await retrying(look)
    except tenacity.RetryError as error:
        raise Unsettled(f"After {duration(patience)}: {error.last_attempt.result()}") from None
