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
from driftgate_adapters.chat.platform import Errands, addressed
from driftgate_core.commands.call import Reply, Request
from driftgate_core.commands.completion import complete
from driftgate_core.commands.dispatch import dispatch
from driftgate_core.commands.verbs import VERBS
from driftgate_core.messages.message import Message, Tone, code, say
from driftgate_core.model.actor import Origin
from driftgate_core.text import clip
from driftgate_core.workflows.context import Context

log = logging.getLogger(__name__)
Json = dict[str, Any]
# A modal has to be the first answer, which Discord wants within three seconds.
_FORM_SECONDS = 2
_MOST_CHOICES = 25
_NOT_THE_ROLE = "That is my role, so I can't read the message. Mention the app itself, or use "


def _origin(channel: object) -> Origin:
    if isinstance(channel, discord.Thread):
        return Origin(f"discord:{channel.parent_id}", str(channel.id))
    if isinstance(channel, discord.DMChannel):
        return Origin()
    return Origin(f"discord:{getattr(channel, 'id', 'unknown')}")


def _filled(components: list[Json]) -> Iterator[tuple[str, str]]:
    for each in components:
        if "value" in each:
            yield each["custom_id"], each["value"] or ""
        yield from _filled([*each.get("components", ()), *filter(None, [each.get("component")])])


def _subcommand(data: Json) -> Json:
    chosen: Json = data["options"][0]
    return _subcommand(chosen) if chosen.get("type") == GROUP else chosen


def _names_our_role(message: discord.Message) -> bool:
    """Discord offers the bot and its role under one name, and hides the text of the second."""
    ours = message.guild.me.roles if message.guild and not message.author.bot else []
    return any(role.managed and role in ours for role in message.role_mentions)


class Listener:
    def __init__(self, api: Api, directory: Directory, ctx: Context) -> None:
        self._api, self._directory, self.ctx = api, directory, ctx
        self.errands = Errands()

    async def interaction(self, interaction: discord.Interaction) -> None:
        data: Json = dict(interaction.data or {})
        command = data.get("custom_id", "").removeprefix(render.PREFIX)
        if interaction.type is InteractionType.autocomplete:
            await self._complete(interaction, _subcommand(data))
        elif interaction.type is InteractionType.application_command:
            await interaction.response.defer(ephemeral=True, thinking=True)
            verb = _subcommand(data)
            given = {it["name"]: str(it["value"]) for it in verb.get("options", ()) if it["value"]}
            await self._answer(interaction, await self._ask(interaction, verb["name"], given))
        elif interaction.type is InteractionType.modal_submit:
            await interaction.response.defer()
            answers = dict(_filled(data["components"]))
            await self._answer(interaction, await self._ask(interaction, command, answers))
        elif interaction.type is InteractionType.component:
            await self._click(interaction, command)

    async def _complete(self, interaction: discord.Interaction, given: Json) -> None:
        focused = next(it for it in given["options"] if it.get("focused"))
        params = VERBS[given["name"]].params if given["name"] in VERBS else ()
        actor, origin = await self._directory.actor(interaction.user), _origin(interaction.channel)
        choices = [
            discord.app_commands.Choice(name=clip(f"{it.value} · {it.about}", 100), value=it.value)
            for param in params
            if param.name == focused["name"]
            for it in await complete(self.ctx, actor, origin, param, str(focused["value"]))
            if len(it.value) <= 100
        ]
        await interaction.response.autocomplete(choices[:_MOST_CHOICES])

    async def _click(self, interaction: discord.Interaction, command: str) -> None:
        verb = VERBS.get(command.partition(" ")[0])
        if not (verb and verb.asks):
            await interaction.response.defer()
        asking = self.errands.start(self._ask(interaction, command, {}))
        if not interaction.response.is_done():
            await asyncio.wait([asking], timeout=_FORM_SECONDS)
            if asking.done() and (reply := asking.result()) and reply.form:
                await interaction.response.send_modal(render.modal(reply.form))
                return
            await interaction.response.defer()
        await self._answer(interaction, await asking)

    async def _ask(
        self, interaction: discord.Interaction, command: str, answers: Mapping[str, str]
    ) -> Reply | None:
        async def on_wait(text: str) -> None:
            await self._tell(interaction, say(text, tone=Tone.WORKING))

        request = Request(
            actor=await self._directory.actor(interaction.user),
            origin=_origin(interaction.channel),
            command=command,
            answers=answers,
            clicked=interaction.type is InteractionType.component,
            key=f"discord:{interaction.id}",
            on_wait=on_wait,
        )
        return await dispatch(self.ctx, request)

    async def _answer(self, interaction: discord.Interaction, reply: Reply | None) -> None:
        on_card = interaction.message is not None and not interaction.message.flags.ephemeral
        if reply is None or (reply.announced and on_card and interaction.guild_id):
            return
        late = reply.form and say("That took too long to open a form. Click again.")
        await self._tell(interaction, late or reply.brief or reply.message)

    async def _tell(self, interaction: discord.Interaction, message: Message) -> None:
        """Privately: by the interaction while its token lasts, and by direct message after that."""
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
        text, aside = mentioned or (message.content, False)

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

        origin = _origin(message.channel)
        actor = await self._directory.actor(message.author)
        request = Request(
            actor, origin, text, key=f"discord:{message.id}", on_wait=on_wait, aside=aside
        )
        reply = await dispatch(self.ctx, request)
        if reply is None or (reply.announced and origin.thread):
            return
        if reply.refusal is None or message.guild is None:
            await answer(reply.brief or reply.message)
        # Only an interaction can be answered privately in place.
        elif not message.author.bot and not await self._direct(message.author, reply.message):
            await answer(say("I can't message you directly. Use ", code("/driftgate"), " instead."))
