"""The limit on how many targets one process plans at once."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, field

# A queue that was passed over this often gets a turn, or events could stop all scans.
_MOST_TURNS_MISSED = 3


@dataclass
class _Queue:
    waiters: deque[asyncio.Future[None]] = field(default_factory=deque)
    turns_missed: int = 0


class Slots:
    """A semaphore with three queues: looks, then people's commands, then a server's own scans.

    Runs and triage take no slot, so they never wait for one.
    """

    def __init__(self, count: int) -> None:
        self.count = self._free = count
        self._urgent, self._ordinary, self._background = _Queue(), _Queue(), _Queue()

    async def __aenter__(self) -> None:
        await self._acquire(self._ordinary)

    async def __aexit__(self, *_: object) -> None:
        self._release()

    def urgently(self) -> AbstractAsyncContextManager[None]:
        """Hold a slot for the block, ahead of those who wait in the ordinary way."""
        return self._holding(self._urgent)

    def in_background(self) -> AbstractAsyncContextManager[None]:
        """Hold a slot for the block, behind those who wait in the ordinary way."""
        return self._holding(self._background)

    @asynccontextmanager
    async def _holding(self, queue: _Queue) -> AsyncIterator[None]:
        await self._acquire(queue)
        try:
            yield
        finally:
            self._release()

    async def _acquire(self, queue: _Queue) -> None:
        if self._free:
            self._free -= 1
            return
        turn = asyncio.get_running_loop().create_future()
        queue.waiters.append(turn)
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                # The slot was handed over just before.
                self._release()
            raise

    def _release(self) -> None:
        queues = (self._urgent, self._ordinary, self._background)
        while waiting := [queue for queue in queues if queue.waiters]:
            starved = (queue for queue in waiting if queue.turns_missed >= _MOST_TURNS_MISSED)
            chosen = next(starved, waiting[0])
            if not (turn := chosen.waiters.popleft()).cancelled():
                for queue in waiting:
                    queue.turns_missed = 0 if queue is chosen else queue.turns_missed + 1
                turn.set_result(None)
                return
        self._free += 1
