"""The server's standing work: schedule scans, take runs, answer other servers, empty the outbox."""

import asyncio
import logging
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import partial

from structlog.contextvars import bound_contextvars

from driftgate_adapters.background import Jobs, attempt
from driftgate_bot.chores import Chore
from driftgate_bot.duties import Duties
from driftgate_bot.remote import Exchange
from driftgate_core.model.proposal import Proposal, State
from driftgate_core.model.target import Target, TargetStatus
from driftgate_core.policy.schedule import next_scan
from driftgate_core.waiting import set_within
from driftgate_core.workflows import deliver, presence, recover
from driftgate_core.workflows.context import Context
from driftgate_core.workflows.execute import execute
from driftgate_core.workflows.lease import take_turn
from driftgate_core.workflows.ledger import load
from driftgate_core.workflows.reconcile import reconcile
from driftgate_core.workflows.scan import scan_if_due
from driftgate_core.workflows.triage import triage

log = logging.getLogger(__name__)
# The pause before a round that failed, or a run or scan that couldn't start, is tried again.
_AFTER_FAILURE, _BACK_OFF = 1.0, timedelta(seconds=5)
_SHORTEST_REST = 0.05


class Loops:
    """A round is made whenever a commit has made work, and whenever something falls due."""

    def __init__(
        self, ctx: Context, exchange: Exchange, duties: Duties, chores: Sequence[Chore]
    ) -> None:
        self._exchange, self._duties = exchange, duties
        self._started = ctx.clock.now()
        self._marked: tuple[datetime, list[str]] | None = None
        self._not_before: dict[Hashable, datetime] = {}
        self._woken = asyncio.Event()
        self.scans, self.runs, self.deliveries = (Jobs(self.wake) for _ in range(3))
        # Cleared while draining: messages still go out, but nothing new begins.
        self.accepting = True
        self.use(ctx, chores)

    def use(self, ctx: Context, chores: Sequence[Chore]) -> None:
        """Work under way keeps the context that it began with."""
        self.ctx, self._chores = ctx, chores
        self._watching, self._reconciled = presence.watching(ctx.estate), False
        self.wake()

    def wake(self) -> None:
        self._woken.set()

    async def run(self, until: asyncio.Event) -> None:
        rest = _AFTER_FAILURE

        async def one_round() -> None:
            nonlocal rest
            rest = (await self.tick() - self.ctx.clock.now()).total_seconds()

        while not until.is_set():
            self._woken.clear()
            if not await attempt("a round of the server's work", one_round):
                rest = _AFTER_FAILURE
            await set_within(self._woken, max(rest, _SHORTEST_REST))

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
        if not self._marked or self._marked[0] <= now or self._marked[1] != duties:
            await presence.mark(ctx, self._exchange.server, duties)
            self._marked = (now + presence.BEAT, duties)
        return duties

    async def tick(self) -> datetime:
        """Start whatever is due. Returns when to look again."""
        ctx, now = self.ctx, self.ctx.clock.now()
        duties = await self.announce()
        await recover.sweep(ctx)
        for number in await self._exchange.waiting(duties):
            self.runs.start(f"question {number}", partial(self._exchange.answer, ctx, number))
        async with ctx.store.read() as reader:
            leases, servers = await reader.leases(now), await reader.servers(now)
            approved, statuses = await reader.proposals(State.APPROVED), await reader.statuses()
            untold = await reader.without_card([*ctx.estate.targets, ""])
        await self.start_deliveries(leases)
        self._not_before = {key: at for key, at in self._not_before.items() if at > now}
        times = [now + presence.BEAT, *leases.values(), *self._not_before.values()]
        if not self.accepting:
            return min(times)
        if not self._reconciled and all(self._watching in each for each in servers.values()):
            self.scans.start("following the configuration", partial(self._reconcile, ctx))
        targets, served = ctx.estate.targets, {it for each in servers.values() for it in each}
        for name in {getattr(targets.get(it.target), "environment", "") for it in untold}:
            # With no worker there is no preview, but an alert must still be shown.
            if self._works_on(name) or presence.working(name) not in served:
                self.scans.start(f"the triage of {name or 'alerts'}", partial(triage, ctx, name))
        busy = set(leases)
        for proposal in approved:
            ours = self._works_on(proposal.environment) and proposal.id not in self._not_before
            if ours and proposal.target not in busy:
                busy.add(proposal.target)
                self.runs.start(f"the run on {proposal.target}", partial(self._execute, proposal))
        for chore in self._chores:
            if chore.turn not in leases:
                times.append(now + chore.every)
                self.scans.start(chore.name, partial(self._do, chore))
        return min([*times, *self._start_scans(statuses, busy, now)])

    def _start_scans(
        self, statuses: Mapping[str, TargetStatus], busy: set[str], now: datetime
    ) -> Iterator[datetime]:
        """Yields the times of those that aren't due yet."""
        for name, target in self.ctx.estate.targets.items():
            if name in busy or name in self._not_before or not self._works_on(target.environment):
                continue
            due = next_scan(target, statuses.get(name) or TargetStatus(name), self._started)
            if due and due <= now:
                self.scans.start(f"the scan of {name}", partial(self._scan, target))
            elif due:
                yield due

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

    async def _do(self, chore: Chore) -> None:
        if await take_turn(self.ctx, chore.turn, chore.every):
            await chore.work()

    async def _execute(self, proposal: Proposal) -> None:
        with (
            self._backing_off(proposal.id),
            bound_contextvars(proposal=proposal.id, target=proposal.target),
        ):
            ctx = self.ctx
            if await execute(ctx, proposal, wait=False) is not False or ctx is not self.ctx:
                return
            async with self.ctx.store.read() as reader:
                if (await load(reader, proposal.id)).state is State.APPROVED:
                    self._not_before[proposal.id] = self.ctx.clock.now() + _BACK_OFF

    async def _scan(self, target: Target) -> None:
        with self._backing_off(target.name), bound_contextvars(target=target.name):
            if scanned := await scan_if_due(self.ctx, target, self._started):
                log.info("scanned %s: %s", target.name, scanned.error or scanned.result)
