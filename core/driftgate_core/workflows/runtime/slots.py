"""The limit on how many targets one process plans at once."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

# After this many, one who waits in the ordinary way gets a turn, or events could stop all scans.
_MOST_URGENT_IN_A_ROW = 3


class Slots:
    """A semaphore with two queues, so that a look needn't wait for every scan that is due."""

    def __init__(self, count: int) -> None:
        self._free = count
        self._urgent_in_a_row = 0
        self._urgent: deque[asyncio.Future[None]] = deque()
        self._ordinary: deque[asyncio.Future[None]] = deque()

    async def __aenter__(self) -> None:
        await self._acquire(self._ordinary)

    async def __aexit__(self, *_: object) -> None:
        self._release()

    @asynccontextmanager
    async def urgently(self) -> AsyncIterator[None]:
        """Hold a slot for the block, ahead of those who wait in the ordinary way."""
        await self._acquire(self._urgent)
        try:
            yield
        finally:
            self._release()

    async def _acquire(self, queue: deque[asyncio.Future[None]]) -> None:
        if self._free:
            self._free -= 1
            return
        turn = asyncio.get_running_loop().create_future()
        queue.append(turn)
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                # The slot was handed over just before.
                self._release()
            raise

    def _release(self) -> None:
        queues = [self._urgent, self._ordinary]
        if self._urgent_in_a_row >= _MOST_URGENT_IN_A_ROW:
            queues.reverse()
        while queue := queues[0] or queues[1]:
            if not (turn := queue.popleft()).cancelled():
                self._urgent_in_a_row = self._urgent_in_a_row + 1 if queue is self._urgent else 0
                turn.set_result(None)
                return
        self._free += 1
