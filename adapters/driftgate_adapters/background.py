"""Work that goes on beside the rest, and whose failure is never silent."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from contextlib import asynccontextmanager

from driftgate_core.errors import Refusal

log = logging.getLogger(__name__)
Work = Callable[[], Awaitable[object]]
_RESTART_AFTER = 1


async def attempt(name: object, work: Work) -> bool:
    """Whether it ended well. If not, the log says why."""
    try:
        await work()
    except Refusal as refusal:
        log.warning("%s failed: %s", name, refusal)
    except Exception:
        log.exception("%s failed", name)
    except asyncio.CancelledError:
        # Something that it waited for was cancelled, which is no order to stop.
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        log.exception("%s was cut short", name)
    else:
        return True
    return False


@asynccontextmanager
async def kept_going(name: str, work: Work) -> AsyncIterator[None]:
    """While the block lasts, the work is started again whenever it fails."""

    async def again_and_again() -> None:
        while not await attempt(name, work):  # noqa: ASYNC110
            await asyncio.sleep(_RESTART_AFTER)

    task = asyncio.create_task(again_and_again())
    try:
        yield
    finally:
        task.cancel()
        await asyncio.wait([task])


class Jobs:
    """Background tasks, at most one for each key. A failure is logged and harms no other."""

    def __init__(self, wake: Callable[[], None]) -> None:
        self._tasks: dict[Hashable, asyncio.Task[None]] = {}
        # A job that was wanted again while it ran may have missed what it was wanted for.
        self._wanted: set[Hashable] = set()
        self._wake = wake

    def start(self, key: Hashable, work: Work) -> None:
        if key in self._tasks:
            self._wanted.add(key)
        else:
            self._tasks[key] = asyncio.create_task(self._run(key, work))

    async def _run(self, key: Hashable, work: Work) -> None:
        try:
            if not await attempt(key, work):
                asyncio.get_running_loop().call_later(_RESTART_AFTER, self._wake)
            elif key in self._wanted:
                self._wake()
        finally:
            del self._tasks[key]
            self._wanted.discard(key)

    async def finished(self) -> None:
        while self._tasks:
            await asyncio.wait(self._tasks.values())

    async def abandon(self) -> None:
        tasks = list(self._tasks.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
