"""Assembles the Discord adapter, and keeps it connected."""

import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import discord
import tenacity
import yarl
from discord.gateway import DiscordWebSocket

from driftgate_adapters.background import restart_on_failure
from driftgate_adapters.chat.discord import manifest, render
from driftgate_adapters.chat.discord.api import Api
from driftgate_adapters.chat.discord.chat import DiscordChat
from driftgate_adapters.chat.discord.checkup import checkup
from driftgate_adapters.chat.discord.directory import Directory
from driftgate_adapters.chat.discord.listener import Listener
from driftgate_adapters.chat.discord.proxy import ProxyConnector
from driftgate_adapters.chat.platform import Alone, taking_commands
from driftgate_adapters.checkup import Check
from driftgate_core.errors import ChatUnavailable, MessageRejected
from driftgate_core.model.estate import Estate
from driftgate_core.ports.commands import Commands

if TYPE_CHECKING:
    from aiohttp.typedefs import Handler

log = logging.getLogger(__name__)
# Discord resets a token that starts more than 1,000 sessions in a day.
_LONGEST_PAUSE = 120
_CHECK_TOKEN = "Check DISCORD_TOKEN with “driftgate doctor”."
discord.VoiceClient.warn_nacl = discord.VoiceClient.warn_dave = False


class _Client(discord.Client):
    def __init__(self, owner: "Discord") -> None:
        # Discord sends the text of direct messages and mentions without the content intent.
        intents = discord.Intents(guilds=True, guild_messages=True, dm_messages=True)
        super().__init__(
            intents=intents,
            allowed_mentions=render.NO_MENTIONS,
            connector=ProxyConnector(limit=0),
            max_messages=None,
            max_ratelimit_timeout=30,
        )
        self._owner = owner

    async def on_interaction(self, interaction: discord.Interaction) -> None:
        if listener := self._owner.listener:
            listener.pending.start(listener.interaction(interaction))

    async def on_message(self, message: discord.Message) -> None:
        if listener := self._owner.listener:
            listener.pending.start(listener.message(message))

    async def on_connect(self) -> None:
        self._owner.connected = True

    async def on_resumed(self) -> None:
        self._owner.connected = True

    async def on_disconnect(self) -> None:
        self._owner.connected = False


class Discord:
    def __init__(self, token: str, estate: Estate) -> None:
        self._api = Api(lambda: _Client(self), token)
        self.listener: Listener | None = None
        self.connected = self._has_gateway = False
        self._directory = Directory(self._api, estate)
        self.chat = DiscordChat(self._api, self._directory)
        self.routes: Mapping[str, Handler] = {}

    @property
    def client(self) -> discord.Client:
        return self._api.client

    def attach(self, commands: Commands) -> Listener:
        self.listener = Listener(self._api, self._directory, commands)
        return self.listener

    def use(self, estate: Estate) -> None:
        self._directory.estate = estate

    async def register_commands(self) -> None:
        async with self._api.calling() as client:
            commands = cast("Any", manifest.commands())
            await client.http.bulk_upsert_global_commands(client.application_id or 0, commands)

    async def _connect(self) -> None:
        try:
            await self.register_commands()
        except MessageRejected as error:
            log.error("Discord refused the slash commands, so only buttons work: %s", error)
        async with self._api.calling() as client:
            _, address, _ = await client.http.get_bot_gateway()
        DiscordWebSocket.DEFAULT_GATEWAY = yarl.URL(address)
        # This reconnects by itself, and ends only when Discord rejects the bot.
        await client.connect()

    async def _before_reconnecting(self, state: tenacity.RetryCallState) -> None:
        error, pause = state.outcome and state.outcome.exception(), state.upcoming_sleep
        if isinstance(error, ChatUnavailable | MessageRejected):
            log.warning("can't connect to Discord: %s Trying again in %gs.", error, pause)
        elif isinstance(error, discord.ConnectionClosed):
            log.error("Discord closed the connection with code %s. %s", error.code, _CHECK_TOKEN)
        elif error:
            log.error("the connection to Discord ended; trying again in %gs", pause, exc_info=error)
        if self.client.is_closed():
            await self._api.replace_client()

    async def _stay_connected(self) -> None:
        """Connect again however the connection ends, until this is cancelled."""
        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type() | tenacity.retry_if_result(lambda _: True),
            wait=tenacity.wait_exponential(max=_LONGEST_PAUSE),
            before_sleep=self._before_reconnecting,
        )
        await retrying(self._connect)

    async def _run_gateway(self) -> None:
        log.info("this server holds Discord's gateway")
        self._has_gateway = True
        try:
            await self._stay_connected()
        finally:
            self.connected = self._has_gateway = False
            # When the server is stopping, its last messages still need the client.
            if self.listener:
                await self._api.replace_client()

    @asynccontextmanager
    async def listening(self, commands: Commands, alone: Alone) -> AsyncIterator[None]:
        """Take commands. Discord sends each event to every connection, so one replica connects."""
        listener, run_gateway = self.attach(commands), partial(alone, "discord", self._run_gateway)
        async with (
            taking_commands("discord", listener.intake, listener.pending),
            restart_on_failure("the connection to Discord", run_gateway),
        ):
            try:
                yield
            finally:
                self.listener = None

    async def ready(self) -> bool:
        """Whether Discord is usable. A replica without the gateway is ready if it can log in."""
        if self._has_gateway:
            return self.connected
        try:
            async with self._api.calling():
                return True
        except (ChatUnavailable, MessageRejected):
            return False

    def checkup(self) -> AsyncIterator[Check]:
        return checkup(self._api, self._directory.estate)


@asynccontextmanager
async def open_discord(token: str, api_url: str, estate: Estate) -> AsyncIterator[Discord]:
    discord.http.Route.BASE = api_url.rstrip("/")
    platform = Discord(token, estate)
    try:
        yield platform
    finally:
        await platform.client.close()
