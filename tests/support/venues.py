"""Each platform behind the same few words, so that a conversation is written once.

`type` and `press` return what only that person was told. `shown` is what everyone can read.
"""

import io
import re
from dataclasses import replace

from rich.console import Console

from driftgate_adapters.chat.discord import manifest
from driftgate_adapters.chat.slack.connection import SlackAccess, open_slack
from driftgate_bot.chat import Conversation
from driftgate_core.commands.chat_service import ChatService
from driftgate_core.commands.dispatch import parse
from driftgate_core.messages import card
from driftgate_core.model.actor import Actor
from tests.support import discord
from tests.support.slack import APP_TOKEN, BOT_TOKEN


async def join_slack(world, slack, stack):
    access = SlackAccess(f"{slack.url}/api/", BOT_TOKEN, APP_TOKEN)
    adapter = await stack.enter_async_context(open_slack(access, world.ctx.estate))
    world.ctx = replace(world.ctx, chats={**world.ctx.chats, "slack": adapter.chat})
    await stack.enter_async_context(
        adapter.listening(ChatService(world.ctx), world.app.store.alone)
    )
    return adapter


class OnSlack:
    def __init__(self, world, slack, adapter):
        self.world, self.slack, self.pending = world, slack, adapter.pending

    async def _told(self):
        await self.pending.finished()
        await self.world.work()
        private, self.slack.private = self.slack.private, []
        return "\n".join(it.text for it in private)

    async def type(self, who, words):
        await self.slack.slash(f"U{who.upper()}", words)
        return await self._told()

    async def press(self, who, number, label, **answers):
        (post,) = (
            it for it in self.slack.top() if re.match(rf"\W*#{number} ", it.text) and it.buttons
        )
        return await self.press_on(who, post, label, **answers)

    async def press_on(self, who, post, label, **answers):
        await self.slack.click(f"U{who.upper()}", post, label)
        await self.pending.finished()
        wrong = {}
        if self.slack.views:
            wrong = (await self.slack.submit(self.slack.views.pop(), **answers)).get("errors", {})
        return "\n".join([*wrong.values(), await self._told()])

    async def shown(self):
        return "\n".join(it.text for it in self.slack.posts)


class OnDiscord:
    def __init__(self, world, server):
        self.world, self.server = world, server

    async def type(self, who, words):
        verb, args = parse(words)
        options = {name: " ".join(values) or True for name, values in args.items()}
        member = getattr(self.server, who)
        path = discord.slash_paths(manifest.commands())[verb.name]
        result = await member.slash(self.server.prod, path, **options)
        await self.world.work()
        return discord.answer(result)

    async def press(self, who, number, label, **answers):
        return await self.press_on(who, self.server.card(number), label, **answers)

    async def press_on(self, who, message, label, **answers):
        member = getattr(self.server, who)
        result = await member.click(message, label=label)
        if result.modal:
            result = await member.submit_modal(result, answers)
        await self.world.work()
        return discord.answer(result)

    async def shown(self):
        places = [self.server.prod, *self.server.prod.threads]
        messages = [it for place in places for it in place.history(viewer=self.server.eve)]
        files = [(await file.read()).decode() for it in messages for file in it.attachments]
        return "\n".join([*map(discord.text_of, messages), *files])


class OnTerminal:
    """A card names a command for each button. One more terminal stays open, and only watches."""

    def __init__(self, world):
        self.world = world
        self._screen, self._watcher = self._open("bob")

    def _open(self, who):
        screen = io.StringIO()
        console = Console(file=screen, width=100_000)
        return screen, Conversation(self.world.ctx, Actor(f"cli:{who}"), console)

    async def type(self, who, words):
        await self._watcher.refresh()
        screen, talk = self._open(who)
        await talk.refresh()
        before = screen.tell()
        await talk.say(words)
        await talk.close()
        return screen.getvalue()[before:]

    async def press(self, who, number, label, **answers):
        buttons = card.card(await self.world.proposal(number), self.world.ctx.estate).buttons
        (command,) = (it.command.partition(" --plan")[0] for it in buttons if it.label == label)
        assert f"{label.rstrip('…')}: {command}" in await self.shown()
        option = command.startswith("break-glass")
        given = (f'--{name} "{value}"' if option else value for name, value in answers.items())
        return await self.type(who, " ".join([command, *given]))

    async def shown(self):
        await self._watcher.refresh()
        return self._screen.getvalue()
