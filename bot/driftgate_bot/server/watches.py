"""Running the targets' watches. Each runs on one server, and moves to another if that one goes."""

import asyncio
import uuid
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial

from structlog.contextvars import bound_contextvars

from driftgate_adapters.background import attempt
from driftgate_core.errors import Refusal
from driftgate_core.waiting import set_within
from driftgate_core.workflows.drift.watching import HintListener, lease_name
from driftgate_core.workflows.runtime import known
from driftgate_core.workflows.runtime.context import Context

_LONGEST_PAUSE_SECONDS = 5.0


class Watches:
    """All of a server's leases are renewed in one transaction.

    Two servers that briefly watch one target do no harm, so a watch stops only once its lease is
    known to be lost.
    """

    def __init__(self, current: Callable[[], Context]) -> None:
        # In a server's context, only the targets that it works on have a watcher.
        self._current, self._worker = current, uuid.uuid4().hex
        self._tasks: dict[str, asyncio.Task[bool]] = {}
        self._held: set[str] = set()
        # The last context, and its targets that have a watcher.
        self._watched: tuple[Context | None, set[str]] = None, set()

    async def run(self) -> None:
        """Run until cancelled. A reload starts every watch again, with its new settings."""
        try:
            while True:
                ctx = self._current()
                pause = min(_LONGEST_PAUSE_SECONDS, ctx.lease.total_seconds() / 3)
                while not ctx.outdated.is_set():
                    await attempt("renewing the watches", partial(self.round, ctx))
                    await set_within(ctx.outdated, pause)
                await self._stop(list(self._tasks))
        finally:
            await self.close()

    async def round(self, ctx: Context) -> None:
        """Take or renew the leases, and run the watches that this server holds, and no others."""
        if self._watched[0] is not ctx:
            self._watched = ctx, {name for name, tools in ctx.tools.items() if tools.watcher}
        wanted = set(self._watched[1])
        if wanted:
            async with ctx.store.read() as reader:
                wanted -= (await known.differences(ctx, reader)).mismatched.keys()
        await self._release(ctx, self._held - wanted)
        self._held = await self._claim(ctx, wanted) if wanted else set()
        await self._stop(
            [name for name, task in self._tasks.items() if task.done() or name not in self._held]
        )
        for name in self._held - self._tasks.keys():
            work = partial(_watch, ctx, name)
            self._tasks[name] = asyncio.create_task(attempt(lease_name(name), work))

    async def close(self) -> None:
        await self._stop(list(self._tasks))
        # If this fails, the leases run out by themselves.
        with suppress(Refusal, TimeoutError):
            async with asyncio.timeout(_LONGEST_PAUSE_SECONDS):
                await self._release(self._current(), self._held)

    async def _claim(self, ctx: Context, names: Collection[str]) -> set[str]:
        held = set()
        async with ctx.store.claim() as tx:
            now = ctx.clock.now()
            for name in sorted(names):
                lease, until = lease_name(name), now + ctx.lease
                renewed = await tx.leases.renew(lease, self._worker, until)
                if renewed or await tx.leases.take(lease, self._worker, now, until):
                    held.add(name)
        return held

    async def _release(self, ctx: Context, names: Collection[str]) -> None:
        if names:
            async with ctx.store.write() as tx:
                for name in sorted(names):
                    await tx.leases.release(lease_name(name), self._worker)

    async def _stop(self, names: Collection[str]) -> None:
        tasks = [self._tasks.pop(name) for name in names]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def _watch(ctx: Context, name: str) -> None:
    watcher, listener = ctx.tools[name].watcher, HintListener(ctx, name)
    assert watcher, "only such a target's lease is taken"
    with bound_contextvars(target=name):
        try:
            await watcher(listener)
        except Exception:
            await listener.problem("It stopped on an error. The server's log says which.")
            raise
