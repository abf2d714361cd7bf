"""Emptying the outbox: in order within a channel, and with no channel waiting on another."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import TypeVar

from driftgate_core.errors import ChatUnavailable, MessageGone, MessageRejected
from driftgate_core.messages import notices
from driftgate_core.messages.message import Tone
from driftgate_core.messages.outgoing import Delivery, Outgoing, Posted
from driftgate_core.model.actor import SINK, is_sink, platform_of
from driftgate_core.ports.chat import Chat
from driftgate_core.ports.store import Transaction
from driftgate_core.workflows.notify.sinks import SinkSender
from driftgate_core.workflows.runtime.cancel_scope import Stopped
from driftgate_core.workflows.runtime.context import Context
from driftgate_core.workflows.runtime.lease import Lease, Taken, leased

log = logging.getLogger(__name__)
T = TypeVar("T")
_MAX_RETRY_SECONDS = 60
# A message that has waited this long is in a backlog, which goes out at this many seconds each.
_LATE, _PACE = timedelta(minutes=5), 1
# This many late messages that need no action are put under one summary.
_MIN_FOR_SUMMARY, _SUMMARY_PREFIX = 3, "backlog:"


async def due_channels(ctx: Context) -> list[str]:
    """Return the configured channels that have messages due, and that this process can reach."""
    routed = {channel for platform in ctx.chats for channel in ctx.estate.channels(platform)}
    routed |= ctx.sinks.keys() & ctx.estate.channels(SINK)
    async with ctx.store.read() as reader:
        due = await reader.outbox.due_channels(ctx.clock.now())
    # Chat comes first, since a sink links to the cards there.
    return sorted((channel for channel in due if channel in routed), key=is_sink)


async def deliver(ctx: Context, channel: str) -> float | None:
    """Send all of a channel's waiting messages.

    If it is unavailable, return the seconds to wait.
    """
    # A process that is going down still sends its last messages.
    ctx = replace(ctx, halt=asyncio.Event())
    with suppress(Taken, Stopped):
        try:
            async with leased(ctx, channel, wait=False) as lease:
                return await _ChannelSender(lease).send_all()
        except _SentWithoutLease as stale:
            await _repair(ctx, stale.delivery, stale.posted)
    return None


class _SentWithoutLease(Exception):
    """This process stalled, and another took the channel over while a message was on its way."""

    def __init__(self, delivery: Delivery, posted: Posted | None) -> None:
        self.delivery, self.posted = delivery, posted


async def _repair(ctx: Context, delivery: Delivery, posted: Posted | None) -> None:
    """Undo a stale send, which may have overwritten a newer edit or posted a second copy.

    Chat can't refuse a stale sender, as the database does.
    """
    async with leased(ctx, delivery.channel) as lease:
        kept = await lease.write(lambda tx: tx.outbox.send_again(delivery.id, ctx.clock.now()))
        # If the other process has posted none, the next attempt finds this one and keeps it.
        if not (kept and posted) or delivery.posted in (kept, posted) or kept.ref == posted.ref:
            return
        log.info("a message in %s was posted twice, so one copy is deleted", delivery.channel)
        try:
            await ctx.chats[platform_of(delivery.channel)].delete(delivery.channel, posted)
        except (ChatUnavailable, MessageRejected, MessageGone) as error:
            log.warning("can't delete a message in %s: %r", delivery.channel, error)


class _ChannelSender:
    def __init__(self, lease: Lease) -> None:
        self._lease, self._ctx, self._channel = lease, lease.ctx, lease.name
        self._sink = SinkSender(lease.ctx, lease.name) if is_sink(lease.name) else None
        self._first, self._summarised = True, False

    async def send_all(self) -> float | None:
        delivery = await self._lease.write(self._next)
        while delivery:
            try:
                sent, rejected = await self._send(delivery), None
            except (MessageRejected, MessageGone) as rejection:
                log.error("%s rejected a message: %s", self._channel, rejection)
                sent, rejected = delivery, str(rejection) or "it has been deleted"
            except ChatUnavailable as outage:
                return await self._record(delivery, None, partial(self._defer, delivery, outage))
            if self._is_late(delivery):
                await self._ctx.clock.sleep(_PACE)
            done = partial(self._done, sent, rejected)
            delivery = await self._record(delivery, sent.posted, done)
        return None

    async def _send(self, delivery: Delivery) -> Delivery:
        if self._sink:
            return await self._lease.guard(self._sink.send(delivery))
        # Losing the lease doesn't cancel this, since only its answer says what to repair.
        return await _send_to_chat(self._ctx.chats[platform_of(self._channel)], delivery)

    async def _record(
        self,
        delivery: Delivery,
        posted: Posted | None,
        change: Callable[[Transaction], Awaitable[T]],
    ) -> T:
        try:
            return await self._lease.write(change)
        except Stopped:
            if self._sink:
                raise
            raise _SentWithoutLease(delivery, posted) from None

    def _is_late(self, delivery: Delivery) -> bool:
        """Whether it is part of a backlog. A sink has no thread to put one in, and can't wait."""
        return not is_sink(self._channel) and self._ctx.clock.now() - delivery.since >= _LATE

    async def _next(self, tx: Transaction) -> Delivery | None:
        now = self._ctx.clock.now()
        # Another process may have been told to wait since this one last looked.
        if self._first and self._channel not in await tx.outbox.due_channels(now):
            return None
        if delivery := await tx.outbox.next_delivery(self._channel):
            # Written first: after a crash, the next process searches for it before posting.
            await tx.outbox.save_delivery(
                replace(delivery, in_doubt_since=delivery.in_doubt_since or now)
            )
        return delivery

    async def _done(self, sent: Delivery, rejected: str | None, tx: Transaction) -> Delivery | None:
        await tx.outbox.save_delivery(
            replace(sent, in_doubt_since=None), done=True, rejected=rejected
        )
        if self._first:
            await tx.outbox.reset_channel(self._channel)
        # Only now is the channel known to be back, so one outage gets one summary.
        if (late := self._is_late(sent)) and not self._summarised:
            await self._summarise(tx)
        following = await self._next(tx)
        self._first, self._summarised = False, self._summarised or late
        return following

    async def _summarise(self, tx: Transaction) -> None:
        backlog, now = await tx.outbox.backlog(self._channel), self._ctx.clock.now()
        # A notice with no key may be what ends an earlier one, as "unfroze" does "froze".
        keyed = (
            delivery
            for delivery in backlog
            if delivery.key and not delivery.key.startswith(_SUMMARY_PREFIX)
        )
        settled = [
            delivery for delivery in keyed if delivery.message.tone in (Tone.GOOD, Tone.PLAIN)
        ]
        if len(settled) >= _MIN_FOR_SUMMARY:
            key, summary = f"{_SUMMARY_PREFIX}{now.isoformat()}", notices.backlog(settled)
            await tx.outbox.move_to_thread(key, settled)
            await tx.outbox.add([self._channel], Outgoing(summary, key), now)

    async def _defer(self, delivery: Delivery, outage: ChatUnavailable, tx: Transaction) -> float:
        if not outage.maybe_sent:
            await tx.outbox.save_delivery(delivery)
        failures = sum(
            channel.failures
            for channel in await tx.outbox.channel_statuses()
            if channel.name == self._channel
        )
        pause = outage.retry_after or min(_MAX_RETRY_SECONDS, 1 << min(failures, 10))
        until = self._ctx.clock.now() + timedelta(seconds=pause)
        await tx.outbox.defer_channel(self._channel, str(outage), until)
        log.warning("%s: %s Trying again in %gs.", self._channel, outage, pause)
        return pause


async def _send_to_chat(chat: Chat, delivery: Delivery) -> Delivery:
    if delivery.posted is None and delivery.in_doubt_since:
        delivery = replace(delivery, posted=await chat.find(delivery))
    if delivery.posted:
        try:
            await chat.edit(delivery)
            return delivery
        except MessageGone:
            log.info("a message in %s was deleted, so it is posted again", delivery.channel)
    return replace(delivery, posted=await chat.post(delivery))
