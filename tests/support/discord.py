"""A Discord server in simcord, with the real discord.py client and our adapter joined to it."""

import re
from contextlib import asynccontextmanager
from dataclasses import replace
from secrets import token_hex

import discord
import simcord

from driftgate_adapters.chat.discord import manifest
from driftgate_adapters.chat.discord.connection import Discord
from driftgate_core.commands.chat_service import ChatService
from driftgate_core.messages.outgoing import Delivery
from tests.support.discord_rules import enforced
from tests.support.world import fake_estate


def text_of(message):
    """What a reader sees: the content and embeds, with Markdown's escapes and stars undone."""
    parts = [message.content]
    for embed in message.embeds:
        parts += [embed.title, embed.description, embed.footer.text]
    visible = re.sub("[\u200b-\u200d\u2060]{20}", "", "\n".join(filter(None, parts)))
    pieces = re.split(r"(```.*?```|`` .*? ``|`[^`]*`)", visible, flags=re.S)
    pieces[1::2] = [it.strip("`").replace("\u200b", "") for it in pieces[1::2]]
    pieces[::2] = [re.sub(r"\\(.)|\*\*", r"\1", it) for it in pieces[::2]]
    return "".join(pieces)


def slash_paths(commands):
    """Each verb, and what is typed after the slash to reach it."""
    paths = {}
    for command in commands:
        for option in command["options"]:
            path = f"{command['name']} {option['name']}"
            if option["type"] == manifest.GROUP:
                paths |= {it["name"]: f"{path} {it['name']}" for it in option["options"]}
            else:
                paths[option["name"]] = path
    return paths


def labels(message):
    return [button.label for row in message.components for button in row.children]


class Server:
    def __init__(self, env, rules):
        self.rules = rules
        self.env, self.guild = env, env.create_guild()
        self.prod = self.guild.create_text_channel("prod")
        self.other = self.guild.create_text_channel("other")
        self.sre = self.guild.create_role("sre")
        for name in ("ana", "bob", "cy", "dee", "eve"):
            roles = [self.sre] if name == "dee" else []
            setattr(self, name, self.guild.add_member(env.create_user(name), roles=roles))
        self.channel = f"discord:{self.prod.id}"

    def estate(self, also=(), **options):
        text = fake_estate(channels=[self.channel, *also], **options)
        for name in ("ana", "bob"):
            account = f'discord = "{getattr(self, name).id}"'
            text = text.replace(f'cli = "{name}"', f'cli = "{name}"\n{account}')
        return text.replace('"cli:cy"', f'"cli:cy", "discord:{self.cy.id}", "{self.role}"')

    @property
    def role(self):
        return f"discord-role:{self.sre.id}"

    async def start(self, world):
        """Start the bot, or start it again with nothing remembered."""
        self.platform = Discord("token", world.ctx.estate)
        await self.env.restart_bot(self.platform.client)
        world.ctx = replace(world.ctx, chats={**world.ctx.chats, "discord": self.platform.chat})
        self.platform.attach(ChatService(world.ctx))
        await self.platform.register_commands()

    def delivery(self, message, **fields):
        """The message as the outbox would hand it to the adapter, for #prod."""
        unset = dict.fromkeys(("key", "card_of", "thread", "posted", "in_doubt_since"))
        first = {"id": 1, "revision": 1, "broadcast": False, "since": self.env.now()}
        return Delivery(
            channel=self.channel, message=message, nonce=token_hex(12), **unset | first | fields
        )

    async def deny(self, *permissions):
        """Take these permissions from the bot in #prod, and give back any others."""
        me = self.guild.me
        channel = me.guild.get_channel(self.prod.id)
        denied = discord.PermissionOverwrite(**dict.fromkeys(permissions, False))
        await channel.set_permissions(me, overwrite=denied)

    def top(self):
        public = self.prod.history(viewer=self.eve)
        return [it for it in public if it.author.bot and it.embeds and not it.flags.ephemeral]

    def card(self, number=1):
        titled = (it for it in self.top() if re.match(rf"\W*#{number} ", it.embeds[0].title or ""))
        (card,) = titled
        return card

    def thread(self, number=1):
        (thread,) = (it for it in self.prod.threads if it.id == self.card(number).id)
        return thread

    def thread_text(self, number=1):
        return "\n".join(map(text_of, self.thread(number).history(viewer=self.eve)))

    def sent(self):
        """The body of every message that the bot has sent to a channel, or edited there."""
        return [
            it.json
            for it in self.env.http_requests
            if it.method in ("POST", "PATCH")
            and re.fullmatch(r"/channels/\d+/messages/?\d*", it.path)
        ]


def answer(result):
    """What an interaction was answered with, all of which must be private."""
    own = result.response if result.ephemeral else None
    assert all(each.ephemeral for each in result.followups)
    return "\n".join(text_of(it) for it in filter(None, [own, *result.followups]))


@asynccontextmanager
async def open_server():
    # Under load, the store's threads can take longer than simcord's usual five seconds.
    unprivileged = discord.Intents.default()
    placeholder = discord.Client(intents=unprivileged)
    env = simcord.Env(placeholder, approved_intents=unprivileged, settle_timeout=60)
    await env.start()
    try:
        with enforced() as rules:
            yield Server(env, rules)
    finally:
        await env.shutdown()
    env.raise_errors()
