"""Looking again for the roots that a `*` stands for, so that a server follows its code."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta

from aiohttp import web
from aiohttp.typedefs import Handler

from driftgate_adapters.background import attempt

EVERY = timedelta(minutes=2)


class RootFinder:
    """Runs `look` at intervals, and after each push."""

    def __init__(self, look: Callable[[], Awaitable[None]]) -> None:
        self._look, self._pushed = look, asyncio.Event()

    def after(self, handle_push: Handler) -> Handler:
        async def handle(request: web.Request) -> web.StreamResponse:
            response = await handle_push(request)
            if response.status == web.HTTPOk.status_code:
                self._pushed.set()
            return response

        return handle

    async def run(self) -> None:
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._pushed.wait(), EVERY.total_seconds())
            self._pushed.clear()
            await attempt("looking for new and removed roots", self._look)
