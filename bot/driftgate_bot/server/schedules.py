"""A server's scans and periodic tasks, and how servers share them."""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from functools import partial

from structlog.contextvars import bound_contextvars

from driftgate_adapters.background import Work
from driftgate_bot.server.dispatcher import Workload
from driftgate_bot.server.due_queue import DueQueue, Recurring
from driftgate_bot.server.periodic import PeriodicTask
from driftgate_bot.server.server_role import ServerRole
from driftgate_core.policy.schedule import next_scheduled_scan
from driftgate_core.workflows.drift.scan import scan_if_due
from driftgate_core.workflows.runtime import presence
from driftgate_core.workflows.runtime.context import Context
from driftgate_core.workflows.runtime.lease import take_turn

log = logging.getLogger(__name__)
_SCAN = "the scan of {}"
# For health checks and other jobs that don't count towards `concurrency`. One that is slow stops
# counting, so that hosts which time out don't keep the others' checks waiting.
_MOST_LIGHT_JOBS, _LIGHT_JOB_COUNTS_FOR = 32, timedelta(seconds=1)
# A server leaves another's job alone for between this long and twice as long.
_LEFT_TO_OTHERS = timedelta(seconds=2.5)


def _score(server: str, name: str) -> float:
    """Return a number from 0 to 1 that every process agrees on."""
    digest = hashlib.blake2b(f"{server} {name}".encode(), digest_size=4).digest()
    return int.from_bytes(digest) / 2**32


class Schedules:
    """The queues of one configuration.

    Each job belongs to one of the servers that could do it, by rendezvous hashing. The others start
    it a little later if it is still due, so they take over from a server that is busy or dead.
    """

    def __init__(
        self,
        ctx: Context,
        server: str,
        role: ServerRole,
        started: datetime,
        tasks: Sequence[PeriodicTask],
        start_job: Callable[[object, Work], None],
        on_change: Callable[[], None],
    ) -> None:
        self._ctx, self._server, self._started = ctx, server, started
        self._servers: Mapping[str, Collection[str]] = {}
        self._mismatched: Collection[str] = ()
        self._requested_at: dict[str, datetime] = {}
        self._targets = {
            name: target
            for name, target in ctx.estate.targets.items()
            if role.works_on(target.environment)
        }
        self._tasks = {task.name: task for task in tasks}
        queue = partial(DueQueue, clock=ctx.clock, start_job=start_job, on_change=on_change)
        light = partial(Recurring, most_at_once=_MOST_LIGHT_JOBS, counts_for=_LIGHT_JOB_COUNTS_FOR)
        # These two are by whether the target has code to compare. Requests have queues of their
        # own, so that they share the slots with a backlog and neither waits for the other to end.
        self._scheduled, self._requested = (
            {
                True: queue(Recurring(_SCAN, read_times, self._scan, ctx.scan_slots.count)),
                False: queue(light(_SCAN, read_times, self._scan)),
            }
            for read_times in (self._scheduled_times, self._requested_times)
        )
        for has_drift, names in self._by_drift(self._targets):
            self._scheduled[has_drift].add(names)
        self._queues = [*self._requested.values(), *self._scheduled.values()]
        groups = defaultdict(list)
        for task in tasks:
            groups[task.group].append(task.name)
        self._task_queues = []
        for names in groups.values():
            self._task_queues.append(queue(light("{}", self._task_times, self._run_task)))
            self._task_queues[-1].add(names)

    def _by_drift(self, names: Collection[str]) -> Iterator[tuple[bool, list[str]]]:
        targets = [self._targets[name] for name in names if name in self._targets]
        for has_drift in (True, False):
            yield has_drift, [each.name for each in targets if each.has_drift is has_drift]

    def follow(self, workload: Workload) -> None:
        """Take in what a round has found. Nothing starts before the first."""
        self._servers = workload.servers
        # A postponed scan is due before its time, and so may be that of an edited target.
        edited = [name for name in self._mismatched if name not in workload.mismatched]
        self._mismatched = workload.mismatched
        for has_drift, names in self._by_drift([*workload.postponed, *edited]):
            self._scheduled[has_drift].read_again(names)
        for has_drift, names in self._by_drift(workload.requested):
            self._requested[has_drift].add(names)
        for queue in self._queues:
            queue.allow(held_back=workload.busy)
        for queue in self._task_queues:
            queue.allow(held_back=set())

    def start_due(self) -> list[datetime]:
        """Start what is due, and return when more will be."""
        times = [queue.start_due() for queue in (*self._queues, *self._task_queues)]
        return [time for time in times if time]

    def close(self) -> None:
        for queue in (*self._queues, *self._task_queues):
            queue.close()
        # Each queue refers back to this, and that cycle would keep the configuration in memory.
        self._scheduled, self._requested, self._queues, self._task_queues = {}, {}, [], []

    def _start_time(self, name: str, environment: str, due: datetime) -> datetime:
        role, ours = presence.working(environment), _score(self._server, name)
        others = (server for server, roles in self._servers.items() if role in roles)
        if any(_score(server, name) > ours for server in others):
            return due + _LEFT_TO_OTHERS * (1 + ours)
        return due

    async def _scheduled_times(self, names: Collection[str]) -> dict[str, datetime]:
        async with self._ctx.store.read() as reader:
            statuses = await reader.statuses.of(names)
        return {
            name: self._start_time(name, self._targets[name].environment, due)
            for name, status in statuses.items()
            if (due := next_scheduled_scan(self._targets[name], status, self._started))
        }

    async def _requested_times(self, names: Collection[str]) -> dict[str, datetime]:
        """A request is as old as this server's first sight of it."""
        async with self._ctx.store.read() as reader:
            statuses = await reader.statuses.of(names)
        times, now = {}, self._ctx.clock.now()
        for name, status in statuses.items():
            if status.wanted:
                due = self._requested_at.setdefault(name, now)
                times[name] = self._start_time(name, self._targets[name].environment, due)
            else:
                self._requested_at.pop(name, None)
        return times

    async def _scan(self, name: str) -> bool:
        with bound_contextvars(target=name):
            if scanned := await scan_if_due(self._ctx, self._targets[name], self._started):
                self._requested_at.pop(name, None)
                log.info("scanned %s: %s", name, scanned.error or scanned.result)
        return scanned is not None

    async def _task_times(self, names: Collection[str]) -> dict[str, datetime]:
        tasks, times = [self._tasks[name] for name in names], {}
        async with self._ctx.store.read() as reader:
            ends = await reader.leases.ends([task.lease_name for task in tasks])
        for task in tasks:
            due = ends.get(task.lease_name, self._started)
            shared = task.environment
            times[task.name] = self._start_time(task.name, shared, due) if shared else due
        return times

    async def _run_task(self, name: str) -> bool:
        task = self._tasks[name]
        if is_our_turn := await take_turn(self._ctx, task.lease_name, task.every):
            await task.work()
        return is_our_turn
