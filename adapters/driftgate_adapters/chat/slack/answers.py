"""Answers the person who asked, by the first route that works."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from slack_sdk.web.async_client import AsyncWebClient

from driftgate_adapters.chat import plain
from driftgate_adapters.chat.slack.api import check_response, is_temporary
from driftgate_adapters.chat.slack.chat import INERT
from driftgate_adapters.chat.slack.client import session_of
from driftgate_adapters.chat.slack.directory import Directory
from driftgate_adapters.chat.slack.fallback import in_any_form, in_thread_or_channel
from driftgate_core.errors import ChatUnavailable, MessageGone, MessageRejected
from driftgate_core.messages.message import Message
from driftgate_core.model.actor import Origin
from driftgate_core.model.command import Command

log = logging.getLogger(__name__)
Json = dict[str, Any]
Route = Callable[[Message], Awaitable[object]]
# The seconds between tries, unless Slack asks for more.
_PAUSES = (1, 4)
_LONGEST_PAUSE = 60


@dataclass(frozen=True)
class Asker:
    user: str
    # Empty on the App Home.
    channel: str
    thread: str | None = None
    response_url: str | None = None
    # The mention to answer under, where everyone can read it.
    mention: str | None = None
    # Other words came before the mention.
    mid_sentence: bool = False
    # The click was on an earlier private answer, which the new one replaces.
    replaces: bool = False

    @property
    def origin(self) -> Origin:
        direct = not self.channel or self.channel.startswith("D")
        return Origin() if direct else Origin(f"slack:{self.channel}", self.thread)


async def _try_each(
    user: str, routes: Sequence[Route], message: Message
) -> tuple[bool, dict[Route, ChatUnavailable]]:
    """Return whether a route took the message, and the routes that may take it later."""
    outages: dict[Route, ChatUnavailable] = {}
    for route in routes:
        try:
            await route(message)
        except (ChatUnavailable, MessageRejected, MessageGone) as error:
            log.warning("can't answer %s: %s", user, error)
            if isinstance(error, ChatUnavailable) and is_temporary(error):
                outages[route] = error
        else:
            return True, {}
    return False, outages


async def _keep_trying(user: str, routes: Sequence[Route], message: Message) -> bool:
    sent, outages = await _try_each(user, routes, message)
    for pause in _PAUSES:
        waits = {route: error.retry_after or pause for route, error in outages.items()}
        routes = [route for route, wait in waits.items() if wait <= _LONGEST_PAUSE]
        if not routes:
            break
        await asyncio.sleep(max(waits[route] for route in routes))
        sent, outages = await _try_each(user, routes, message)
    return sent


class Answers:
    def __init__(self, client: AsyncWebClient, directory: Directory) -> None:
        self._client, self._directory = client, directory

    async def send(self, asker: Asker, message: Message, *, public: bool = False) -> bool:
        """Answer where the person asked, or else by direct message. Return whether it went."""
        stages: list[list[Route]] = []
        if public and asker.mention:
            stages.append([partial(self._public, asker)])
        if asker.channel:
            by_url = [partial(self._respond, asker, url) for url in [asker.response_url] if url]
            stages.append([*by_url, partial(self._ephemeral, asker)])
        stages.append([partial(self._direct, asker.user)])
        for routes in stages:
            if await _keep_trying(asker.user, routes, message):
                return True
        return False

    async def send_late(self, command: Command, message: Message) -> None:
        """Answer by direct message, which waits for the reader. If that fails, in the channel.

        In an outage it raises, and the command stays stored for another try.
        """
        user = command.account.partition(":")[2]
        routes: list[Route] = [partial(self._direct, user)]
        if channel := command.origin.channel:
            asker = Asker(user, channel.partition(":")[2], command.origin.thread)
            routes.append(partial(self._ephemeral, asker))
        _, outages = await _try_each(user, routes, message)
        if outages:
            raise next(iter(outages.values()))

    async def _in_any_form(self, send: Callable[[Json], Awaitable[Any]], message: Message) -> None:
        await in_any_form(send, message, await self._directory.names(plain.accounts_in(message)))

    async def _post(self, channel: str, message: Message, thread: str | None) -> None:
        post = partial(self._client.chat_postMessage, channel=channel, thread_ts=thread, **INERT)
        await self._in_any_form(lambda content: post(**content), message)

    async def _public(self, asker: Asker, message: Message) -> None:
        post = partial(self._post, asker.channel, message)
        await in_thread_or_channel(post, asker.thread or asker.mention)

    async def _direct(self, user: str, message: Message) -> None:
        await self._post(user, message, None)

    async def _ephemeral(self, asker: Asker, message: Message) -> None:
        async def send(thread: str | None) -> None:
            where: Json = {"channel": asker.channel, "user": asker.user, "thread_ts": thread}
            post = partial(self._client.chat_postEphemeral, parse="none", **where)
            await self._in_any_form(lambda content: post(**content), message)

        await in_thread_or_channel(send, asker.thread)

    async def _respond(self, asker: Asker, url: str, message: Message) -> None:
        """Answer through the response URL. It works where the bot isn't a member, but expires."""
        options = INERT | {"response_type": "ephemeral", "replace_original": asker.replaces}
        if asker.thread:
            options["thread_ts"] = asker.thread

        async def post(content: Json) -> None:
            async with session_of(self._client).post(url, json=options | content) as response:
                await check_response(response)

        await self._in_any_form(post, message)
