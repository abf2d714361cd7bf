"""Emptying the outbox: in order within a channel, and with no channel waiting on another."""

import logging
from dataclasses import replace
from datetime import timedelta

from driftgate_core.errors import ChatUnavailable, MessageGone, MessageRejected
from driftgate_core.messages.outgoing import Delivery
from driftgate_core.model.actor import platform_of
from driftgate_core.ports import Chat
from driftgate_core.workflows.context import Context

log = logging.getLogger(__name__)
_LONGEST_PAUSE = 60


async def owed_channels(ctx: Context) -> list[str]:
    """The channels this process can and should try now."""
    async with ctx.store.read() as reader:
        owed = await reader.owed_channels(ctx.clock.now())
    return [channel for channel in owed if platform_of(channel) in ctx.chats]


async def deliver(ctx: Context, channel: str) -> None:
    """Send until the channel is owed nothing, or won't take more for now."""
    chat = ctx.chats[platform_of(channel)]
    while True:
        async with ctx.store.write() as tx:
            now = ctx.clock.now()
            delivery = await tx.next_delivery(channel)
            if delivery is None or not await tx.claim_channel(channel, now, now + ctx.lease):
                return
            # Written first: after a crash, the next process looks before it posts again.
            await tx.save_delivery(replace(delivery, in_doubt_since=delivery.in_doubt_since or now))
        try:
            sent, rejected = await _send(chat, delivery), None
        except (MessageRejected, MessageGone) as rejection:
            log.error("%s rejected a message: %s", channel, rejection)
            sent, rejected = delivery, str(rejection) or "it has been deleted"
        except ChatUnavailable as outage:
            await _defer(ctx, delivery, outage)
            return
        async with ctx.store.write() as tx:
            await tx.save_delivery(replace(sent, in_doubt_since=None), done=True, rejected=rejected)
            await tx.release_channel(channel)


async def _send(chat: Chat, delivery: Delivery) -> Delivery:
    if delivery.posted is None and delivery.in_doubt_since:
        delivery = replace(delivery, posted=await chat.find(delivery))
    if delivery.posted:
        try:
            await chat.edit(delivery)
            return delivery
        except MessageGone:
            log.info("a message in %s was deleted, so it is posted again", delivery.channel)
    return replace(delivery, posted=await chat.post(delivery))


async def _defer(ctx: Context, delivery: Delivery, outage: ChatUnavailable) -> None:
    async with ctx.store.write() as tx:
        if not outage.maybe_sent:
            await tx.save_delivery(delivery)
        failures = sum(
            each.failures for each in await tx.channels() if each.name == delivery.channel
        )
        pause = outage.retry_after or min(_LONGEST_PAUSE, 2 ** min(failures, 10))
        until = ctx.clock.now() + timedelta(seconds=pause)
        await tx.defer_channel(delivery.channel, str(outage), until)
    log.warning("%s: %s Trying again in %gs.", delivery.channel, outage, pause)
