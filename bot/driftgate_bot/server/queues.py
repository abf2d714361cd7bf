"""Keeps a reader running for each queue under `[events]`, through reloads."""

import asyncio
from collections.abc import Mapping
from contextlib import AsyncExitStack

from driftgate_adapters.background import restart_on_failure
from driftgate_adapters.events.queue_reader import QueueReader
from driftgate_adapters.events.sqs import Location, Queue
from driftgate_core.workflows.findings import event_queues
from driftgate_core.workflows.runtime.context import Context


class Queues:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._wanted: Mapping[str, Location] = {}
        self._changed = asyncio.Event()
        self._running: dict[str, tuple[QueueReader, AsyncExitStack]] = {}

    def use(self, ctx: Context, wanted: Mapping[str, Location]) -> None:
        self._ctx, self._wanted = ctx, wanted
        self._changed.set()

    def failing(self) -> dict[str, bool]:
        return {name: bool(reader.error) for name, (reader, _) in self._running.items()}

    async def run(self) -> None:
        try:
            while True:
                self._changed.clear()
                await self._switch_to(self._wanted)
                await event_queues.forget_others(self._ctx, self._wanted)
                await self._changed.wait()
        finally:
            await self._switch_to({})

    async def _switch_to(self, wanted: Mapping[str, Location]) -> None:
        """Leave unchanged readers running: a poll that is cut off may hide messages for a while."""
        for name, (reader, stack) in list(self._running.items()):
            if wanted.get(name) != reader.queue.location:
                del self._running[name]
                await stack.aclose()
        for name in wanted.keys() - self._running.keys():
            reader = QueueReader(name, Queue(wanted[name]), lambda: self._ctx)
            stack = AsyncExitStack()
            await stack.enter_async_context(restart_on_failure(f"events from {name}", reader.run))
            self._running[name] = reader, stack
