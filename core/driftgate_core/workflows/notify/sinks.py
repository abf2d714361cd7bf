"""Sending to a sink, with a link to the card if chat can give one in time."""

import asyncio
import logging
from collections.abc import Collection, Iterable
from dataclasses import replace
from datetime import timedelta

from driftgate_core.messages.outgoing import ChannelStatus, Delivery
from driftgate_core.model.actor import is_sink, platform_of
from driftgate_core.workflows.runtime.context import Context

log = logging.getLogger(__name__)
# How long a message may wait for its card to be posted, and then for chat to give its address.
_FOR_CARD, _FOR_LINK_SECONDS = timedelta(seconds=5), 4
_POLL = timedelta(seconds=0.25)


def with_unserved(
    statuses: Iterable[ChannelStatus], routed: Iterable[str], roles: Collection[str]
) -> list[ChannelStatus]:
    """Return the statuses, with an error for each sink that no running server can send to.

    A server has the channel of each of its sinks among its roles.
    """
    found = {status.name: status for status in statuses}
    error = "No running server has its URL. Set the variable that its url_from names, and reload."
    for name in filter(is_sink, routed):
        if roles and name not in roles:
            found[name] = replace(found.get(name) or ChannelStatus(name), error=error)
    return [found[name] for name in sorted(found)]


class SinkSender:
    """Sends one batch of a sink's messages. Waits for chat don't add up over the batch."""

    def __init__(self, ctx: Context, channel: str) -> None:
        self._ctx, self._sink, self._started = ctx, ctx.sinks[channel], ctx.clock.now()
        self._chats = dict(ctx.chats)

    async def send(self, delivery: Delivery) -> Delivery:
        await self._sink.send(delivery, await self._link(await self._with_card(delivery)))
        return delivery

    async def _with_card(self, delivery: Delivery) -> Delivery:
        ctx = self._ctx
        left = max(delivery.since, self._started) + _FOR_CARD - ctx.clock.now()
        for _ in range(min(left, _FOR_CARD) // _POLL):
            if not delivery.card_is_coming:
                break
            await ctx.clock.sleep(_POLL.total_seconds())
            async with ctx.store.read() as reader:
                latest = await reader.outbox.next_delivery(delivery.channel)
            # Something more urgent has come, and is waiting behind this.
            if latest is None or latest.id != delivery.id:
                break
            delivery = latest
        return delivery

    async def _link(self, delivery: Delivery) -> str:
        if delivery.card is None:
            return ""
        channel, posted = delivery.card
        if (chat := self._chats.get(platform_of(channel))) is None:
            return ""
        try:
            async with asyncio.timeout(_FOR_LINK_SECONDS):
                return await chat.link(channel, posted)
        # No fault in chat is a reason to hold back a page.
        except Exception as error:
            log.warning("%s gave no link for a sink: %s", channel, type(error).__name__)
            del self._chats[platform_of(channel)]
            return ""
