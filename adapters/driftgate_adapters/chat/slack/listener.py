"""Slash commands, mentions, clicks and forms, turned into requests and answered."""

import asyncio
import hashlib
import json
import logging
import re
from collections.abc import Awaitable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import aiohttp
from slack_bolt.async_app import AsyncAck, AsyncApp
from slack_sdk.web.async_client import AsyncWebClient

from driftgate_adapters.chat.platform import Errands, addressed
from driftgate_adapters.chat.slack import render
from driftgate_adapters.chat.slack.api import sorted_failures
from driftgate_adapters.chat.slack.chat import INERT, SlackChat
from driftgate_adapters.chat.slack.directory import Directory
from driftgate_adapters.chat.slack.typed import as_typed
from driftgate_core.commands.call import Reply, Request
from driftgate_core.commands.dispatch import dispatch
from driftgate_core.commands.inbox import inbox
from driftgate_core.errors import ChatUnavailable, MessageRejected
from driftgate_core.messages.message import Message, Tone, say
from driftgate_core.model.actor import Origin
from driftgate_core.workflows.context import Context

log = logging.getLogger(__name__)
Json = dict[str, Any]
# A form's errors can only travel in its acknowledgement, which Slack wants within three seconds.
_FORM_SECONDS = 2
_ANSWER_TRIES = 3


@dataclass(frozen=True)
class _Asker:
    user: str
    # Empty on the App Home.
    channel: str
    thread: str | None = None
    response_url: str | None = None
    # The mention to answer under, where everyone can read it.
    mention: str | None = None
    aside: bool = False
    # The click was on an earlier private answer, which the new one replaces.
    replaces: bool = False

    @property
    def origin(self) -> Origin:
        direct = not self.channel or self.channel.startswith("D")
        return Origin() if direct else Origin(f"slack:{self.channel}", self.thread)


class Listener:
    def __init__(
        self,
        client: AsyncWebClient,
        chat: SlackChat,
        directory: Directory,
        errands: Errands,
        ctx: Context,
    ) -> None:
        self._client, self._chat, self._directory = client, chat, directory
        self.errands, self.ctx = errands, ctx

    def attach(self, app: AsyncApp) -> None:
        # Any name, so that a workspace can call the command what it likes.
        app.command(re.compile(".*"))(self._command)
        app.event("app_mention")(self._mention)
        app.event("app_home_opened")(self._home_opened)
        app.action(re.compile(f"^{render.BUTTON}:"))(self._click)
        app.view(render.FORM)(self._form)
        # Slack retries an event that isn't acknowledged, and then turns the app's events off.
        app.event(re.compile(".*"))(_ignore)

    async def _command(self, ack: AsyncAck, body: Json) -> None:
        await ack()
        asker = _Asker(body["user_id"], body["channel_id"], response_url=body.get("response_url"))
        self.errands.start(
            self._handle(asker, as_typed(body.get("text") or ""), body.get("trigger_id"))
        )

    async def _mention(self, body: Json) -> None:
        event = body["event"]
        user = event.get("user") or event.get("bot_id")
        # Editing an old message mustn't run it again.
        if user and not event.get("edited"):
            asker = _Asker(user, event["channel"], event.get("thread_ts"), mention=event["ts"])
            self.errands.start(self._mentioned(asker, event.get("text") or "", body["event_id"]))

    async def _mentioned(self, asker: _Asker, text: str, event_id: str) -> None:
        home = await self._directory.home() or {}
        words, aside = addressed(text, home.get("user_id") or r"\w+") or (text, True)
        await self._handle(replace(asker, aside=aside), as_typed(words), event_id)

    async def _home_opened(self, event: Json) -> None:
        if event.get("tab") == "home":
            self.errands.start(self._show_home(event["user"]))

    async def _show_home(self, user: str, *answer: Message) -> None:
        messages = await inbox(self.ctx, await self._directory.actor(f"slack:{user}"))
        view = render.home([await self._chat.render(each) for each in (*answer, *messages)])
        try:
            with sorted_failures():
                await self._client.views_publish(user_id=user, view=view)
        except (ChatUnavailable, MessageRejected) as error:
            log.warning("can't show %s the app's home: %s", user, error)

    async def _click(self, ack: AsyncAck, body: Json) -> None:
        await ack()
        action, container = body["actions"][0], body.get("container") or {}
        message = body.get("message") or {}
        # A card that has replies names itself as its thread, but is read in the channel.
        in_thread = message.get("thread_ts") not in (None, message.get("ts"))
        in_thread &= message.get("subtype") != "thread_broadcast"
        asker = _Asker(
            body["user"]["id"],
            (body.get("channel") or {}).get("id") or container.get("channel_id") or "",
            thread=message["thread_ts"] if in_thread else None,
            response_url=body.get("response_url"),
            replaces=bool(container.get("is_ephemeral")),
        )
        delivery = f"{body.get('trigger_id')} {action.get('action_ts')}"
        self.errands.start(
            self._handle(asker, action.get("value") or "", delivery, body.get("trigger_id"))
        )

    async def _form(self, ack: AsyncAck, body: Json) -> None:
        view = body["view"]
        context = json.loads(view["private_metadata"])
        asker = _Asker(body["user"]["id"], context["channel"], context["thread"], context["url"])
        answers = {
            name: field.get("value") or ""
            for block in view["state"]["values"].values()
            for name, field in block.items()
        }
        delivery = f"{view['id']} {body.get('trigger_id')} {sorted(answers.items())}"
        task = self.errands.start(self._ask(asker, context["command"], delivery, answers=answers))
        await asyncio.wait([task], timeout=_FORM_SECONDS)
        reply = task.result() if task.done() else None
        if reply and reply.refusal and reply.refusal.field in answers:
            await ack(response_action="errors", errors={reply.refusal.field: str(reply.refusal)})
            return
        await ack()
        self.errands.start(self._answer_when_done(asker, task))

    async def _answer_when_done(self, asker: _Asker, task: Awaitable[Reply | None]) -> None:
        if reply := await task:
            await self._answer(asker, reply)

    async def _ask(
        self,
        asker: _Asker,
        command: str,
        delivery: str | None,
        *,
        clicked: bool = False,
        answers: Mapping[str, str] | None = None,
    ) -> Reply | None:
        async def on_wait(text: str) -> None:
            await self._tell(asker, say(text, tone=Tone.WORKING))

        key = hashlib.sha256(json.dumps([delivery, asker.user, command]).encode()).hexdigest()
        request = Request(
            actor=await self._directory.actor(f"slack:{asker.user}"),
            origin=asker.origin,
            command=command,
            answers=answers or {},
            clicked=clicked,
            key=f"slack:{key}" if delivery else None,
            on_wait=on_wait,
            aside=asker.aside,
        )
        return await dispatch(self.ctx, request)

    async def _handle(
        self, asker: _Asker, command: str, delivery: str | None, trigger: str | None = None
    ) -> None:
        reply = await self._ask(asker, command, delivery, clicked=trigger is not None)
        if reply and reply.form and trigger:
            context = {"channel": asker.channel, "thread": asker.thread, "url": asker.response_url}
            try:
                with sorted_failures():
                    view = render.modal(reply.form, {}, context)
                    await self._client.views_open(trigger_id=trigger, view=view)
            except (ChatUnavailable, MessageRejected) as error:
                again = f"Click again, or type “{reply.form.command}”."
                await self._tell(asker, say(f"The form didn't open. {error} {again}"))
        elif reply:
            await self._answer(asker, reply, from_card=trigger is not None)

    async def _answer(self, asker: _Asker, reply: Reply, *, from_card: bool = False) -> None:
        if reply.announced and (from_card or asker.thread) and asker.channel and not asker.replaces:
            return
        private = reply.refusal is not None or reply.announced
        await self._tell(asker, reply.brief or reply.message, public=not private)

    async def _tell(self, asker: _Asker, message: Message, *, public: bool = False) -> None:
        if not asker.channel:
            await self._show_home(asker.user, message)
            return
        content = await self._chat.render(message)
        for _ in range(_ANSWER_TRIES):
            try:
                with sorted_failures():
                    await self._send(asker, content, public)
                return
            except (ChatUnavailable, MessageRejected) as error:
                log.warning("can't answer %s in %s: %s", asker.user, asker.channel, error)
                if not isinstance(error, ChatUnavailable) or error.retry_after is None:
                    return
                await asyncio.sleep(error.retry_after)

    async def _send(self, asker: _Asker, content: Json, public: bool) -> None:
        where: Json = {"channel": asker.channel, "thread_ts": asker.thread}
        if public and asker.mention:
            where["thread_ts"] = asker.thread or asker.mention
            await self._client.chat_postMessage(**where, **content, **INERT)
        elif not await self._respond(asker, content):
            await self._client.chat_postEphemeral(user=asker.user, parse="none", **where, **content)

    async def _respond(self, asker: _Asker, content: Json) -> bool:
        """A response URL works where the bot isn't a member, but only for a while."""
        if asker.response_url is None or self._client.session is None:
            return False
        body = {
            "response_type": "ephemeral",
            "replace_original": asker.replaces,
            **content,
            **INERT,
        }
        if asker.thread:
            body["thread_ts"] = asker.thread
        try:
            async with self._client.session.post(asker.response_url, json=body) as response:
                return response.ok
        except (aiohttp.ClientError, TimeoutError):
            return False


async def _ignore() -> None:
    pass
