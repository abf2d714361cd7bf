"""Slack as the core's `Chat`: posting, editing, and finding a message again."""

import logging
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import Any

from slack_sdk.web.async_client import AsyncWebClient

from driftgate_adapters.chat import plain
from driftgate_adapters.chat.slack import render
from driftgate_adapters.chat.slack.api import (
    MESSAGE_REFUSALS,
    MetadataRefused,
    SlackRefused,
    ThreadRefused,
    is_temporary,
    translate_errors,
)
from driftgate_adapters.chat.slack.directory import Directory
from driftgate_adapters.chat.slack.fallback import in_any_form, in_thread_or_channel
from driftgate_core.errors import ChatUnavailable, MessageGone, MessageRejected
from driftgate_core.messages.message import Attachment, Message, strong, text
from driftgate_core.messages.outgoing import Delivery, Posted
from driftgate_core.model.actor import Actor

log = logging.getLogger(__name__)
Json = dict[str, Any]
_EVENT = "driftgate_message"
_FILE = "file:"
# Slack's clock and ours may disagree by this many seconds.
_SKEW = 300
# Nothing in the notification text may become a mention, a link or a preview.
INERT: Json = {"parse": "none", "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}


def _channel(delivery: Delivery) -> str:
    return delivery.channel.partition(":")[2]


def _thread(delivery: Delivery) -> str | None:
    """Return the thread to reply in. An upload has none, as its message's ID isn't known."""
    return None if (delivery.thread or "").startswith(_FILE) else delivery.thread


def _message(delivery: Delivery, *, in_thread: bool) -> Message:
    """Return the message. A reply that goes in the channel says what it is about."""
    message, parent = delivery.message, delivery.parent
    if in_thread or parent is None or message.title:
        return message
    about = parent.topic or plain.summary(parent, {}).partition("\n")[0]
    return replace(message, blocks=(text("About ", strong(about), ":"), *message.blocks))


def _file_name(delivery: Delivery, attachment: Attachment) -> str:
    """Return a file name that includes the nonce, because an upload can't carry metadata."""
    stem, _, suffix = attachment.name.replace("/", "-").rpartition(".")
    return f"{stem}-{delivery.nonce[:8]}.{suffix}"


def _ref_if_same(delivery: Delivery, message: Json) -> str | None:
    """Return the reference of a message from Slack's history, if it is this delivery."""
    mark = (message.get("metadata") or {}).get("event_payload") or {}
    if mark.get("nonce") == delivery.nonce:
        # The message that a new post replaces has the same nonce.
        outdated = delivery.posted and mark.get("revision") != delivery.revision
        return None if outdated else str(message["ts"])
    if attachment := delivery.message.attachment:
        name = _file_name(delivery, attachment)
        if any(upload.get("name") == name for upload in message.get("files", ())):
            return _FILE + delivery.nonce
    return None


class SlackChat:
    def __init__(self, client: AsyncWebClient, directory: Directory) -> None:
        self._client, self._directory = client, directory

    async def identify(self, account: str) -> Actor:
        return await self._directory.actor(account, fresh=True)

    async def render(self, message: Message) -> Json:
        message = render.with_attachment_inline(message)
        return render.message(message, await self._directory.names(plain.accounts_in(message)))

    async def _send(
        self,
        method: Callable[..., Awaitable[Any]],
        delivery: Delivery,
        message: Message,
        **options: Any,
    ) -> str:
        call = partial(method, channel=_channel(delivery), **options)
        mark = {"nonce": delivery.nonce, "revision": delivery.revision}

        async def send(content: Json) -> Any:
            try:
                with translate_errors():
                    return await call(
                        **content, metadata={"event_type": _EVENT, "event_payload": mark}
                    )
            except MetadataRefused:
                return await call(**content)

        message = render.with_attachment_inline(message, "Slack didn't take it as a file.")
        names = await self._directory.names(plain.accounts_in(message))
        return str((await in_any_form(send, message, names))["ts"])

    async def post(self, delivery: Delivery) -> Posted:
        if delivery.posted:
            # It replaces a message that can't be edited, and that has already notified people.
            delivery = replace(delivery, message=replace(delivery.message, ping=()))
            if delivery.in_doubt_since and (found := await self.find(delivery)):
                return found
        return await in_thread_or_channel(partial(self._post, delivery), _thread(delivery))

    async def _post(self, delivery: Delivery, thread: str | None) -> Posted:
        message = _message(delivery, in_thread=thread is not None)
        # An upload can't mention anyone or have buttons.
        if message.attachment and not (message.ping or message.buttons):
            try:
                ref = await self._upload(delivery, message, message.attachment, thread)
                return Posted(ref, thread or ref)
            except ThreadRefused:
                raise
            except (ChatUnavailable, MessageRejected) as error:
                if isinstance(error, ChatUnavailable) and (
                    error.retry_after or (error.maybe_sent and not delivery.in_doubt_since)
                ):
                    raise
                # The channel's cards mustn't queue behind a file that will never go.
                log.warning("can't upload to %s, so it goes as text: %s", delivery.channel, error)
        place = {"thread_ts": thread, "reply_broadcast": delivery.broadcast} if thread else {}
        ref = await self._send(self._client.chat_postMessage, delivery, message, **INERT, **place)
        return Posted(ref, thread or ref)

    async def _upload(
        self, delivery: Delivery, message: Message, attachment: Attachment, thread: str | None
    ) -> str:
        with translate_errors():
            await self._client.files_upload_v2(
                channel=_channel(delivery),
                thread_ts=thread,
                filename=_file_name(delivery, attachment),
                title=render.escape(plain.summary(message, {}).replace("\n", " ")),
                content=attachment.text,
            )
        return _FILE + delivery.nonce

    async def edit(self, delivery: Delivery) -> None:
        posted = delivery.posted
        if posted is None or posted.ref.startswith(_FILE):
            return
        message = _message(delivery, in_thread=posted.thread != posted.ref)
        try:
            await self._send(
                self._client.chat_update, delivery, message, ts=posted.ref, parse="none"
            )
        except MESSAGE_REFUSALS as error:
            raise MessageGone(str(error)) from None

    async def delete(self, channel: str, posted: Posted) -> None:
        if not posted.ref.startswith(_FILE):
            with translate_errors():
                await self._client.chat_delete(channel=channel.partition(":")[2], ts=posted.ref)

    async def link(self, channel: str, posted: Posted) -> str:
        # An upload's answer doesn't say which message holds the file.
        ts = posted.thread if posted.ref.startswith(_FILE) else posted.ref
        try:
            with translate_errors():
                answer = await self._client.chat_getPermalink(
                    channel=channel.partition(":")[2], message_ts=ts
                )
        except (ChatUnavailable, MessageRejected, MessageGone) as error:
            log.warning("can't get a link to a message in %s: %r", channel, error)
            return ""
        return str(answer.get("permalink") or "")

    async def find(self, delivery: Delivery) -> Posted | None:
        # A reply that its thread refused is in the channel.
        for thread in dict.fromkeys([_thread(delivery), None]):
            try:
                with translate_errors():
                    if found := await self._find_in(delivery, thread):
                        return found
            except (SlackRefused, MessageRejected) as error:
                if isinstance(error, SlackRefused) and is_temporary(error):
                    raise
                # A message twice is better than none.
                log.warning("can't tell whether %s got a message: %s", delivery.channel, error)
        return None

    async def _find_in(self, delivery: Delivery, thread: str | None) -> Posted | None:
        since = delivery.in_doubt_since.timestamp() - _SKEW if delivery.in_doubt_since else 0
        query: Json = {
            "channel": _channel(delivery),
            "oldest": f"{since:.6f}",
            "include_all_metadata": True,
            "limit": 200,
        }
        if thread:
            pages = await self._client.conversations_replies(ts=thread, **query)
        else:
            pages = await self._client.conversations_history(**query)
        async for page in pages:
            for message in page.get("messages") or list[Json]():
                if ref := _ref_if_same(delivery, message):
                    return Posted(ref, thread or message.get("thread_ts") or ref)
        return None
