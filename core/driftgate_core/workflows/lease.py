"""One worker at a time on a target, whether it scans or runs, across every process."""

import asyncio
import logging
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from typing import Any, TypeVar

from driftgate_core.errors import Code, Refusal
from driftgate_core.model.proposal import State
from driftgate_core.ports import Transaction
from driftgate_core.workflows.context import Context

log = logging.getLogger(__name__)
T = TypeVar("T")
_LONGEST_BEAT = 1.0
_RETRY = 0.1
_LOST = "this worker lost its lease on the target"
_HALTED = "driftgate was told to stop"


class Stopped(Exception):
    """The work was interrupted on purpose. The text says why."""


class Lease:
    def __init__(self, ctx: Context, target: str) -> None:
        self.ctx, self.target = ctx, target
        self.worker = uuid.uuid4().hex
        # Called with each renewal, inside its transaction.
        self.on_beat: Callable[[Transaction], Awaitable[None]] | None = None
        self._stop = asyncio.Event()
        self._why = _HALTED

    def stop(self, why: str) -> None:
        if not self._stop.is_set():
            self._why = why
            self._stop.set()

    async def guard(self, work: Coroutine[Any, Any, T]) -> T:
        """Do slow work, and cancel it if told to stop. The lease is renewed until it has ended."""
        signals = (self._stop, self.ctx.halt)
        if any(signal.is_set() for signal in signals):
            work.close()
            raise Stopped(self._why)
        task = asyncio.create_task(work)
        waits = [asyncio.create_task(signal.wait()) for signal in signals]
        try:
            await asyncio.wait([task, *waits], return_when=asyncio.FIRST_COMPLETED)
        finally:
            for each in (task, *waits):
                each.cancel()
            await asyncio.wait([task])
        if task.cancelled():
            raise Stopped(self._why)
        return task.result()

    async def renew(self, tx: Transaction) -> None:
        """Call this before writing results: a worker that was given up on changes nothing."""
        status = await tx.status(self.target)
        if status.worker != self.worker:
            self.stop(_LOST)
            raise Stopped(_LOST)
        await tx.save_status(replace(status, lease_until=self.ctx.clock.now() + self.ctx.lease))

    async def _take(self) -> bool:
        async with self.ctx.store.write() as tx:
            status, now = await tx.status(self.target), self.ctx.clock.now()
            if status.holder(now) is None:
                until = now + self.ctx.lease
                await tx.save_status(replace(status, worker=self.worker, lease_until=until))
                return True
            for running in await tx.proposals(State.RUNNING, targets=[self.target]):
                raise Refusal(
                    Code.TARGET_BUSY,
                    f"#{running.id} is running on {self.target}. Try again when it has ended.",
                )
        return False

    async def _beat(self, done: asyncio.Event) -> None:
        pause = min(_LONGEST_BEAT, self.ctx.lease.total_seconds() / 4)
        renewed = self.ctx.clock.now()
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(done.wait(), pause)
                return
            try:
                async with self.ctx.store.write() as tx:
                    await self.renew(tx)
                    if self.on_beat:
                        await self.on_beat(tx)
                renewed = self.ctx.clock.now()
            except Stopped:
                return
            except Exception:
                log.exception("can't renew the lease on %s", self.target)
                if self.ctx.clock.now() - renewed >= self.ctx.lease:
                    self.stop(_LOST)

    async def _release(self) -> None:
        async with self.ctx.store.write() as tx:
            status = await tx.status(self.target)
            if status.worker == self.worker:
                await tx.save_status(replace(status, worker=None, lease_until=None))


@asynccontextmanager
async def leased(ctx: Context, target: str) -> AsyncIterator[Lease]:
    """Wait for a scan of the target to end. Refuse at once if a run has it."""
    lease = Lease(ctx, target)
    while not await lease._take():
        await lease.guard(ctx.clock.sleep(_RETRY))
    done = asyncio.Event()
    beating = asyncio.create_task(lease._beat(done))
    try:
        yield lease
    finally:
        done.set()
        await beating
        await lease._release()
