"""Discord as the core's `Chat`. Each card has a thread of its own, which shares its ID."""

import hashlib
import logging
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial

import discord

from driftgate_adapters.chat.discord import render
from driftgate_adapters.chat.discord.api import Api
from driftgate_adapters.chat.discord.directory import Directory
from driftgate_adapters.chat.discord.errors import BLOCKED_NAME, Error
from driftgate_adapters.chat.discord.marks import mark_for, text_in
from driftgate_adapters.chat.discord.render import Arguments
from driftgate_adapters.chat.discord.sending import (
    Send,
    for_edit,
    post,
    send_visibly,
    with_file_as_text,
)
from driftgate_core.errors import ChatUnavailable, MessageGone, MessageRejected
from driftgate_core.messages.message import Message
from driftgate_core.messages.outgoing import Delivery, Posted
from driftgate_core.model.actor import Actor

log = logging.getLogger(__name__)
_SKEW = timedelta(seconds=30)
_LINK_SECONDS = 5
_REFUSED = (400, 403, 404)


def _channel(delivery: Delivery) -> int:
    return int(delivery.channel.partition(":")[2])


def _thread(delivery: Delivery) -> int | None:
    """Return the thread to post in. A replacing card goes in the channel, so that it is seen."""
    in_channel = delivery.card_of and delivery.broadcast
    return int(delivery.thread) if delivery.thread and not in_channel else None


def _posted(delivery: Delivery, message: discord.Message) -> Posted:
    return Posted(f"{message.channel.id}/{message.id}", str(_thread(delivery) or message.id))


def _without_ping(delivery: Delivery) -> Delivery:
    return replace(delivery, message=replace(delivery.message, ping=()))


class DiscordChat:
    def __init__(self, api: Api, directory: Directory) -> None:
        self._api, self._directory = api, directory

    async def identify(self, account: str) -> Actor:
        return await self._directory.identify(account)

    async def post(self, delivery: Delivery) -> Posted:
        nonce = delivery.nonce
        if delivery.posted:
            # For a while, Discord answers a deleted message's nonce with "unknown message".
            nonce = hashlib.sha256(delivery.posted.ref.encode()).hexdigest()[: len(nonce)]
            delivery = _without_ping(delivery)
        async with self._api.calling() as client:
            thread, sent = _thread(delivery), None
            if thread and delivery.broadcast:
                # It goes to two places, and an earlier attempt may have got as far as the first.
                sent = await _search(client, thread, delivery, None)
            if thread and not sent:
                reply = _without_ping(delivery) if delivery.broadcast else delivery
                sent = await _in_thread(client, reply, thread, nonce)
            if sent is None or delivery.broadcast:
                copy = await _in_channel(client, delivery, f"{nonce}c" if sent else nonce)
            return _posted(delivery, sent or copy)

    async def edit(self, delivery: Delivery) -> None:
        if delivery.posted is None:
            raise MessageGone
        channel_id, number = map(int, delivery.posted.ref.split("/"))
        async with self._api.calling() as client:
            message = client.get_partial_messageable(channel_id).get_partial_message(number)
            if channel_id == _channel(delivery):
                await _edit(message, delivery)
                return
            try:
                await _edit_in_thread(client, message, delivery)
            except discord.HTTPException as error:
                if error.status not in _REFUSED:
                    raise
                # The thread is locked or gone. Posted again, the message goes in the channel.
                raise MessageGone from None

    async def delete(self, channel: str, posted: Posted) -> None:
        channel_id, number = map(int, posted.ref.split("/"))
        async with self._api.calling() as client:
            await client.get_partial_messageable(channel_id).get_partial_message(number).delete()

    async def link(self, channel: str, posted: Posted) -> str:
        number = int(channel.partition(":")[2])
        try:
            async with self._api.calling(_LINK_SECONDS) as client:
                found = client.get_channel(number) or await client.fetch_channel(number)
        except (ChatUnavailable, MessageRejected):
            return ""
        if not isinstance(found, discord.abc.GuildChannel):
            return ""
        return f"https://discord.com/channels/{found.guild.id}/{posted.ref}"

    async def find(self, delivery: Delivery) -> Posted | None:
        since = delivery.in_doubt_since and delivery.in_doubt_since - _SKEW
        # A reply goes in the channel where its thread is locked. A broadcast goes there last.
        thread = None if delivery.broadcast else _thread(delivery)
        async with self._api.calling() as client:
            for channel_id in filter(None, [thread, _channel(delivery)]):
                if found := await _search(client, channel_id, delivery, since):
                    return _posted(delivery, found)
        return None


async def _send(send: Send, delivery: Delivery) -> discord.Message:
    return await send_visibly(send, delivery.message, mark_for(delivery.nonce), delivery.card_of)


async def _in_channel(client: discord.Client, delivery: Delivery, nonce: str) -> discord.Message:
    channel, reference = client.get_partial_messageable(_channel(delivery)), None
    if delivery.thread:
        reference = discord.MessageReference(
            message_id=int(delivery.thread), channel_id=channel.id, fail_if_not_exists=False
        )
    return await _send(partial(post, channel, nonce, reference), delivery)


async def _in_thread(
    client: discord.Client, delivery: Delivery, thread: int, nonce: str
) -> discord.Message | None:
    """Post in the thread, which unarchives it. None if it can't be made or posted in."""
    send = partial(post, client.get_partial_messageable(thread), nonce, None)
    try:
        try:
            return await _send(send, delivery)
        except discord.NotFound:
            await _start_thread(client, delivery, thread)
            return await _send(send, delivery)
    except (discord.HTTPException, discord.RateLimited) as error:
        # Making threads has its own rate limit, and a thread its own slowmode.
        if isinstance(error, discord.HTTPException) and error.status not in (*_REFUSED, 429):
            raise
        log.warning(
            "can't use a thread in %s, so it goes in the channel: %s", delivery.channel, error
        )
        return None


async def _start_thread(client: discord.Client, delivery: Delivery, card: int) -> None:
    start = partial(
        client.http.start_thread_with_message, _channel(delivery), card, auto_archive_duration=10080
    )
    try:
        await start(name=render.thread_name(delivery.parent or Message()))
    except discord.HTTPException as error:
        if error.code in BLOCKED_NAME:
            await start(name=render.thread_name(Message()))
        elif error.code != Error.THREAD_EXISTS:
            raise


async def _edit(posted: discord.PartialMessage, delivery: Delivery) -> None:
    message, mark = delivery.message, mark_for(delivery.nonce)

    async def edit(form: Arguments) -> discord.Message:
        changes = for_edit(form)
        if not form["embeds"]:
            return await posted.edit(**changes)
        # Only the posted message knows who was mentioned, and whether its file was taken.
        del changes["content"]
        edited = await posted.edit(**changes)
        was_text_only = mark in edited.content
        words = render.notification_after_edit(message, "" if was_text_only else edited.content)
        lacks_file = "file" in form and not edited.attachments
        if edited.embeds and (words != edited.content or lacks_file):
            if lacks_file:
                changes = for_edit(render.content(with_file_as_text(message), mark))
            return await posted.edit(**{**changes, "content": words or None})
        return edited

    await _send(edit, delivery)


async def _edit_in_thread(
    client: discord.Client, posted: discord.PartialMessage, delivery: Delivery
) -> None:
    try:
        await _edit(posted, delivery)
    except discord.HTTPException as error:
        if error.code != Error.THREAD_ARCHIVED:
            raise
        await client.http.edit_channel(posted.channel.id, archived=False)
        await _edit(posted, delivery)


async def _search(
    client: discord.Client, channel_id: int, delivery: Delivery, since: datetime | None
) -> discord.Message | None:
    mark = mark_for(delivery.nonce)
    with suppress(discord.NotFound, discord.Forbidden):
        async for message in client.get_partial_messageable(channel_id).history(
            after=since, limit=200
        ):
            if message.author == client.user and mark in text_in(message):
                return message
    return None
