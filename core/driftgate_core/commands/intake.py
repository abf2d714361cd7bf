"""Storing each command before it is acknowledged, and resuming those that a crash left."""

import asyncio
import logging
import uuid
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

from driftgate_core.commands import once
from driftgate_core.commands.pacing import Pacer
from driftgate_core.errors import ChatUnavailable, Code, Refusal
from driftgate_core.messages import delays
from driftgate_core.messages.reply import Reply
from driftgate_core.model.actor import Actor
from driftgate_core.model.command import Command, StoredCommand
from driftgate_core.ports.commands import StartTask, TellLater, Ticket, Warn
from driftgate_core.workflows.runtime import shared_secrets
from driftgate_core.workflows.runtime.context import Context

log = logging.getLogger(__name__)
# Both platforms want an acknowledgement within three seconds, and a warning has to go first.
STORE_SECONDS = 2
_LONGEST_LEASE, _GIVE_UP = timedelta(seconds=10), timedelta(days=1)


def _needs_the_database(reply: Reply | None) -> bool:
    return bool(reply and reply.refusal and reply.refusal.code is Code.STORE)


class DurableIntake:
    """Handles one platform's commands in one process, which leases each until it is answered."""

    def __init__(
        self, current: Callable[[], Context], platform: str, start: StartTask, tell: TellLater
    ) -> None:
        self._current, self.worker = current, uuid.uuid4().hex
        self._platform, self._start, self._tell = platform, start, tell
        # By key, what is being handled here, with the write that stores it.
        self._active: dict[str, asyncio.Future[set[str]]] = {}
        # The commands that wait for the next write, since a burst mustn't take one write each.
        self._batch: tuple[list[StoredCommand], asyncio.Task[set[str]]] | None = None
        # What has been answered, and isn't yet recorded as such.
        self._answered: set[str] = set()
        self._closing = asyncio.Lock()
        # Read ahead of time, since storing a command can't wait for it.
        self._redactor = current().redactor
        self._pacer = Pacer()

    @property
    def ctx(self) -> Context:
        return self._current()

    @property
    def _lease(self) -> timedelta:
        return min(self.ctx.lease, _LONGEST_LEASE)

    async def receive(
        self, command: Command, warn: Warn, handle: Callable[[Ticket], Awaitable[None]]
    ) -> Ticket:
        stored = StoredCommand(command, self.ctx.clock.now())
        is_repeat = command.key in self._active
        if not is_repeat:
            self._active[command.key] = self._store(stored)
        writing, ticket = self._active[command.key], _Ticket(self, stored)
        try:
            await asyncio.wait([writing], timeout=STORE_SECONDS)
            if not writing.done():
                ticket.warned = True
                ticket.may_acknowledge = await warn(delays.not_stored_yet())
            elif error := writing.exception():
                ticket.warned = ticket.refused = True
                ticket.may_acknowledge = await warn(delays.not_taken(error))
        finally:
            if not is_repeat:
                self._start(self._handle(ticket, writing, warn, handle))
        return ticket

    def _store(self, stored: StoredCommand) -> asyncio.Task[set[str]]:
        if self._batch is None:
            new: list[StoredCommand] = []
            self._batch = (new, asyncio.create_task(self._write(new)))
            self._pacer.put_first(self._batch[1])
        command = once.safe_to_store(stored.command, self._redactor)
        self._batch[0].append(replace(stored, command=command))
        return self._batch[1]

    async def _write(self, new: list[StoredCommand]) -> set[str]:
        try:
            async with self.ctx.store.claim() as tx:
                self._batch = None
                return await tx.commands.add(new, self.worker, self.ctx.clock.now() + self._lease)
        finally:
            if self._batch and self._batch[0] is new:
                self._batch = None

    async def _handle(
        self,
        ticket: "_Ticket",
        writing: Awaitable[set[str]],
        warn: Warn,
        handle: Callable[[Ticket], Awaitable[None]],
    ) -> None:
        key = ticket.stored.command.key
        try:
            if key in await writing:
                async with self._pacer.turn():
                    await handle(ticket)
                if not ticket.postponed:
                    self._answered.add(key)
        except Refusal as refusal:
            # A commit can succeed and seem to fail, and then nobody must resume the command.
            self._answered.add(key)
            if not ticket.refused:
                await warn(delays.not_taken(refusal))
        finally:
            del self._active[key]
        with suppress(Refusal):
            await self._close()

    async def _close(self) -> None:
        # One at a time, or a new command's write would queue behind one for each of a burst.
        async with self._closing:
            if not self._answered:
                return
            async with self.ctx.store.claim() as tx:
                keys = set(self._answered)
                await tx.commands.close(keys, self.worker, self.ctx.clock.now())
            self._answered -= keys

    async def catch_up(self) -> None:
        """Renew the leases of the commands being handled here, and resume abandoned ones."""
        ctx = self.ctx
        await self._close()
        if self._active:
            async with ctx.store.claim() as tx:
                await tx.commands.renew([*self._active], self.worker, ctx.clock.now() + self._lease)
        self._redactor = await shared_secrets.redactor_for(ctx)
        async with ctx.store.read() as reader:
            keys = await reader.commands.abandoned(self._platform, ctx.clock.now())
        keys -= {*self._active, *self._answered}
        if not keys or ctx.halt.is_set():
            return
        async with ctx.store.claim() as tx:
            now = ctx.clock.now()
            taken = await tx.commands.take(keys, self.worker, now, now + self._lease)
        by_account = defaultdict(list)
        for stored in sorted(taken, key=lambda each: each.received_at):
            if stored.command.key not in self._active:
                self._active[stored.command.key] = written = asyncio.Future[set[str]]()
                written.set_result(set())
                by_account[stored.command.account].append(stored)
        for commands in by_account.values():
            self._start(self._resume(commands))

    async def _resume(self, commands: Sequence[StoredCommand]) -> None:
        """Answer one person's abandoned commands in order. Any that fails is retried later."""
        try:
            for stored in commands:
                if await self._answer_late(stored):
                    self._answered.add(stored.command.key)
        finally:
            for stored in commands:
                del self._active[stored.command.key]
        with suppress(Refusal):
            await self._close()

    async def _answer_late(self, stored: StoredCommand) -> bool:
        ctx, account = self.ctx, stored.command.account
        log.info("resuming a command of %s that was left unanswered", account)
        actor = await ctx.chats[self._platform].identify(account)
        reply = await once.carry_out(ctx, stored, self.worker, actor)
        if reply is None or _needs_the_database(reply):
            return False
        answer = delays.form_not_opened() if reply.form else reply.brief or reply.message
        try:
            await self._tell(stored.command, delays.answered_late(stored, answer))
        except ChatUnavailable as error:
            log.warning("can't answer %s: %s", account, error)
            return ctx.clock.now() - stored.received_at > _GIVE_UP
        return True

    async def resume_abandoned(self) -> None:
        while True:
            # The server's own rounds log that the database can't be used.
            with suppress(Refusal):
                await self.catch_up()
            await asyncio.sleep(self._lease.total_seconds() / 3)


class _Ticket:
    def __init__(self, intake: DurableIntake, stored: StoredCommand) -> None:
        self._intake, self.stored = intake, stored
        self.may_acknowledge = True
        self.warned = self.refused = False
        # It is left for when the database is back.
        self.postponed = False

    async def carry_out(
        self, actor: Actor, on_wait: Callable[[str], Awaitable[None]]
    ) -> Reply | None:
        intake = self._intake
        reply = await once.carry_out(intake.ctx, self.stored, intake.worker, actor, on_wait)
        if reply and reply.refusal and _needs_the_database(reply):
            self.postponed = True
            return replace(reply, message=delays.postponed(reply.refusal, once.LONGEST_DELAY))
        return reply
