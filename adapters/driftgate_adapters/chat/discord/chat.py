"""Discord as the core's `Chat`. Each card has a thread of its own, which shares its ID."""

import hashlib
import logging
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta

import discord

from driftgate_adapters.chat.discord import render
from driftgate_adapters.chat.discord.api import Api, Error
from driftgate_adapters.chat.discord.directory import Directory
from driftgate_core.errors import ChatUnavailable, MessageGone, MessageRejected
from driftgate_core.messages.message import Message
from driftgate_core.messages.outgoing import Delivery, Posted
from driftgate_core.model.actor import Actor

log = logging.getLogger(__name__)
_SKEW = timedelta(seconds=30)
_LINK_SECONDS = 5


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
        if delivery.posted:
            # For a while, Discord answers a deleted message's nonce with "unknown message".
            again = hashlib.sha256(delivery.posted.ref.encode()).hexdigest()
            delivery = replace(_without_ping(delivery), nonce=again[: len(delivery.nonce)])
        async with self._api.calling() as client:
            thread, sent = _thread(delivery), None
            if thread and delivery.broadcast:
                # It goes to two places, and an earlier attempt may have got as far as the first.
                sent = await _search(client, thread, delivery, None)
            if thread and not sent:
                reply = _without_ping(delivery) if delivery.broadcast else delivery
                sent = await self._in_thread(client, reply, thread)
            if sent is None or delivery.broadcast:
                nonce = f"{delivery.nonce}c" if sent else delivery.nonce
                copy = await self._in_channel(client, delivery, nonce)
            return _posted(delivery, sent or copy)

    async def _in_channel(
        self, client: discord.Client, delivery: Delivery, nonce: str
    ) -> discord.Message:
        channel, content = _channel(delivery), render.content(delivery.message)
        if delivery.thread:
            content["reference"] = discord.MessageReference(
                message_id=int(delivery.thread), channel_id=channel, fail_if_not_exists=False
            )
        return await client.get_partial_messageable(channel).send(nonce=nonce, **content)

    async def _in_thread(
        self, client: discord.Client, delivery: Delivery, thread: int
    ) -> discord.Message | None:
        """Post in the thread, which unarchives it. None if it is locked, deleted or forbidden."""

        async def send() -> discord.Message:
            content = render.content(delivery.message)
            return await client.get_partial_messageable(thread).send(
                nonce=delivery.nonce, **content
            )

        try:
            try:
                return await send()
            except discord.NotFound:
                await self._start_thread(client, delivery, thread)
                return await send()
        except discord.HTTPException as error:
            if error.status not in (400, 403, 404):
                raise
            log.warning(
                "can't use a thread in %s, so it goes in the channel: %s", delivery.channel, error
            )
            return None

    async def _start_thread(self, client: discord.Client, delivery: Delivery, card: int) -> None:
        name = render.thread_name(delivery.parent or Message())
        try:
            await client.http.start_thread_with_message(
                _channel(delivery), card, name=name, auto_archive_duration=10080
            )
        except discord.HTTPException as error:
            if error.code != Error.THREAD_EXISTS:
                raise

    async def edit(self, delivery: Delivery) -> None:
        if delivery.posted is None:
            raise MessageGone
        channel_id, number = map(int, delivery.posted.ref.split("/"))
        async with self._api.calling() as client:
            message = client.get_partial_messageable(channel_id).get_partial_message(number)

            async def edit() -> None:
                # An edit forgets the mention rules that the message was sent with.
                await message.edit(
                    embeds=render.embeds(delivery.message),
                    view=render.view(delivery.message),
                    allowed_mentions=render.NO_MENTIONS,
                )

            try:
                try:
                    await edit()
                except discord.HTTPException as error:
                    if error.code != Error.THREAD_ARCHIVED:
                        raise
                    await client.http.edit_channel(channel_id, archived=False)
                    await edit()
            except (discord.NotFound, discord.Forbidden):
                if channel_id == _channel(delivery):
                    raise
                raise MessageGone from None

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
        """Find a message by its content. History shows no nonces, and they expire in minutes."""
        since = delivery.in_doubt_since and delivery.in_doubt_since - _SKEW
        # A reply goes in the channel where its thread is locked. A broadcast goes there last.
        thread = None if delivery.broadcast else _thread(delivery)
        async with self._api.calling() as client:
            for channel_id in filter(None, [thread, _channel(delivery)]):
                if found := await _search(client, channel_id, delivery, since):
                    return _posted(delivery, found)
        return None


async def _search(
    client: discord.Client, channel_id: int, delivery: Delivery, since: datetime | None
) -> discord.Message | None:
    wanted = render.embeds(delivery.message)[0]
    with suppress(discord.NotFound, discord.Forbidden):
        async for message in client.get_partial_messageable(channel_id).history(
            after=since, limit=200
        ):
            ours = message.author == client.user and not message.interaction_metadata
            if ours and message.embeds and _same(delivery, wanted, message):
                return message
    return None


def _same(delivery: Delivery, wanted: discord.Embed, message: discord.Message) -> bool:
    found = message.embeds[0]
    # A card may have moved on since the attempt, but its number and plan stay.
    if delivery.card_of:
        footer = render.embeds(delivery.message)[-1].footer.text
        numbered = f"#{delivery.card_of}" in (found.title or "").split()
        return numbered and message.embeds[-1].footer.text == footer
    return (found.title, found.description) == (wanted.title, wanted.description)
