"""Starting the work that waits in the database: deliveries, triage, runs and looks."""

import asyncio
import logging
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from structlog.contextvars import bound_contextvars

from driftgate_adapters.background import Jobs
from driftgate_bot.server.due_queue import BACK_OFF
from driftgate_bot.server.server_role import ServerRole
from driftgate_core.model.proposal import Proposal, State
from driftgate_core.model.target import Target
from driftgate_core.workflows.drift import event_looks
from driftgate_core.workflows.findings import alert_cards
from driftgate_core.workflows.health import diagnosis
from driftgate_core.workflows.health.triage import triage
from driftgate_core.workflows.notify import deliver, escalate
from driftgate_core.workflows.run.attempt import Attempt
from driftgate_core.workflows.run.execute import execute
from driftgate_core.workflows.run.queue import startable
from driftgate_core.workflows.runtime import known, presence
from driftgate_core.workflows.runtime.context import Context
from driftgate_core.workflows.runtime.lease import watch_lease
from driftgate_core.workflows.runtime.ledger import load
from driftgate_core.workflows.upkeep import recover

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Workload:
    """What a round found in the database."""

    # The roles (see `presence`) of each server that is up.
    servers: Mapping[str, Collection[str]]
    # Why each of these targets can't be worked on with this server's configuration.
    mismatched: Mapping[str, str]
    # The names that a scan must leave alone: leased, mismatched, or about to be run on
    # or looked at.
    busy: set[str]
    # The targets that something has asked a scan of, and those whose last scan was put off.
    requested: Collection[str]
    postponed: Collection[str]
    # When an incident's next step or a look is due, the time of a run for later begins or ends,
    # a lease runs out, or something that failed is tried again.
    wake_at: Sequence[datetime]

    def all_servers_have(self, role: str) -> bool:
        return all(role in roles for roles in self.servers.values())


class Dispatcher:
    """Holds a server's jobs. Nothing here walks the targets, since it runs in every round."""

    def __init__(self, ctx: Context, role: ServerRole) -> None:
        self._role = role
        self._not_before: dict[Hashable, datetime] = {}
        self._woken = asyncio.Event()
        self.scans, self.runs, self.deliveries = (Jobs(self.wake) for _ in range(3))
        # Cleared while draining: messages still go out, but nothing new begins.
        self.accepting = True
        self._use_context(ctx)

    def _use_context(self, ctx: Context) -> None:
        self.ctx = ctx
        self._diagnosable = {
            name
            for name, target in ctx.estate.targets.items()
            if self._role.works_on(target.environment) and ctx.diagnoser_of(name)
        }

    def wake(self) -> None:
        self._woken.set()

    def _works_on(self, environment: str) -> bool:
        return self.accepting and self._role.works_on(environment)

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
            requested, postponed = await reader.statuses.requested_and_postponed()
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
        wake_at += [*leases.values(), *self._not_before.values()]
        return Workload(servers, mismatched, busy, requested, postponed, wake_at)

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
        waiting = await diagnosis.without_first_lines(self.ctx, self._diagnosable)
        for name, findings in waiting.items():
            if name not in mismatched:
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
            self._not_before[key] = self.ctx.clock.now() + BACK_OFF
            raise

    async def _deliver(self, channel: str) -> None:
        with self._backing_off(channel):
            if pause := await deliver.deliver(self.ctx, channel):
                asyncio.get_running_loop().call_later(pause, self.wake)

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
                self._not_before[proposal.id] = self.ctx.clock.now() + BACK_OFF
            return result

    async def _look(self, target: Target) -> None:
        with self._backing_off(target.name), bound_contextvars(target=target.name):
            if looked := await event_looks.look_if_due(self.ctx, target):
                log.info("looked at %s: %s", target.name, looked.error or looked.result)
