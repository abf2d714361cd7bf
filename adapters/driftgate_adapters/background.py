"""Background tasks. Their failures are always logged."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from contextlib import asynccontextmanager

from driftgate_core.errors import Refusal

log = logging.getLogger(__name__)
Work = Callable[[], Awaitable[object]]
_RESTART_AFTER = 1


async def attempt(name: object, work: Work) -> bool:
    """Run the work, and return whether it succeeded. A failure is logged."""
    try:
        await work()
    except Refusal as refusal:
        log.warning("%s failed: %s", name, refusal)
    except Exception:
        log.exception("%s failed", name)
    except asyncio.CancelledError:
        # Something that it awaited was cancelled. This task itself wasn't, so it goes on.
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        log.exception("%s was cut short", name)
    else:
        return True
    return False


@asynccontextmanager
async def restart_on_failure(name: str, work: Work) -> AsyncIterator[None]:
    """Run the work in the background during the block, and restart it whenever it fails."""

    async def retry_until_done() -> None:
        while not await attempt(name, work):  # noqa: ASYNC110
            await asyncio.sleep(_RESTART_AFTER)

    task = asyncio.create_task(retry_until_done())
    try:
        yield
    finally:
        task.cancel()
        await asyncio.wait([task])


class Jobs:
    """Background tasks, at most one for each key. A failure is logged and harms no other."""

    def __init__(self, wake: Callable[[], None]) -> None:
        self._tasks: dict[Hashable, asyncio.Task[None]] = {}
        # Keys that were started again while running. The running job may have missed the new work.
        self._requested_again: set[Hashable] = set()
        self._wake = wake

    def start(self, key: Hashable, work: Work) -> None:
        if key in self._tasks:
            self._requested_again.add(key)
        else:
            self._tasks[key] = asyncio.create_task(self._run(key, work))

    async def _run(self, key: Hashable, work: Work) -> None:
        try:
            if not await attempt(key, work):
                asyncio.get_running_loop().call_later(_RESTART_AFTER, self._wake)
            elif key in self._requested_again:
                self._wake()
        finally:
            del self._tasks[key]
            self._requested_again.discard(key)

    async def finished(self) -> None:
        while self._tasks:
            await asyncio.wait(self._tasks.values())

    async def cancel_all(self) -> None:
        tasks = list(self._tasks.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
