"""Slash commands, mentions, clicks and forms, turned into requests and answered.

What a listener returns is the acknowledgement.
"""

import asyncio
import hashlib
import json
import logging
import re
import uuid
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any

from slack_bolt import BoltResponse
from slack_bolt.async_app import AsyncApp
from slack_bolt.request.async_request import AsyncBoltRequest
from slack_sdk.web.async_client import AsyncWebClient

from driftgate_adapters.chat.platform import PendingRequests, addressed
from driftgate_adapters.chat.slack import render
from driftgate_adapters.chat.slack.answers import Answers, Asker
from driftgate_adapters.chat.slack.api import translate_errors
from driftgate_adapters.chat.slack.chat import SlackChat
from driftgate_adapters.chat.slack.directory import Directory
from driftgate_adapters.chat.slack.typed import as_typed
from driftgate_core.errors import ChatUnavailable, MessageRejected, Refusal
from driftgate_core.messages.message import Message, Tone, say
from driftgate_core.messages.reply import Reply
from driftgate_core.model.command import Command
from driftgate_core.ports.commands import Commands, Ticket

log = logging.getLogger(__name__)
Json = dict[str, Any]
# A form's errors can only travel in its acknowledgement, which Slack wants within three seconds.
_FORM_SECONDS = 2
_BUTTON = re.compile(f"^{render.BUTTON}:")


def _command_of(
    asker: Asker,
    text: str,
    delivery: str | None,
    answers: Mapping[str, str] | None = None,
    *,
    clicked: bool = False,
) -> Command:
    identity = json.dumps([delivery or uuid.uuid4().hex, asker.user, text])
    key = f"slack:{hashlib.sha256(identity.encode()).hexdigest()}"
    account = f"slack:{asker.user}"
    private = asker.mention is None
    return Command(
        key, account, asker.origin, text, answers or {}, clicked, asker.mid_sentence, private
    )


def _acknowledgement(ticket: Ticket) -> BoltResponse:
    """Build the acknowledgement. On a 503, Slack shows a failure and sends an event again."""
    return BoltResponse(status=200 if ticket.may_acknowledge else 503)


class Listener:
    def __init__(
        self,
        client: AsyncWebClient,
        chat: SlackChat,
        directory: Directory,
        pending: PendingRequests,
        commands: Commands,
    ) -> None:
        self._client, self._chat, self._directory = client, chat, directory
        self._commands, self.pending = commands, pending
        self._answers = Answers(client, directory)
        self.intake = commands.intake("slack", pending.start, self._answers.send_late)

    def attach(self, app: AsyncApp) -> None:
        # Any name, so that a workspace can call the command what it likes.
        app.command(re.compile(".*"))(self._command)
        app.event("app_mention")(self._mention)
        app.event("app_home_opened")(self._home_opened)
        app.action(_BUTTON)(self._click)
        app.view(render.FORM)(self._form)
        # Slack retries an event that isn't acknowledged, and then turns the app's events off.
        app.event(re.compile(".*"))(_ignore)

    async def from_socket(self, app: AsyncApp, body: Json) -> BoltResponse:
        # Clicks come in bursts, and Bolt's routing takes longer than storing them.
        if body.get("type") == "block_actions" and _BUTTON.match(body["actions"][0]["action_id"]):
            return await self._click(body)
        return await app.async_dispatch(AsyncBoltRequest(mode="socket_mode", body=body))

    async def _receive(
        self, asker: Asker, command: Command, handle: Callable[[Ticket], Awaitable[None]]
    ) -> Ticket:
        return await self.intake.receive(command, partial(self._reply, asker), handle)

    async def _command(self, body: Json) -> BoltResponse:
        asker = Asker(body["user_id"], body["channel_id"], response_url=body.get("response_url"))
        command = _command_of(asker, as_typed(body.get("text") or ""), body.get("trigger_id"))
        return _acknowledgement(await self._receive(asker, command, partial(self._handle, asker)))

    async def _mention(self, body: Json) -> BoltResponse:
        event = body["event"]
        user, text = event.get("user") or event.get("bot_id"), event.get("text") or ""
        # Editing an old message mustn't run it again.
        if not user or event.get("edited"):
            return BoltResponse(status=200)
        home = await self._directory.home() or {}
        words, mid_sentence = addressed(text, home.get("user_id") or r"\w+") or (text, True)
        thread = event.get("thread_ts")
        asker = Asker(
            user, event["channel"], thread, mention=event["ts"], mid_sentence=mid_sentence
        )
        command = _command_of(asker, as_typed(words), body["event_id"])
        return _acknowledgement(await self._receive(asker, command, partial(self._handle, asker)))

    async def _home_opened(self, event: Json) -> None:
        if event.get("tab") == "home":
            self.pending.start(self._show_home(event["user"]))

    async def _show_home(self, user: str, *answer: Message) -> bool:
        try:
            messages = await self._commands.inbox(await self._directory.actor(f"slack:{user}"))
        except Refusal as refusal:
            messages = [] if answer else [say(str(refusal), tone=Tone.DANGER)]
        view = render.home([await self._chat.render(each) for each in (*answer, *messages)])
        try:
            with translate_errors():
                await self._client.views_publish(user_id=user, view=view)
        except (ChatUnavailable, MessageRejected) as error:
            log.warning("can't show %s the app's home: %s", user, error)
            return False
        return True

    async def _click(self, body: Json) -> BoltResponse:
        action, container = body["actions"][0], body.get("container") or {}
        message = body.get("message") or {}
        # A card that has replies names itself as its thread, but is read in the channel.
        in_thread = message.get("thread_ts") not in (None, message.get("ts"))
        in_thread &= message.get("subtype") != "thread_broadcast"
        asker = Asker(
            body["user"]["id"],
            (body.get("channel") or {}).get("id") or container.get("channel_id") or "",
            thread=message["thread_ts"] if in_thread else None,
            response_url=body.get("response_url"),
            replaces=bool(container.get("is_ephemeral")),
        )
        delivery = f"{body.get('trigger_id')} {action.get('action_ts')}"
        command = _command_of(asker, action.get("value") or "", delivery, clicked=True)
        handle = partial(self._handle, asker, trigger=body.get("trigger_id"))
        return _acknowledgement(await self._receive(asker, command, handle))

    async def _form(self, body: Json) -> BoltResponse:
        view = body["view"]
        context = json.loads(view["private_metadata"])
        asker = Asker(body["user"]["id"], context["channel"], context["thread"], context["url"])
        answers = {
            name: field.get("value") or ""
            for block in view["state"]["values"].values()
            for name, field in block.items()
        }
        delivery = f"{view['id']} {body.get('trigger_id')} {sorted(answers.items())}"
        command = _command_of(asker, context["command"], delivery, answers)
        loop = asyncio.get_running_loop()
        deadline = loop.time() + _FORM_SECONDS
        errors: asyncio.Future[dict[str, str]] = loop.create_future()

        async def handle(ticket: Ticket) -> None:
            reply = await self._ask(asker, ticket)
            if not errors.done():
                if reply and reply.refusal and (field := reply.refusal.field) and field in answers:
                    errors.set_result({field: str(reply.refusal)})
                    return
                errors.set_result({})
            if reply:
                await self._answer(asker, reply, ticket)

        ticket = await self._receive(asker, command, handle)
        if ticket.refused:
            # The form stays open, with what was typed in it.
            return BoltResponse(status=503)
        await asyncio.wait([errors], timeout=max(0, deadline - loop.time()))
        if not errors.cancel() and errors.result():
            wrong = {"response_action": "errors", "errors": errors.result()}
            return BoltResponse(status=200, body=wrong)
        return _acknowledgement(ticket)

    async def _ask(self, asker: Asker, ticket: Ticket) -> Reply | None:
        async def on_wait(text: str) -> None:
            await self._reply(asker, say(text, tone=Tone.WORKING))

        return await ticket.carry_out(await self._directory.actor(f"slack:{asker.user}"), on_wait)

    async def _handle(self, asker: Asker, ticket: Ticket, trigger: str | None = None) -> None:
        reply = await self._ask(asker, ticket)
        if reply and reply.form and trigger:
            context = {"channel": asker.channel, "thread": asker.thread, "url": asker.response_url}
            try:
                with translate_errors():
                    view = render.modal(reply.form, {}, context)
                    await self._client.views_open(trigger_id=trigger, view=view)
            except (ChatUnavailable, MessageRejected) as error:
                again = f"Click again, or type “{reply.form.command}”."
                await self._reply(asker, say(f"The form didn't open. {error} {again}"))
        elif reply:
            await self._answer(asker, reply, ticket)

    async def _answer(self, asker: Asker, reply: Reply, ticket: Ticket) -> None:
        beside_card = (ticket.stored.command.clicked or asker.thread) and asker.channel
        if reply.announced and beside_card and not (asker.replaces or ticket.warned):
            return
        private = reply.refusal is not None or reply.announced
        await self._reply(asker, reply.brief or reply.message, public=not private)

    async def _reply(self, asker: Asker, message: Message, *, public: bool = False) -> bool:
        if not asker.channel and await self._show_home(asker.user, message):
            return True
        return await self._answers.send(asker, message, public=public)


async def _ignore() -> None:
    pass
