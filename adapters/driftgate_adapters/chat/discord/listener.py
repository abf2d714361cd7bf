"""Slash commands, mentions, clicks and modals, turned into requests and answered."""

import asyncio
from collections.abc import Mapping
from functools import partial
from typing import Any

import discord
from discord import InteractionType

from driftgate_adapters.chat.discord import buttons, modals
from driftgate_adapters.chat.discord.answers import Answers, is_on_card
from driftgate_adapters.chat.discord.api import Api
from driftgate_adapters.chat.discord.directory import Directory
from driftgate_adapters.chat.discord.manifest import GROUP
from driftgate_adapters.chat.platform import PendingRequests, addressed
from driftgate_core.commands.verbs import VERBS
from driftgate_core.messages import delays
from driftgate_core.messages.message import Form, Message, Tone, code, say
from driftgate_core.messages.reply import Reply
from driftgate_core.model.actor import Origin
from driftgate_core.model.command import Command
from driftgate_core.ports.commands import Commands, Ticket
from driftgate_core.text import clip

Json = dict[str, Any]
# A modal has to be the first answer, which Discord wants within three seconds.
_FORM_SECONDS = 2
_MOST_CHOICES = 25
_NOT_THE_ROLE = "That is my role, so I can't read the message. Mention the app itself, or use "
_COMMAND_GONE = "That button's command is no longer in its message, so nothing was done. Type it."


def _origin(channel: object) -> Origin:
    if isinstance(channel, discord.Thread):
        return Origin(f"discord:{channel.parent_id}", str(channel.id))
    if isinstance(channel, discord.DMChannel):
        return Origin()
    return Origin(f"discord:{getattr(channel, 'id', 'unknown')}")


def _subcommand(data: Json) -> Json:
    chosen: Json = data["options"][0]
    return _subcommand(chosen) if chosen.get("type") == GROUP else chosen


def _names_our_role(message: discord.Message) -> bool:
    """Whether it mentions the bot's role. That has the bot's name, but Discord hides the text."""
    ours = message.guild.me.roles if message.guild and not message.author.bot else []
    return any(role.managed and role in ours for role in message.role_mentions)


class Listener:
    def __init__(self, api: Api, directory: Directory, commands: Commands) -> None:
        self._api, self._directory, self._commands = api, directory, commands
        self.pending = PendingRequests()
        self._answers = Answers(api)
        self.intake = commands.intake("discord", self.pending.start, self._answers.later)

    async def interaction(self, interaction: discord.Interaction) -> None:
        data: Json = dict(interaction.data or {})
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
            await self._receive(interaction, *modals.submitted(data))
        elif interaction.type is InteractionType.component:
            if command := buttons.command_of(data["custom_id"], interaction.message):
                await self._receive(interaction, command, {})
            else:
                await self._answers.at_once(interaction, say(_COMMAND_GONE))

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
        command = Command(
            f"discord:{interaction.id}", account, origin, text, answers, clicked, private=True
        )

        async def warn(message: Message) -> bool:
            await self._answers.at_once(interaction, message)
            return True

        async def handle(ticket: Ticket) -> None:
            verb = VERBS.get(text.partition(" ")[0])
            if not (clicked and verb and verb.signature.asks):
                await self._answers.acknowledge(interaction)
            asking = self.pending.start(self._ask(interaction, ticket))
            if not response.is_done():
                await asyncio.wait([asking], timeout=max(0, deadline - loop.time()))
                reply = asking.result() if asking.done() else None
                if reply and reply.form and await self._open(interaction, reply.form):
                    return
                await self._answers.acknowledge(interaction)
            if reply := await asking:
                await self._answer(interaction, reply, ticket)

        await self.intake.receive(command, warn, handle)

    async def _open(self, interaction: discord.Interaction, form: Form) -> bool:
        return modals.fits(form) and await self._answers.first(
            partial(interaction.response.send_modal, modals.modal(form))
        )

    async def _ask(self, interaction: discord.Interaction, ticket: Ticket) -> Reply | None:
        async def on_wait(text: str) -> None:
            await self._answers.privately(interaction, say(text, tone=Tone.WORKING))

        return await ticket.carry_out(await self._directory.actor(interaction.user), on_wait)

    async def _answer(self, interaction: discord.Interaction, reply: Reply, ticket: Ticket) -> None:
        shown = reply.announced and is_on_card(interaction) and interaction.guild_id
        if shown and not ticket.warned:
            return
        message = reply.brief or reply.message
        if form := reply.form:
            message = delays.form_not_opened() if modals.fits(form) else modals.to_type(form)
        await self._answers.privately(interaction, message)

    async def message(self, message: discord.Message) -> None:
        me = self._api.client.user
        if me is None or message.author == me:
            return
        # A reply to one of our messages mentions us too, but is not addressed to us.
        mentioned = addressed(message.content, me.id)
        text, mid_sentence = mentioned or (message.content, False)

        async def answer(content: Message) -> None:
            arrived = await self._answers.in_channel(message, content)
            if not arrived and message.guild and not message.author.bot:
                await self._answers.directly(message.author, content)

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
            elif not message.author.bot and not await self._answers.directly(
                message.author, content
            ):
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
