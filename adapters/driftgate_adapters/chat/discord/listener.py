"""Slash commands, mentions, clicks and modals, turned into requests and answered."""

import asyncio
import logging
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import discord
from discord import InteractionType

from driftgate_adapters.chat.discord import render
from driftgate_adapters.chat.discord.api import Api
from driftgate_adapters.chat.discord.directory import Directory
from driftgate_adapters.chat.discord.manifest import GROUP
from driftgate_adapters.chat.platform import PendingRequests, addressed
from driftgate_core.commands.verbs import VERBS
from driftgate_core.errors import MessageRejected
from driftgate_core.messages import delays
from driftgate_core.messages.message import Message, Tone, code, say, who
from driftgate_core.messages.reply import Reply
from driftgate_core.model.actor import Origin
from driftgate_core.model.command import Command
from driftgate_core.ports.commands import Commands, Ticket
from driftgate_core.text import clip

log = logging.getLogger(__name__)
Json = dict[str, Any]
# A modal has to be the first answer, which Discord wants within three seconds.
_FORM_SECONDS = 2
_MOST_CHOICES = 25
_NOT_THE_ROLE = "That is my role, so I can't read the message. Mention the app itself, or use "
_DELAYED = ": a restart or an outage held up your command, and I can't message you directly. "


def _origin(channel: object) -> Origin:
    if isinstance(channel, discord.Thread):
        return Origin(f"discord:{channel.parent_id}", str(channel.id))
    if isinstance(channel, discord.DMChannel):
        return Origin()
    return Origin(f"discord:{getattr(channel, 'id', 'unknown')}")


def _form_answers(components: list[Json]) -> Iterator[tuple[str, str]]:
    for component in components:
        if "value" in component:
            yield component["custom_id"], component["value"] or ""
        yield from _form_answers(
            [*component.get("components", ()), *filter(None, [component.get("component")])]
        )


def _subcommand(data: Json) -> Json:
    chosen: Json = data["options"][0]
    return _subcommand(chosen) if chosen.get("type") == GROUP else chosen


def _names_our_role(message: discord.Message) -> bool:
    """Whether it mentions the bot's role. That has the bot's name, but Discord hides the text."""
    ours = message.guild.me.roles if message.guild and not message.author.bot else []
    return any(role.managed and role in ours for role in message.role_mentions)


async def _acknowledge(interaction: discord.Interaction) -> None:
    """Acknowledge the interaction. If too late, the command is still stored, and answered by DM."""
    if not interaction.response.is_done():
        typed = interaction.type is InteractionType.application_command
        with suppress(discord.HTTPException):
            await interaction.response.defer(ephemeral=typed, thinking=typed)


class Listener:
    def __init__(self, api: Api, directory: Directory, commands: Commands) -> None:
        self._api, self._directory, self._commands = api, directory, commands
        self.pending = PendingRequests()
        self.intake = commands.intake("discord", self.pending.start, self._reply_later)

    async def interaction(self, interaction: discord.Interaction) -> None:
        data: Json = dict(interaction.data or {})
        command = data.get("custom_id", "").removeprefix(render.PREFIX)
        if interaction.type is InteractionType.autocomplete:
            await self._complete(interaction, _subcommand(data))
        elif interaction.type is InteractionType.application_command:
            verb = _subcommand(data)
            given = {
                option["name"]: str(option["value"])
                for option in verb.get("options", ())
                if option["value"]
            }
            await self._receive(interaction, verb["name"], given)
        elif interaction.type is InteractionType.modal_submit:
            await self._receive(interaction, command, dict(_form_answers(data["components"])))
        elif interaction.type is InteractionType.component:
            await self._receive(interaction, command, {})

    async def _complete(self, interaction: discord.Interaction, given: Json) -> None:
        focused = next(option for option in given["options"] if option.get("focused"))
        actor, origin = await self._directory.actor(interaction.user), _origin(interaction.channel)
        found = await self._commands.complete(
            actor, origin, given["name"], focused["name"], str(focused["value"])
        )
        choices = [
            discord.app_commands.Choice(
                name=clip(f"{choice.value} · {choice.about}", 100), value=choice.value
            )
            for choice in found
            if len(choice.value) <= 100
        ]
        await interaction.response.autocomplete(choices[:_MOST_CHOICES])

    async def _receive(
        self, interaction: discord.Interaction, text: str, answers: Mapping[str, str]
    ) -> None:
        loop, response = asyncio.get_running_loop(), interaction.response
        deadline = loop.time() + _FORM_SECONDS
        clicked = interaction.type is InteractionType.component
        account, origin = f"discord:{interaction.user.id}", _origin(interaction.channel)
        command = Command(f"discord:{interaction.id}", account, origin, text, answers, clicked)

        async def warn(message: Message) -> bool:
            if not response.is_done():
                with suppress(discord.HTTPException):
                    await response.send_message(ephemeral=True, **render.content(message))
                    return True
            await self._reply(interaction, message)
            return True

        async def handle(ticket: Ticket) -> None:
            verb = VERBS.get(text.partition(" ")[0])
            if not (clicked and verb and verb.signature.asks):
                await _acknowledge(interaction)
            asking = self.pending.start(self._ask(interaction, ticket))
            if not response.is_done():
                await asyncio.wait([asking], timeout=max(0, deadline - loop.time()))
                if asking.done() and (reply := asking.result()) and reply.form:
                    with suppress(discord.HTTPException):
                        await response.send_modal(render.modal(reply.form))
                        return
                await _acknowledge(interaction)
            if reply := await asking:
                await self._answer(interaction, reply, ticket)

        await self.intake.receive(command, warn, handle)

    async def _ask(self, interaction: discord.Interaction, ticket: Ticket) -> Reply | None:
        async def on_wait(text: str) -> None:
            await self._reply(interaction, say(text, tone=Tone.WORKING))

        return await ticket.carry_out(await self._directory.actor(interaction.user), on_wait)

    async def _answer(self, interaction: discord.Interaction, reply: Reply, ticket: Ticket) -> None:
        on_card = interaction.message is not None and not interaction.message.flags.ephemeral
        if reply.announced and on_card and interaction.guild_id and not ticket.warned:
            return
        late = reply.form and delays.form_not_opened()
        await self._reply(interaction, late or reply.brief or reply.message)

    async def _reply_later(self, command: Command, message: Message) -> None:
        """Answer by direct message, because the interaction's token isn't stored."""
        channel_id = command.origin.thread or (command.origin.channel or "").partition(":")[2]
        notice = say(
            who(command.account), _DELAYED, code("/driftgate history"), " has the details."
        )
        try:
            async with self._api.calling() as client:
                try:
                    user = await client.fetch_user(int(command.account.partition(":")[2]))
                    await user.send(**render.content(message))
                except (discord.Forbidden, discord.NotFound):
                    if channel_id:
                        channel = client.get_partial_messageable(int(channel_id))
                        with suppress(discord.Forbidden, discord.NotFound):
                            await channel.send(**render.content(notice))
        except MessageRejected as error:
            log.warning("can't answer %s: %s", command.account, error)

    async def _reply(self, interaction: discord.Interaction, message: Message) -> None:
        """Answer privately: by the interaction while its token lasts, then by direct message."""
        on_card = interaction.message is not None and not interaction.message.flags.ephemeral
        try:
            if on_card:
                await interaction.followup.send(ephemeral=True, **render.content(message))
            else:
                await interaction.edit_original_response(
                    embeds=render.embeds(message),
                    view=render.view(message),
                    allowed_mentions=render.NO_MENTIONS,
                )
        except discord.HTTPException:
            await self._direct(interaction.user, message)

    async def _direct(self, user: discord.User | discord.Member, message: Message) -> bool:
        try:
            await user.send(**render.content(message))
        except discord.HTTPException as error:
            log.warning("can't message discord:%s directly: %s", user.id, error)
            return False
        return True

    async def message(self, message: discord.Message) -> None:
        me = self._api.client.user
        if me is None or message.author == me:
            return
        # A reply to one of our messages mentions us too, but is not addressed to us.
        mentioned = addressed(message.content, me.id)
        text, mid_sentence = mentioned or (message.content, False)

        async def answer(content: Message) -> None:
            with suppress(discord.Forbidden):
                asked = message.to_reference(fail_if_not_exists=False)
                await message.channel.send(reference=asked, **render.content(content))

        async def on_wait(words: str) -> None:
            await answer(say(words, tone=Tone.WORKING))

        if not mentioned and (message.guild or message.author.bot):
            if _names_our_role(message):
                await answer(say(_NOT_THE_ROLE, code("/driftgate"), "."))
            return

        async def refuse(content: Message) -> bool:
            if message.guild is None:
                await answer(content)
            # Only an interaction can be answered privately in place.
            elif not message.author.bot and not await self._direct(message.author, content):
                await answer(
                    say("I can't message you directly. Use ", code("/driftgate"), " instead.")
                )
            return True

        async def handle(ticket: Ticket) -> None:
            reply = await ticket.carry_out(await self._directory.actor(message.author), on_wait)
            if reply and reply.refusal:
                await refuse(reply.message)
            elif reply and (ticket.warned or not (reply.announced and origin.thread)):
                await answer(reply.brief or reply.message)

        account, origin = f"discord:{message.author.id}", _origin(message.channel)
        command = Command(f"discord:{message.id}", account, origin, text, mid_sentence=mid_sentence)
        await self.intake.receive(command, refuse, handle)
