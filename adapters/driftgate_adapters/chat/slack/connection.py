"""Assembles the Slack adapter, and keeps it connected."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial

from aiohttp import web
from slack_bolt.adapter.aiohttp import to_aiohttp_response, to_bolt_request
from slack_bolt.async_app import AsyncApp
from slack_bolt.authorization import AuthorizeResult
from slack_sdk.signature import SignatureVerifier
from slack_sdk.web.async_client import AsyncWebClient

from driftgate_adapters.background import restart_on_failure
from driftgate_adapters.chat.platform import Alone, PendingRequests, taking_commands
from driftgate_adapters.chat.slack.chat import SlackChat
from driftgate_adapters.chat.slack.checkup import checkup
from driftgate_adapters.chat.slack.client import SDK_LOG, open_client
from driftgate_adapters.chat.slack.directory import Directory
from driftgate_adapters.chat.slack.listener import Listener
from driftgate_adapters.chat.slack.socket_mode import SocketMode
from driftgate_adapters.checkup import Check
from driftgate_core.model.estate import Estate
from driftgate_core.ports.commands import Commands


@dataclass(frozen=True, repr=False)
class SlackAccess:
    api_url: str
    bot_token: str
    app_token: str | None = None
    signing_secret: str | None = None
    ping: float = 5


class Slack:
    def __init__(self, client: AsyncWebClient, access: SlackAccess, estate: Estate) -> None:
        self._client, self._access = client, access
        self._directory = Directory(client, estate)
        self.listener: Listener | None = None
        self.routes = {"/slack/events": self._events}
        self.chat = SlackChat(client, self._directory)
        self.pending = PendingRequests()
        self._socket: SocketMode | None = None
        self._app: AsyncApp | None = None
        self._verifier: SignatureVerifier | None = None

    def use(self, estate: Estate) -> None:
        self._directory.estate = estate

    @asynccontextmanager
    async def listening(self, commands: Commands, alone: Alone) -> AsyncIterator[None]:
        """Take requests over a socket where there is an app token, and over HTTP given a secret.

        Slack gives each request to one of an app's sockets, so every replica may have one.
        """

        async def authorize(team_id: str | None) -> AuthorizeResult:
            # Bolt's default calls Slack before it acknowledges, and fails if Slack is slow.
            return AuthorizeResult(
                enterprise_id=None, team_id=team_id, bot_token=self._client.token
            )

        self.listener = Listener(self._client, self.chat, self._directory, self.pending, commands)
        self._app = AsyncApp(
            name="driftgate",
            logger=SDK_LOG,
            client=self._client,
            authorize=authorize,
            # Or Bolt would acknowledge an event before its listener has stored it.
            process_before_response=True,
            # `_events` checks the signature itself, before a stranger's body is parsed.
            request_verification_enabled=False,
            ignoring_self_events_enabled=False,
        )
        self.listener.attach(self._app)
        secret, app_token = self._access.signing_secret, self._access.app_token
        self._verifier = SignatureVerifier(secret) if secret else None
        async with AsyncExitStack() as stack:
            intake = taking_commands("slack", self.listener.intake, self.pending)
            await stack.enter_async_context(intake)
            if app_token:
                dispatch = partial(self.listener.from_socket, self._app)
                self._socket = SocketMode(
                    self._client, app_token, dispatch, self.pending, self._access.ping
                )
                await stack.enter_async_context(
                    restart_on_failure("the connection to Slack", self._socket.run)
                )
            try:
                yield
            finally:
                self._verifier = None

    async def ready(self) -> bool:
        if self._socket and not self._socket.connected:
            return False
        return await self._directory.token_works()

    def checkup(self) -> AsyncIterator[Check]:
        return checkup(self._client, self._access.app_token, self._directory.estate)

    async def _events(self, request: web.Request) -> web.Response:
        if self._app is None or self._verifier is None:
            raise web.HTTPNotFound
        try:
            signed = self._verifier.is_valid_request(await request.read(), dict(request.headers))
        except (ValueError, TypeError):
            signed = False
        if not signed:
            raise web.HTTPUnauthorized
        try:
            parsed = await to_bolt_request(request)
        except ValueError:
            raise web.HTTPBadRequest from None
        return await to_aiohttp_response(await self._app.async_dispatch(parsed))


@asynccontextmanager
async def open_slack(access: SlackAccess, estate: Estate) -> AsyncIterator[Slack]:
    async with open_client(access.bot_token, access.api_url) as client:
        yield Slack(client, access, estate)
