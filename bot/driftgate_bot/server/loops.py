"""The server's standing work: schedule scans, take runs, answer other servers, empty the outbox."""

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
from driftgate_core.model.finding import Finding
from driftgate_core.model.proposal import Proposal, State
from driftgate_core.model.target import Target, TargetStatus
from driftgate_core.policy.schedule import next_scan
from driftgate_core.text import as_address, some
from driftgate_core.waiting import set_within
from driftgate_core.workflows.drift.scan import scan_if_due
from driftgate_core.workflows.health.triage import triage
from driftgate_core.workflows.notify import deliver
from driftgate_core.workflows.run.attempt import Attempt
from driftgate_core.workflows.run.execute import execute
from driftgate_core.workflows.runtime import known, presence, shared_secrets
from driftgate_core.workflows.runtime.context import Context
from driftgate_core.workflows.runtime.lease import take_turn
from driftgate_core.workflows.runtime.ledger import load
from driftgate_core.workflows.upkeep import recover
from driftgate_core.workflows.upkeep.reconcile import reconcile

log = logging.getLogger(__name__)
# The pause before a round that failed, or a run or scan that couldn't start, is tried again.
_AFTER_FAILURE, _BACK_OFF = 1.0, timedelta(seconds=5)
_SHORTEST_REST, _AT_THE_LATEST = 0.05, timedelta(minutes=1)


@dataclass(frozen=True)
class Workload:
    """Who was working on what when a round began."""

    # When each lease ends, by its name.
    leases: Mapping[str, datetime]
    # The duties of each server that is up.
    servers: Mapping[str, Collection[str]]
    # Why each of these targets can't be worked on with this server's configuration.
    mismatched: Mapping[str, str]
    # The names that a scan must leave alone: leased, mismatched, or about to be run on.
    busy: Collection[str]

    def all_servers_have(self, duty: str) -> bool:
        return all(duty in duties for duties in self.servers.values())


class Loops:
    """A round is made whenever a commit has made work, and whenever something falls due."""

    def __init__(
        self, ctx: Context, exchange: Exchange, duties: ServerRole, chores: Sequence[PeriodicTask]
    ) -> None:
        self._exchange, self._duties = exchange, duties
        self._started = self._next_due = ctx.clock.now()
        self._marked: tuple[datetime, list[str]] | None = None
        self._published: Context | None = None
        self._not_before: dict[Hashable, datetime] = {}
        self._mismatched: Mapping[str, str] = {}
        self._woken = asyncio.Event()
        self.scans, self.runs, self.deliveries = (Jobs(self.wake) for _ in range(3))
        # Cleared while draining: messages still go out, but nothing new begins.
        self.accepting = True
        self.use(ctx, chores)

    def use(self, ctx: Context, chores: Sequence[PeriodicTask]) -> None:
        """Work under way keeps the context that it began with."""
        self.ctx, self._periodic_tasks = ctx, chores
        self._watching, self._reconciled = presence.watching(ctx.estate), False
        self._marked = None
        self.wake()

    def wake(self) -> None:
        self._woken.set()

    async def run(self, until: asyncio.Event) -> None:
        rest, news = _AFTER_FAILURE, True

        async def one_round() -> None:
            nonlocal rest
            rest = (await self.tick(news=news) - self.ctx.clock.now()).total_seconds()

        while not until.is_set():
            self._woken.clear()
            well = await attempt("a round of the server's work", one_round)
            rest = max(rest, _SHORTEST_REST) if well else _AFTER_FAILURE
            news = await set_within(self._woken, rest) or not well

    def _works_on(self, environment: str) -> bool:
        return self.accepting and self._duties.works_on(environment)

    async def announce(self) -> list[str]:
        """Tell the other processes what this one does."""
        ctx, now = self.ctx, self.ctx.clock.now()
        duties = [
            self._watching,
            *map(presence.chatting, ctx.chats),
            *map(presence.working, filter(self._works_on, ctx.estate.environments)),
        ]
        if self._published is not ctx:
            places = " ".join(sorted(filter(self._duties.works_on, ctx.estate.environments)))
            source = as_address(f"servers for {places}")
            await shared_secrets.publish(ctx.store, ctx.sign, source, ctx.redactor)
            self._published = ctx
        if not self._marked or self._marked[0] <= now or self._marked[1] != duties:
            await presence.mark(ctx, self._exchange.server, duties)
            self._marked = (now + presence.BEAT, duties)
        return duties

    async def tick(self, *, news: bool = True) -> datetime:
        """Make one round, and return when the next is due."""
        ctx, now = self.ctx, self.ctx.clock.now()
        duties = await self.announce()
        seen = await self.start_waiting_work()
        if self.accepting and not self._reconciled and seen.all_servers_have(self._watching):
            self.scans.start("following the configuration", partial(self._reconcile, ctx))
        for number in await self._exchange.waiting(duties):
            self.runs.start(f"question {number}", partial(self._exchange.answer, ctx, number))
        if not self.accepting:
            return now + presence.BEAT
        # Going through every target is most of an idle round, so it waits for a reason.
        if news or self._next_due <= now or seen.mismatched != self._mismatched:
            self._note(seen.mismatched)
            waits = [now + _AT_THE_LATEST, *seen.leases.values(), *self._not_before.values()]
            scans = await self._start_scans(seen.busy, now)
            self._next_due = min([*waits, *scans, *self._start_periodic_tasks(seen.leases, now)])
        return min(now + presence.BEAT, self._next_due)

    async def start_waiting_work(self) -> Workload:
        """Close what is overdue. Then start the deliveries, triage and runs that are waiting."""
        ctx, now = self.ctx, self.ctx.clock.now()
        await recover.sweep(ctx)
        async with ctx.store.read() as reader:
            leases, servers = await reader.leases.active(now), await reader.servers.duties(now)
            mismatched = (await known.differences(ctx, reader)).mismatched
            approved = await reader.proposals.in_state(State.APPROVED)
            untold = await reader.findings.without_card(None)
        self._not_before = {key: at for key, at in self._not_before.items() if at > now}
        await self.start_deliveries(leases)
        busy = {*leases, *mismatched}
        if self.accepting:
            untold = [each for each in untold if each.target not in mismatched]
            self._start_triage(untold, {it for each in servers.values() for it in each})
            busy |= self._start_runs(approved, busy)
        return Workload(leases, servers, mismatched, busy)

    def _note(self, mismatched: Mapping[str, str]) -> None:
        if names := sorted(mismatched.keys() - self._mismatched.keys()):
            log.warning("nothing starts on %s for now. %s", some(names), mismatched[names[0]])
        self._mismatched = mismatched

    def _start_triage(self, untold: Sequence[Finding], served: Collection[str]) -> None:
        targets = self.ctx.estate.targets
        known = (it.target for it in untold if it.target in targets or not it.target)
        for name in {targets[each].environment if each else "" for each in known}:
            # With no worker there is no preview, but an alert must still be shown.
            if self._works_on(name) or presence.working(name) not in served:
                work = partial(triage, self.ctx, name)
                self.scans.start(f"the triage of {name or 'alerts'}", work)

    def _start_runs(self, approved: Sequence[Proposal], leased: Collection[str]) -> set[str]:
        """Returns their targets, which a scan mustn't get to first."""
        started = set[str]()
        for proposal in approved:
            ours = self._works_on(proposal.environment) and proposal.id not in self._not_before
            if ours and proposal.target not in leased and proposal.target not in started:
                started.add(proposal.target)
                self.runs.start(f"the run on {proposal.target}", partial(self._execute, proposal))
        return started

    def _start_periodic_tasks(self, leased: Collection[str], now: datetime) -> list[datetime]:
        """Returns when those that it started are next due."""
        due = [each for each in self._periodic_tasks if each.turn not in leased]
        for periodic_task in due:
            self.scans.start(periodic_task.name, partial(self._do, periodic_task))
        return [now + each.every for each in due]

    async def _start_scans(self, busy: Collection[str], now: datetime) -> list[datetime]:
        """Returns the times of those that aren't due yet."""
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
        for channel in await deliver.owed_channels(self.ctx):
            if channel not in leased and channel not in self._not_before:
                self.deliveries.start(f"sending to {channel}", partial(self._deliver, channel))

    @contextmanager
    def _backing_off(self, key: Hashable) -> Iterator[None]:
        """Giving a lease back wakes every server, so without this a failure would spin."""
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

    async def _do(self, periodic_task: PeriodicTask) -> None:
        if await take_turn(self.ctx, periodic_task.turn, periodic_task.every):
            await periodic_task.work()

    async def _execute(self, proposal: Proposal) -> Attempt:
        with (
            self._backing_off(proposal.id),
            bound_contextvars(proposal=proposal.id, target=proposal.target),
        ):
            ctx = self.ctx
            result = await execute(ctx, proposal, wait=False)
            if result in (Attempt.RAN, Attempt.TARGET_BUSY) or ctx is not self.ctx:
                return result
            async with self.ctx.store.read() as reader:
                if (await load(reader, proposal.id)).state is State.APPROVED:
                    self._not_before[proposal.id] = self.ctx.clock.now() + _BACK_OFF
            return result

    async def _scan(self, target: Target) -> None:
        with self._backing_off(target.name), bound_contextvars(target=target.name):
            if scanned := await scan_if_due(self.ctx, target, self._started):
                log.info("scanned %s: %s", target.name, scanned.error or scanned.result)
