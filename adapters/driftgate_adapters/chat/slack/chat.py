"""Slack as the core's `Chat`: posting, editing, and finding a message again."""

import logging
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from slack_sdk.web.async_client import AsyncWebClient

from driftgate_adapters.chat import plain
from driftgate_adapters.chat.slack import render
from driftgate_adapters.chat.slack.api import SlackRefused, translate_errors
from driftgate_adapters.chat.slack.directory import Directory
from driftgate_core.errors import ChatUnavailable, MessageGone, MessageRejected
from driftgate_core.messages.message import Attachment, Message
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


def _posted(delivery: Delivery, ref: str) -> Posted:
    return Posted(ref, delivery.thread or ref)


def _file_name(delivery: Delivery, attachment: Attachment) -> str:
    """Return a file name that includes the nonce, because an upload can't carry metadata."""
    stem, _, suffix = attachment.name.replace("/", "-").rpartition(".")
    return f"{stem}-{delivery.nonce[:8]}.{suffix}"


class SlackChat:
    def __init__(self, client: AsyncWebClient, directory: Directory) -> None:
        self._client, self._directory = client, directory

    async def identify(self, account: str) -> Actor:
        return await self._directory.actor(account, fresh=True)

    async def render(self, message: Message) -> Json:
        message = render.with_attachment_inline(message)
        return render.message(message, await self._directory.names(plain.accounts_in(message)))

    async def _send(
        self, method: Callable[..., Awaitable[Any]], delivery: Delivery, **options: Any
    ) -> str:
        """Send the message. If Slack rejects its blocks, send it as text, with commands to type."""
        metadata = {"event_type": _EVENT, "event_payload": {"nonce": delivery.nonce}}
        options |= {"channel": _channel(delivery), "metadata": metadata}
        try:
            with translate_errors():
                return str((await method(**options, **await self.render(delivery.message)))["ts"])
        except MessageRejected as error:
            log.warning("%s answered %s, so a message goes as text", delivery.channel, error)
        with translate_errors():
            return str((await method(**options, **render.as_text(delivery.message)))["ts"])

    async def post(self, delivery: Delivery) -> Posted:
        if attachment := delivery.message.attachment:
            try:
                return _posted(delivery, await self._upload(delivery, attachment))
            except (ChatUnavailable, MessageRejected) as error:
                if isinstance(error, ChatUnavailable) and (
                    error.retry_after or (error.maybe_sent and not delivery.in_doubt_since)
                ):
                    raise
                # The channel's cards mustn't queue behind a file that will never go.
                log.warning("can't upload to %s, so it goes as text: %s", delivery.channel, error)
        thread = {"thread_ts": delivery.thread, "reply_broadcast": delivery.broadcast}
        options = INERT | (thread if delivery.thread else {})
        return _posted(
            delivery, await self._send(self._client.chat_postMessage, delivery, **options)
        )

    async def _upload(self, delivery: Delivery, attachment: Attachment) -> str:
        title = plain.summary(replace(delivery.message, attachment=None), {})
        with translate_errors():
            await self._client.files_upload_v2(
                channel=_channel(delivery),
                thread_ts=delivery.thread,
                filename=_file_name(delivery, attachment),
                title=render.escape(title),
                content=attachment.text,
            )
        return _FILE + delivery.nonce

    async def edit(self, delivery: Delivery) -> None:
        if delivery.posted and not delivery.posted.ref.startswith(_FILE):
            await self._send(
                self._client.chat_update, delivery, ts=delivery.posted.ref, parse="none"
            )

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
        since = delivery.in_doubt_since.timestamp() - _SKEW if delivery.in_doubt_since else 0
        query: Json = {
            "channel": _channel(delivery),
            "oldest": f"{since:.6f}",
            "include_all_metadata": True,
            "limit": 200,
        }
        attachment = delivery.message.attachment
        file = attachment and _file_name(delivery, attachment)
        try:
            with translate_errors():
                if delivery.thread:
                    pages = await self._client.conversations_replies(ts=delivery.thread, **query)
                else:
                    pages = await self._client.conversations_history(**query)
                async for page in pages:
                    for message in page.get("messages") or list[Json]():
                        payload = (message.get("metadata") or {}).get("event_payload") or {}
                        if payload.get("nonce") == delivery.nonce:
                            return _posted(delivery, message["ts"])
                        if file and any(
                            upload.get("name") == file for upload in message.get("files", ())
                        ):
                            return _posted(delivery, _FILE + delivery.nonce)
        except SlackRefused as error:
            if error.maybe_sent:
                raise
            # A message twice is better than none.
            log.warning("can't tell whether %s got a message: %s", delivery.channel, error)
        return None
