"""Keeping a burst of commands from delaying the acknowledgement of the next."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from driftgate_core import steps

AT_ONCE = 2
# A command that takes longer is waiting for a tool or the database, and no longer counts.
_TURN_SECONDS = 0.05
_LONGEST_WAIT = 0.1


class Pacer:
    """Starts a few commands at a time, in order, and none while new ones are being stored.

    Storing takes several turns of the event loop, and each command in progress lengthens each turn.
    """

    def __init__(self) -> None:
        self._storing: set[asyncio.Task[Any]] = set()
        self._turns = asyncio.Semaphore(AT_ONCE)

    def put_first(self, storing: asyncio.Task[Any]) -> None:
        steps.answering()
        self._storing.add(storing)
        storing.add_done_callback(self._storing.discard)

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        await self._turns.acquire()
        ended = asyncio.Event()

        def end() -> None:
            if not ended.is_set():
                ended.set()
                self._turns.release()

        try:
            if self._storing:
                await asyncio.wait(self._storing, timeout=_LONGEST_WAIT)
            asyncio.get_running_loop().call_later(_TURN_SECONDS, end)
            steps.answering()
            yield
        finally:
            end()
