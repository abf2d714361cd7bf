"""The server's main loop: when it makes a round, and what a round does."""

import asyncio
import logging
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from functools import partial

from driftgate_adapters.background import attempt, restart_on_failure
from driftgate_bot.server.dispatcher import Dispatcher
from driftgate_bot.server.periodic import PeriodicTask
from driftgate_bot.server.remote.exchange import Exchange
from driftgate_bot.server.schedules import Schedules
from driftgate_bot.server.server_role import ServerRole
from driftgate_core.text import as_address, some
from driftgate_core.waiting import set_within
from driftgate_core.workflows.runtime import presence, shared_secrets
from driftgate_core.workflows.runtime.context import Context
from driftgate_core.workflows.upkeep.reconcile import reconcile

log = logging.getLogger(__name__)
# In seconds. The first is the pause before a round that failed is tried again.
_AFTER_FAILURE, _SHORTEST_PAUSE = 1.0, 0.05


class Loops(Dispatcher):
    """Runs a round whenever a commit creates work. Scans fall due between rounds, without one."""

    def __init__(
        self,
        ctx: Context,
        exchange: Exchange,
        role: ServerRole,
        periodic_tasks: Sequence[PeriodicTask],
    ) -> None:
        super().__init__(ctx, role)
        self._exchange, self._started = exchange, ctx.clock.now()
        # When the next heartbeat is due, and the roles that the last one recorded.
        self._heartbeat: tuple[datetime, list[str]] | None = None
        self._published: Context | None = None
        self._mismatched: Mapping[str, str] = {}
        self._schedule_changed = asyncio.Event()
        self._schedules: Schedules | None = None
        self.use(ctx, periodic_tasks)

    def use(self, ctx: Context, periodic_tasks: Sequence[PeriodicTask]) -> None:
        """Switch to a new context. Work in progress keeps the one that it started with."""
        self._use_context(ctx)
        self._periodic_tasks = periodic_tasks
        self._watching, self._reconciled = presence.watching(ctx.estate), False
        self._heartbeat = None
        self._close_schedules()
        self.wake()

    def stop_accepting(self) -> None:
        self.accepting = False
        self._close_schedules()
        self.wake()

    def _close_schedules(self) -> None:
        if self._schedules:
            self._schedules.close()
        self._schedules = None

    async def run(self, until: asyncio.Event, on_success: Callable[[], None] | None = None) -> None:
        """Make rounds until the event is set, and call `on_success` after each that didn't fail."""
        wait_seconds = _AFTER_FAILURE

        async def one_round() -> None:
            nonlocal wait_seconds
            wait_seconds = self._seconds_until(await self.tick())
            if on_success:
                on_success()

        async with restart_on_failure("following the schedule", self._follow_schedules):
            while not until.is_set():
                self._woken.clear()
                succeeded = await attempt("a round of the server's work", one_round)
                await set_within(self._woken, wait_seconds if succeeded else _AFTER_FAILURE)
        self._close_schedules()

    def _seconds_until(self, time: datetime) -> float:
        return max((time - self.ctx.clock.now()).total_seconds(), _SHORTEST_PAUSE)

    async def _follow_schedules(self) -> None:
        while True:
            self._schedule_changed.clear()
            times = self._schedules.start_due() if self._schedules else []
            next_due = min([self.ctx.clock.now() + presence.HEARTBEAT, *times])
            await set_within(self._schedule_changed, self._seconds_until(next_due))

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

    async def sign_off(self) -> None:
        await presence.mark(self.ctx, self._exchange.server, (), up=False)

    async def tick(self) -> datetime:
        """Run one round, and return when the next is due."""
        ctx, now = self.ctx, self.ctx.clock.now()
        roles = await self.announce()
        workload = await self.start_waiting_work()
        # After a reload in mid-round, the workload may be about the old configuration.
        if self.accepting and ctx is self.ctx:
            if not self._reconciled and workload.all_servers_have(self._watching):
                self.scans.start("applying the configuration", partial(self._reconcile, ctx))
            self._log_mismatched(workload.mismatched)
            self._schedules = self._schedules or self._new_schedules()
            self._schedules.follow(workload)
            self._schedules.start_due()
            self._schedule_changed.set()
        for number in await self._exchange.waiting(roles):
            self.runs.start(f"question {number}", partial(self._exchange.answer, ctx, number))
        return min([now + presence.HEARTBEAT, *workload.wake_at])

    def _new_schedules(self) -> Schedules:
        return Schedules(
            self.ctx,
            self._exchange.server,
            self._role,
            self._started,
            self._periodic_tasks,
            self.scans.start,
            self._schedule_changed.set,
        )

    def _log_mismatched(self, mismatched: Mapping[str, str]) -> None:
        if names := sorted(mismatched.keys() - self._mismatched.keys()):
            log.warning("nothing starts on %s for now. %s", some(names), mismatched[names[0]])
        self._mismatched = mismatched

    async def _reconcile(self, ctx: Context) -> None:
        await reconcile(ctx)
        self._reconciled = ctx is self.ctx
