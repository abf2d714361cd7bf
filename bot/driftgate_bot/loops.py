"""The server's standing work: schedule scans, take runs, empty the outbox."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial

from driftgate_core.model.proposal import Proposal, State
from driftgate_core.model.target import Target, TargetStatus
from driftgate_core.policy.schedule import next_scan
from driftgate_core.workflows import checks, deliver, presence, recover, timetable
from driftgate_core.workflows.context import Context
from driftgate_core.workflows.execute import execute
from driftgate_core.workflows.report import post_digest
from driftgate_core.workflows.scan import scan
from driftgate_core.workflows.triage import triage

log = logging.getLogger(__name__)
# How soon work from another process is noticed. This process's own work wakes the loops at once.
_POLL = 0.5
# The pause before a run that couldn't start is tried again.
_BACK_OFF = timedelta(seconds=5)
_SCHEDULES = timedelta(seconds=20)


@dataclass(frozen=True)
class Chore:
    name: str
    every: timedelta
    work: Callable[[], Awaitable[object]]


class Jobs:
    """Background tasks, at most one for each key. A failure is logged and harms no other."""

    def __init__(self) -> None:
        self._tasks: dict[Hashable, asyncio.Task[None]] = {}

    def start(self, key: Hashable, work: Callable[[], Awaitable[object]]) -> None:
        if key not in self._tasks:
            self._tasks[key] = asyncio.create_task(self._run(key, work))

    async def _run(self, key: Hashable, work: Callable[[], Awaitable[object]]) -> None:
        try:
            await work()
        except Exception:
            log.exception("the work on %s failed", key)
        finally:
            del self._tasks[key]

    async def finished(self) -> None:
        while self._tasks:
            await asyncio.wait(self._tasks.values())

    async def abandon(self) -> None:
        tasks = list(self._tasks.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


class Loops:
    def __init__(self, ctx: Context, chores: Sequence[Chore] = ()) -> None:
        self._ctx = ctx
        self._chores = [
            *chores,
            *(
                Chore(
                    f"the checks of {name}", target.check_every, partial(checks.check, ctx, target)
                )
                for name, target in ctx.estate.targets.items()
                if target.check_every
            ),
            *(
                Chore(f"the schedule of {name}", _SCHEDULES, partial(timetable.keep, ctx, target))
                for name, target in ctx.estate.targets.items()
                if target.timetable
            ),
            *(
                Chore(f"the digest of {name}", _SCHEDULES, partial(post_digest, ctx, environment))
                for name, environment in ctx.estate.environments.items()
                if environment.digest
            ),
        ]
        self._started = ctx.clock.now()
        self._marked: datetime | None = None
        self._not_before: dict[Hashable, datetime] = {}
        self._woken = asyncio.Event()
        self.scans, self.runs, self.deliveries = Jobs(), Jobs(), Jobs()
        # Cleared while draining: messages still go out, but nothing new begins.
        self.accepting = True

    def wake(self) -> None:
        self._woken.set()

    async def run(self, until: asyncio.Event) -> None:
        while not until.is_set():
            self._woken.clear()
            try:
                await self.tick()
            except Exception:
                log.exception("a round of the server's work failed, and will be tried again")
            with suppress(TimeoutError):
                await asyncio.wait_for(self._woken.wait(), _POLL)

    async def tick(self) -> None:
        ctx, now = self._ctx, self._ctx.clock.now()
        await recover.sweep(ctx)
        await self.start_deliveries()
        if not self.accepting:
            return
        if self._marked is None or now - self._marked >= presence.BEAT:
            await presence.mark(ctx, up=True)
            self._marked = now
        self._not_before = {key: at for key, at in self._not_before.items() if at > now}
        async with ctx.store.read() as reader:
            approved, statuses = await reader.proposals(State.APPROVED), await reader.statuses()
            untold = await reader.without_card([*ctx.estate.targets, ""])
        for name in {
            getattr(ctx.estate.targets.get(it.target), "environment", "") for it in untold
        }:
            self.scans.start(("triage", name), partial(triage, ctx, name))
        for chore in self._chores:
            if chore.name not in self._not_before:
                self._not_before[chore.name] = now + chore.every
                self.scans.start(chore.name, chore.work)
        for proposal in approved:
            if proposal.id not in self._not_before:
                self.runs.start(proposal.target, partial(self._execute, proposal))
        for name, target in ctx.estate.targets.items():
            status = statuses.get(name) or TargetStatus(name)
            due = next_scan(target, status, self._started)
            if due and due <= now and not status.holder(now):
                self.scans.start(name, partial(self._scan, target))

    async def start_deliveries(self) -> None:
        for channel in await deliver.owed_channels(self._ctx):
            self.deliveries.start(channel, partial(deliver.deliver, self._ctx, channel))

    async def _execute(self, proposal: Proposal) -> None:
        if not await execute(self._ctx, proposal):
            self._not_before[proposal.id] = self._ctx.clock.now() + _BACK_OFF

    async def _scan(self, target: Target) -> None:
        # The list of what is due may be older than a scan that has just ended.
        async with self._ctx.store.read() as reader:
            due = next_scan(target, await reader.status(target.name), self._started)
        if due and due <= self._ctx.clock.now():
            scanned = await scan(self._ctx, target)
            log.info("scanned %s: %s", target.name, scanned.error or scanned.result)
