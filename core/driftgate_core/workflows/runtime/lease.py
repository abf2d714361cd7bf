"""One worker at a time on a target or a channel, across every process."""

import asyncio
import logging
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from typing import TypeVar

from driftgate_core.errors import Code, DatabaseBusy, Refusal
from driftgate_core.model.proposal import State
from driftgate_core.ports.store import Claiming, Transaction
from driftgate_core.waiting import set_within
from driftgate_core.workflows.runtime import known
from driftgate_core.workflows.runtime.cancel_scope import CancelScope, Stopped
from driftgate_core.workflows.runtime.context import Context

log = logging.getLogger(__name__)
T = TypeVar("T")
_MAX_HEARTBEAT_SECONDS = 1.0
_RETRY = 0.1
_LOST = "this worker lost its lease on the target"


class Taken(Exception):
    """Another worker has the lease."""


def heartbeat_interval(ctx: Context) -> float:
    """Return the seconds between a lease's renewals."""
    return min(_MAX_HEARTBEAT_SECONDS, ctx.lease.total_seconds() / 4)


def run_of(worker: str) -> int | None:
    """Return the proposal that a worker took its lease for. None for a scan."""
    number = worker.partition("#")[2]
    return int(number) if number else None


def watch_lease(number: int) -> str:
    """Return the name of the lease on a run's wait for its problem to clear."""
    return f"watch:{number}"


class Lease(CancelScope):
    """A worker's sole right to a target or a channel, which `leased` takes and keeps renewed.

    Losing it stops the work that it guards.
    """

    def __init__(self, ctx: Context, name: str, run: int | None = None) -> None:
        super().__init__(ctx.halt)
        self.ctx, self.name = ctx, name
        self.worker = uuid.uuid4().hex + (f"#{run}" if run else "")
        # Called about as often as the lease is renewed, in a transaction of its own.
        self.on_heartbeat: Callable[[Transaction], Awaitable[None]] | None = None
        self._pause = heartbeat_interval(ctx)
        # When the database last confirmed the lease, and the heartbeats missed since.
        self._confirmed_at, self._missed = ctx.clock.now(), 0

    async def renew(self, tx: Claiming) -> None:
        """Renew the lease, or raise `Stopped` if it is lost. Call this before writing results."""
        if not await tx.leases.renew(self.name, self.worker, self.ctx.clock.now() + self.ctx.lease):
            self.stop(_LOST)
            raise Stopped(_LOST)

    async def write(self, change: Callable[[Transaction], Awaitable[T]]) -> T:
        """Renew the lease and make a write that mustn't be lost, with retries.

        A busy database is retried without limit, and a broken one for as long as a lease lasts. A
        commit can succeed and seem to fail, so the change must be idempotent.
        """
        time = asyncio.get_running_loop().time
        deadline = time() + self.ctx.lease.total_seconds()
        while True:
            try:
                async with self.ctx.store.write() as tx:
                    await self.renew(tx)
                    return await change(tx)
            except Refusal as refusal:
                if isinstance(refusal, DatabaseBusy) and not self.ctx.halt.is_set():
                    deadline = time() + self.ctx.lease.total_seconds()
                if refusal.code is not Code.STORE or time() >= deadline:
                    raise
            await asyncio.sleep(self._pause)

    async def _take(self) -> bool:
        async with self.ctx.store.claim() as tx:
            now = self._confirmed_at = self.ctx.clock.now()
            return await tx.leases.take(self.name, self.worker, now, now + self.ctx.lease)

    def _confirmed(self) -> None:
        self._confirmed_at, self._missed = self.ctx.clock.now(), 0

    async def _renew_now(self) -> None:
        ctx = self.ctx
        if not await ctx.renewals.renew(ctx.store, ctx.clock, ctx.lease, self.name, self.worker):
            async with ctx.store.claim() as tx:
                await self.renew(tx)
        self._confirmed()

    async def _check_ownership(self) -> None:
        """Check that the lease is still ours, with a read, which works on a busy database too."""
        async with self.ctx.store.read() as reader:
            if await reader.leases.is_held_by(self.name, self.worker):
                self._confirmed()
            else:
                self.stop(_LOST)

    async def _call_on_heartbeat(self) -> None:
        if self.on_heartbeat:
            async with self.ctx.store.write() as tx:
                await self.renew(tx)
                await self.on_heartbeat(tx)

    async def _attempt(self, step: Callable[[], Awaitable[None]]) -> None:
        try:
            await step()
        except Stopped:
            pass
        except Refusal as refusal:
            log.warning("can't renew the lease on %s: %s", self.name, refusal)
        except Exception:
            log.exception("can't renew the lease on %s", self.name)

    def _is_cut_off(self) -> bool:
        """Whether the database has been unreachable for a whole lease.

        Missed heartbeats count as well as time, since this process may be the one that was stalled.
        """
        lease = self.ctx.lease
        unanswered = self._missed * self._pause > lease.total_seconds()
        return unanswered and self.ctx.clock.now() - self._confirmed_at >= lease

    async def _heartbeat(self, done: asyncio.Event) -> None:
        # A database that is cut off doesn't fail. It only never answers, so no step is awaited.
        tasks: dict[object, asyncio.Task[None]] = {}
        while not await set_within(done, self._pause):
            steps = [self._renew_now, self._call_on_heartbeat]
            if self._missed:
                steps.append(self._check_ownership)
            self._missed += 1
            if self._is_cut_off():
                self.stop(_LOST)
            for step in steps:
                if step not in tasks or tasks[step].done():
                    tasks[step] = asyncio.create_task(self._attempt(step))
        await asyncio.gather(*tasks.values())

    async def _release(self) -> None:
        # If this fails, the lease runs out by itself.
        with suppress(Refusal):
            await self.ctx.store.write_target(
                self.name, lambda tx: tx.leases.release(self.name, self.worker)
            )


async def _require_no_run(ctx: Context, target: str) -> None:
    async with ctx.store.read() as reader:
        for running in await reader.proposals.in_state(State.RUNNING, targets=[target]):
            if running.holds_target:
                raise Refusal(
                    Code.TARGET_BUSY,
                    f"#{running.id} is running on {target}. Try again when it has ended.",
                )


@asynccontextmanager
async def leased(
    ctx: Context, name: str, *, wait: bool = True, run: int | None = None
) -> AsyncIterator[Lease]:
    """Hold the lease for the block. With `wait`, wait for a scan to end, but never for a run."""
    lease = Lease(ctx, name, run)
    while not await lease._take():
        if not wait:
            raise Taken(f"another worker has {name}")
        await _require_no_run(ctx, name)
        await lease.guard(ctx.clock.sleep(_RETRY))
    done = asyncio.Event()
    heartbeat = asyncio.create_task(lease._heartbeat(done))
    try:
        if name in ctx.estate.targets:
            await known.require_match(ctx, name)
        yield lease
    finally:
        done.set()
        await heartbeat
        await lease._release()


async def take_turn(ctx: Context, periodic_task: str, every: timedelta) -> bool:
    """Return True for one process in each interval. The lease is left to expire."""
    async with ctx.store.claim() as tx:
        now = ctx.clock.now()
        return await tx.leases.take(periodic_task, None, now, now + every)
