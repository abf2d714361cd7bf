"""Answers to one person. Each is retried, made plainer, or sent by another route."""

import logging
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import discord
import tenacity

from driftgate_adapters.chat.discord import render
from driftgate_adapters.chat.discord.api import Api
from driftgate_adapters.chat.discord.errors import NoAccess
from driftgate_adapters.chat.discord.render import Arguments
from driftgate_adapters.chat.discord.sending import (
    for_edit,
    post,
    send_plainer_if_refused,
    send_visibly,
)
from driftgate_core.errors import ChatUnavailable, MessageGone, MessageRejected
from driftgate_core.messages.message import Message, code, say, who
from driftgate_core.model.command import Command

log = logging.getLogger(__name__)
User = discord.User | discord.Member
_FAILURES = (ChatUnavailable, MessageRejected, MessageGone)
_ATTEMPTS, _FIRST_PAUSE, _LONGEST_PAUSE = 4, 0.5, 30
# Discord waits three seconds for an interaction's first answer.
_FIRST_ANSWER_SECONDS = 3
_DELAYED = ": a restart or an outage held up your command, and I can't message you directly. "
_UNDELIVERED = ": I can't get my answer to you, here or by direct message. "


def is_on_card(interaction: discord.Interaction) -> bool:
    return interaction.message is not None and not interaction.message.flags.ephemeral


def _quiet(message: Message) -> Message:
    return replace(message, ping=(), push="")


def _notice(account: str, problem: str) -> Message:
    """Return what the channel is told. It has nothing of the answer, which is private."""
    return say(who(account), problem, code("/driftgate history"), " shows what was done.")


def _is_brief_outage(error: BaseException) -> bool:
    if not isinstance(error, ChatUnavailable) or isinstance(error, NoAccess):
        return False
    return (error.retry_after or 0) <= _LONGEST_PAUSE


def _pause(state: tenacity.RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    asked = error.retry_after if isinstance(error, ChatUnavailable) else None
    return asked or _FIRST_PAUSE * 2.0 ** (state.attempt_number - 1)


def _poster(
    place: discord.abc.Messageable, message: Message, asked: discord.Message | None = None
) -> Callable[[], Awaitable[discord.Message]]:
    """Return a function that posts the message. Its nonce keeps a retry from showing twice."""
    nonce = secrets.token_hex(12)
    reference = asked.to_reference(fail_if_not_exists=False) if asked else None
    return partial(send_visibly, partial(post, place, nonce, reference), _quiet(message))


class Answers:
    def __init__(self, api: Api) -> None:
        self._api = api

    async def _retried(self, route: str, send: Callable[[], Awaitable[object]]) -> bool:
        """Send, and again through a brief outage. Returns whether it arrived."""
        try:
            async for attempt in tenacity.AsyncRetrying(
                retry=tenacity.retry_if_exception(_is_brief_outage),
                stop=tenacity.stop_after_attempt(_ATTEMPTS),
                wait=_pause,
                reraise=True,
            ):
                with attempt:
                    async with self._api.calling():
                        await send()
        except _FAILURES as error:
            log.warning("can't answer %s: %s", route, error)
            return False
        return True

    async def first(self, respond: Callable[[], Awaitable[object]]) -> bool:
        """Give an interaction its first answer. There is time for one retry, with no pause."""
        for _ in range(2):
            try:
                async with self._api.calling(_FIRST_ANSWER_SECONDS):
                    await respond()
                return True
            except _FAILURES as error:
                log.warning("can't give an interaction its first answer: %s", error)
                if not _is_brief_outage(error):
                    break
        return False

    async def acknowledge(self, interaction: discord.Interaction) -> None:
        """Acknowledge it. If that is too late, the command is still carried out and answered."""
        if not interaction.response.is_done():
            typed = interaction.type is discord.InteractionType.application_command
            await self.first(partial(interaction.response.defer, ephemeral=typed, thinking=typed))

    async def at_once(self, interaction: discord.Interaction, message: Message) -> None:
        """Answer an interaction that may not have been acknowledged yet."""
        response = interaction.response
        respond = partial(response.send_message, ephemeral=True, **render.content(_quiet(message)))
        if response.is_done() or not await self.first(respond):
            await self.privately(interaction, message)

    async def privately(self, interaction: discord.Interaction, message: Message) -> None:
        """Answer by the interaction while its token lasts, then by direct message."""

        async def send(form: Arguments) -> discord.Message:
            if is_on_card(interaction):
                sent: discord.Message = await interaction.followup.send(
                    ephemeral=True, wait=True, **form
                )
                return sent
            files = [form["file"]] if "file" in form else []
            return await interaction.edit_original_response(attachments=files, **for_edit(form))

        account = f"discord:{interaction.user.id}"
        in_place = partial(send_plainer_if_refused, send, _quiet(message))
        if await self._retried(f"{account} in place", in_place):
            return
        if not await self.directly(interaction.user, message) and interaction.channel_id:
            channel = self._api.client.get_partial_messageable(interaction.channel_id)
            await self._retried(account, _poster(channel, _notice(account, _UNDELIVERED)))

    async def directly(self, user: User, message: Message) -> bool:
        return await self._retried(f"discord:{user.id} directly", _poster(user, message))

    async def in_channel(self, asked: discord.Message, message: Message) -> bool:
        """Reply to a message, where everyone who saw it can read the answer."""
        route = f"discord:{asked.author.id} in the channel"
        return await self._retried(route, _poster(asked.channel, message, asked))

    async def later(self, command: Command, message: Message) -> None:
        """Answer a stored command by direct message, because no interaction's token is stored.

        An outage is raised, since the command stays stored until it has been answered.
        """
        channel_id = command.origin.thread or (command.origin.channel or "").partition(":")[2]
        try:
            async with self._api.calling() as client:
                user = await client.fetch_user(int(command.account.partition(":")[2]))
                await _poster(user, message)()
        except (NoAccess, MessageRejected) as error:
            log.warning("can't answer %s directly: %s", command.account, error)
            if channel_id:
                with suppress(NoAccess, MessageRejected):
                    async with self._api.calling() as client:
                        channel = client.get_partial_messageable(int(channel_id))
                        await _poster(channel, _notice(command.account, _DELAYED))()
