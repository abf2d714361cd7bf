"""The server's main loop: it starts scans, looks, runs, answers to other servers and deliveries."""

import asyncio
import logging
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial

from structlog.contextvars import bound_contextvars

from driftgate_adapters.background import Jobs, attempt
from driftgate_bot.server.periodic import PeriodicTask
from driftgate_bot.server.remote.exchange import Exchange
from driftgate_bot.server.server_role import ServerRole
from driftgate_core.model.proposal import Proposal, State
from driftgate_core.model.target import Target, TargetStatus
from driftgate_core.policy.schedule import next_scan
from driftgate_core.text import as_address, some
from driftgate_core.waiting import set_within
from driftgate_core.workflows.drift import event_looks
from driftgate_core.workflows.drift.scan import scan_if_due
from driftgate_core.workflows.findings import alert_cards
from driftgate_core.workflows.health import diagnosis
from driftgate_core.workflows.health.triage import triage
from driftgate_core.workflows.notify import deliver, escalate
from driftgate_core.workflows.run.attempt import Attempt
from driftgate_core.workflows.run.execute import execute
from driftgate_core.workflows.run.queue import startable
from driftgate_core.workflows.runtime import known, presence, shared_secrets
from driftgate_core.workflows.runtime.context import Context
from driftgate_core.workflows.runtime.lease import take_turn, watch_lease
from driftgate_core.workflows.runtime.ledger import load
from driftgate_core.workflows.upkeep import recover
from driftgate_core.workflows.upkeep.reconcile import reconcile

log = logging.getLogger(__name__)
# The pause before a round that failed, or a run or scan that couldn't start, is tried again.
_AFTER_FAILURE, _BACK_OFF = 1.0, timedelta(seconds=5)
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.05, timedelta(minutes=1)


@dataclass(frozen=True)
class Workload:
    """A snapshot of the leases and servers at the start of a round."""

    # When each lease ends, by its name.
    leases: Mapping[str, datetime]
    # The roles (see `presence`) of each server that is up.
    servers: Mapping[str, Collection[str]]
    # Why each of these targets can't be worked on with this server's configuration.
    mismatched: Mapping[str, str]
    # The names that a scan must leave alone: leased, mismatched, or about to be run on
    # or looked at.
    busy: Collection[str]
    # When an incident's next step or a look is due, or the time of a run for later begins or ends.
    wake_at: Sequence[datetime]

    def all_servers_have(self, role: str) -> bool:
        return all(role in roles for roles in self.servers.values())


class Loops:
    """Runs a round whenever a commit creates work, and whenever something is due."""

    def __init__(
        self,
        ctx: Context,
        exchange: Exchange,
        role: ServerRole,
        periodic_tasks: Sequence[PeriodicTask],
    ) -> None:
        self._exchange, self._role = exchange, role
        self._started = self._next_due = ctx.clock.now()
        # When the next heartbeat is due, and the roles that the last one recorded.
        self._heartbeat: tuple[datetime, list[str]] | None = None
        self._published: Context | None = None
        self._not_before: dict[Hashable, datetime] = {}
        self._mismatched: Mapping[str, str] = {}
        self._woken = asyncio.Event()
        self.scans, self.runs, self.deliveries = (Jobs(self.wake) for _ in range(3))
        # Cleared while draining: messages still go out, but nothing new begins.
        self.accepting = True
        self.use(ctx, periodic_tasks)

    def use(self, ctx: Context, periodic_tasks: Sequence[PeriodicTask]) -> None:
        """Switch to a new context. Work in progress keeps the one that it started with."""
        self.ctx, self._periodic_tasks = ctx, periodic_tasks
        self._watching, self._reconciled = presence.watching(ctx.estate), False
        self._heartbeat = None
        self.wake()

    def wake(self) -> None:
        self._woken.set()

    async def run(self, until: asyncio.Event) -> None:
        wait_seconds, has_new_work = _AFTER_FAILURE, True

        async def one_round() -> None:
            nonlocal wait_seconds
            next_due = await self.tick(has_new_work=has_new_work)
            wait_seconds = (next_due - self.ctx.clock.now()).total_seconds()

        while not until.is_set():
            self._woken.clear()
            succeeded = await attempt("a round of the server's work", one_round)
            wait_seconds = max(wait_seconds, _SHORTEST_PAUSE) if succeeded else _AFTER_FAILURE
            has_new_work = await set_within(self._woken, wait_seconds) or not succeeded

    def _works_on(self, environment: str) -> bool:
        return self.accepting and self._role.works_on(environment)

    async def announce(self) -> list[str]:
        """Record this server's roles for the other processes, and return them."""
        ctx, now = self.ctx, self.ctx.clock.now()
        roles = [
            self._watching,
            *map(presence.chatting, ctx.chats),
            *ctx.sinks,
            *map(presence.working, filter(self._works_on, ctx.estate.environments)),
        ]
        if self._published is not ctx:
            environments = " ".join(sorted(filter(self._role.works_on, ctx.estate.environments)))
            source = as_address(f"servers for {environments}")
            await shared_secrets.publish(ctx.store, ctx.sign, source, ctx.redactor)
            self._published = ctx
        if not self._heartbeat or self._heartbeat[0] <= now or self._heartbeat[1] != roles:
            await presence.mark(ctx, self._exchange.server, roles)
            self._heartbeat = (now + presence.HEARTBEAT, roles)
        return roles

    async def tick(self, *, has_new_work: bool = True) -> datetime:
        """Run one round, and return when the next is due."""
        ctx, now = self.ctx, self.ctx.clock.now()
        roles = await self.announce()
        workload = await self.start_waiting_work()
        if self.accepting and not self._reconciled and workload.all_servers_have(self._watching):
            self.scans.start("applying the configuration", partial(self._reconcile, ctx))
        for number in await self._exchange.waiting(roles):
            self.runs.start(f"question {number}", partial(self._exchange.answer, ctx, number))
        if not self.accepting:
            return now + presence.HEARTBEAT
        # Checking every target is most of an idle round's cost, so do it only when needed.
        if has_new_work or self._next_due <= now or workload.mismatched != self._mismatched:
            self._log_mismatched(workload.mismatched)
            waits = [now + _LONGEST_PAUSE, *workload.leases.values(), *self._not_before.values()]
            scans = await self._start_scans(workload.busy, now)
            self._next_due = min(
                [*waits, *scans, *self._start_periodic_tasks(workload.leases, now)]
            )
        return min(now + presence.HEARTBEAT, self._next_due, *workload.wake_at)

    async def start_waiting_work(self) -> Workload:
        """Close what is overdue. Then start the deliveries, triage, runs and looks that wait."""
        ctx, now = self.ctx, self.ctx.clock.now()
        await recover.sweep(ctx)
        escalations = await escalate.follow(ctx)
        async with ctx.store.read() as reader:
            leases, servers = await reader.leases.active(now), await reader.servers.roles(now)
            mismatched = (await known.differences(ctx, reader)).mismatched
            queue = await startable(reader, ctx.estate, now)
            running = await reader.proposals.in_state(State.RUNNING)
            without_card = await reader.findings.targets_without_card()
            stale_cards = await reader.findings.stale_cards()
            looks = await event_looks.due_times(reader, leases)
        self._not_before = {key: at for key, at in self._not_before.items() if at > now}
        await self.start_deliveries(leases)
        busy = {*leases, *mismatched}
        if self.accepting:
            if stale_cards:
                self.scans.start("drawing cards", partial(alert_cards.draw_stale_when_quiet, ctx))
            without_card -= mismatched.keys()
            self._start_triage(without_card, {role for each in servers.values() for role in each})
            self._start_watches(running, busy)
            busy |= self._start_runs(queue.ready, busy)
            busy |= self._start_looks([name for name, due in looks.items() if due <= now], busy)
            await self._start_diagnoses(mismatched)
        wake_at = [*escalations, *queue.wake_at, *(due for due in looks.values() if due > now)]
        return Workload(leases, servers, mismatched, busy, wake_at)

    def _log_mismatched(self, mismatched: Mapping[str, str]) -> None:
        if names := sorted(mismatched.keys() - self._mismatched.keys()):
            log.warning("nothing starts on %s for now. %s", some(names), mismatched[names[0]])
        self._mismatched = mismatched

    def _start_triage(self, without_card: Collection[str], served: Collection[str]) -> None:
        targets = self.ctx.estate.targets
        known = (name for name in without_card if name in targets or not name)
        for name in {targets[each].environment if each else "" for each in known}:
            # With no worker there is no preview, but an alert must still be shown.
            if self._works_on(name) or presence.working(name) not in served:
                work = partial(triage, self.ctx, name)
                self.scans.start(f"the triage of {name or 'alerts'}", work)

    async def _start_diagnoses(self, mismatched: Collection[str]) -> None:
        """Explain new cards in jobs of their own, so that no triage or page waits for a cluster."""
        ours = [
            name
            for name, target in self.ctx.estate.targets.items()
            if self._works_on(target.environment) and name not in mismatched
        ]
        for name, findings in (await diagnosis.without_first_lines(self.ctx, ours)).items():
            work = partial(diagnosis.add_first_lines, self.ctx, name, findings)
            self.scans.start(f"the diagnosis of {name}", work)

    def _start_runs(self, approved: Sequence[Proposal], leased: Collection[str]) -> set[str]:
        """Start approved runs. Return their targets, so that no scan takes them first."""
        started = set[str]()
        for proposal in approved:
            ours = self._works_on(proposal.environment) and proposal.id not in self._not_before
            if ours and proposal.target not in leased and proposal.target not in started:
                started.add(proposal.target)
                self._start_run(proposal)
        return started

    def _start_looks(self, due: Sequence[str], busy: Collection[str]) -> set[str]:
        """Start the looks that hints ask for. Return their targets, so that no scan goes first."""
        started = set[str]()
        for name in due:
            target = self.ctx.estate.targets.get(name)
            if not target or not target.has_drift or name in busy or name in self._not_before:
                continue
            if self._works_on(target.environment):
                started.add(name)
                self.scans.start(f"the look at {name}", partial(self._look, target))
        return started

    def _start_watches(self, running: Sequence[Proposal], leased: Collection[str]) -> None:
        """Go on with the runs that wait for their problem to clear, and that nobody watches."""
        for run in running:
            target = self.ctx.estate.targets.get(run.target)
            ours = target and self._works_on(target.environment) and run.id not in self._not_before
            if ours and run.watch and watch_lease(run.id) not in leased:
                self._start_run(run)

    def _start_run(self, proposal: Proposal) -> None:
        self.runs.start(f"the run of #{proposal.id}", partial(self._execute, proposal))

    def _start_periodic_tasks(self, leased: Collection[str], now: datetime) -> list[datetime]:
        """Start the periodic tasks that are due, and return when each is next due."""
        due = [each for each in self._periodic_tasks if each.lease_name not in leased]
        for periodic_task in due:
            self.scans.start(periodic_task.name, partial(self._run_periodic_task, periodic_task))
        return [now + each.every for each in due]

    async def _start_scans(self, busy: Collection[str], now: datetime) -> list[datetime]:
        """Start the scans that are due, and return the due times of the others."""
        async with self.ctx.store.read() as reader:
            statuses, later = await reader.statuses.all(), []
        for name, target in self.ctx.estate.targets.items():
            if name in busy or name in self._not_before or not self._works_on(target.environment):
                continue
            due = next_scan(target, statuses.get(name) or TargetStatus(name), self._started)
            if due and due <= now:
                self.scans.start(f"the scan of {name}", partial(self._scan, target))
            elif due:
                later.append(due)
        return later

    async def start_deliveries(self, leased: Collection[str] = ()) -> None:
        for channel in await deliver.due_channels(self.ctx):
            if channel not in leased and channel not in self._not_before:
                self.deliveries.start(f"sending to {channel}", partial(self._deliver, channel))

    @contextmanager
    def _backing_off(self, key: Hashable) -> Iterator[None]:
        """Delay the retry after a failure, or it would spin: releasing a lease wakes servers."""
        try:
            yield
        except Exception:
            self._not_before[key] = self.ctx.clock.now() + _BACK_OFF
            raise

    async def _deliver(self, channel: str) -> None:
        with self._backing_off(channel):
            if pause := await deliver.deliver(self.ctx, channel):
                asyncio.get_running_loop().call_later(pause, self.wake)

    async def _reconcile(self, ctx: Context) -> None:
        await reconcile(ctx)
        self._reconciled = ctx is self.ctx

    async def _run_periodic_task(self, periodic_task: PeriodicTask) -> None:
        if await take_turn(self.ctx, periodic_task.lease_name, periodic_task.every):
            await periodic_task.work()

    async def _execute(self, proposal: Proposal) -> Attempt:
        with (
            self._backing_off(proposal.id),
            bound_contextvars(proposal=proposal.id, target=proposal.target),
        ):
            ctx = self.ctx
            result = await execute(ctx, proposal, wait=False, is_leaving=lambda: not self.accepting)
            if result in (Attempt.RAN, Attempt.TARGET_BUSY) or ctx is not self.ctx:
                return result
            async with self.ctx.store.read() as reader:
                stored = await load(reader, proposal.id)
            if stored.state is State.APPROVED or stored.watch:
                self._not_before[proposal.id] = self.ctx.clock.now() + _BACK_OFF
            return result

    async def _scan(self, target: Target) -> None:
        with self._backing_off(target.name), bound_contextvars(target=target.name):
            if scanned := await scan_if_due(self.ctx, target, self._started):
                log.info("scanned %s: %s", target.name, scanned.error or scanned.result)

    async def _look(self, target: Target) -> None:
        with self._backing_off(target.name), bound_contextvars(target=target.name):
            if looked := await event_looks.look_if_due(self.ctx, target):
                log.info("looked at %s: %s", target.name, looked.error or looked.result)
