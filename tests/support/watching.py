"""A target's real watcher, with a listener that keeps what it is told."""

import asyncio
from contextlib import asynccontextmanager

from tests.support.processes import eventually


class Listener:
    def __init__(self):
        self.notices, self.problems = [], []

    async def changed(self, notices):
        self.notices += notices

    async def problem(self, text):
        self.problems.append(text)

    async def until(self, address):
        """Wait for a notice at this address. Return it and all the others, and forget them."""
        await eventually(lambda: any(each.address == address for each in self.notices), 120)
        notices, self.notices = self.notices, []
        return notices

    async def addresses_until(self, address):
        return [each.address for each in await self.until(address)]

    async def following(self):
        """Wait until every stream is open, and forget the scans that their start asked for."""
        self.problems.clear()
        await eventually(lambda: self.problems[-2:] == [None, None], 120)
        self.notices = [each for each in self.notices if each.address]


@asynccontextmanager
async def watching(world, target="network"):
    listener = Listener()
    task = asyncio.create_task(world.ctx.tools[target].watcher(listener))
    try:
        yield listener
    finally:
        task.cancel()
        await asyncio.wait([task])
        assert task.cancelled(), task.exception()
