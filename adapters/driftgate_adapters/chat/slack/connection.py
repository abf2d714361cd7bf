"""Putting the Slack adapter together, and keeping it connected."""

import asyncio
import logging
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager

import aiohttp
from aiohttp import web
from slack_bolt.adapter.aiohttp import to_aiohttp_response, to_bolt_request
from slack_bolt.adapter.socket_mode.aiohttp import AsyncSocketModeHandler
from slack_bolt.async_app import AsyncApp
from slack_bolt.authorization import AuthorizeResult
from slack_sdk.signature import SignatureVerifier
from slack_sdk.web.async_client import AsyncWebClient

from driftgate_adapters.chat.slack.chat import SlackChat
from driftgate_adapters.chat.slack.directory import Directory
from driftgate_adapters.chat.slack.listener import Dispatch, Listener

log = logging.getLogger(__name__)
_CALL_SECONDS = 15
_SDK_LOG = logging.getLogger("slack")


class Slack:
    def __init__(self, client: AsyncWebClient, groups: Collection[str]) -> None:
        self._client = client
        self._directory = Directory(client, groups)
        self.chat = SlackChat(client, self._directory)
        self._socket: AsyncSocketModeHandler | None = None
        self._app: AsyncApp | None = None
        self._verifier: SignatureVerifier | None = None

    @asynccontextmanager
    async def listening(
        self, dispatch: Dispatch, app_token: str | None, signing_secret: str | None, ping: float
    ) -> AsyncIterator[None]:
        """Take requests over a socket where there is an app token, and over HTTP given a secret."""

        async def authorize(team_id: str | None) -> AuthorizeResult:
            # Bolt's default calls Slack before it acknowledges, and fails if Slack is slow.
            return AuthorizeResult(
                enterprise_id=None, team_id=team_id, bot_token=self._client.token
            )

        listener = Listener(self._client, self.chat, self._directory, dispatch)
        self._app = AsyncApp(
            name="driftgate",
            logger=_SDK_LOG,
            client=self._client,
            authorize=authorize,
            # `events` checks the signature itself, before a stranger's body is parsed.
            request_verification_enabled=False,
            ignoring_self_events_enabled=False,
        )
        listener.attach(self._app)
        self._verifier = SignatureVerifier(signing_secret) if signing_secret else None
        connecting = None
        if app_token:
            self._socket = AsyncSocketModeHandler(self._app, app_token, ping_interval=ping)
            # The SDK tries until it gets through. The rest of the server needn't wait for that.
            connecting = asyncio.create_task(self._socket.client.connect())  # type: ignore[no-untyped-call]
        try:
            yield
        finally:
            self._verifier = None
            if connecting and self._socket:
                connecting.cancel()
                await self._socket.client.close()  # type: ignore[no-untyped-call]
            while listener.working:
                await asyncio.wait(listener.working)

    async def ready(self) -> bool:
        if self._socket and not await self._socket.client.is_connected():
            return False
        return await self._directory.home() is not None

    async def events(self, request: web.Request) -> web.Response:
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
async def open_slack(token: str, api_url: str, groups: Collection[str]) -> AsyncIterator[Slack]:
    timeout = aiohttp.ClientTimeout(total=_CALL_SECONDS)
    async with aiohttp.ClientSession(timeout=timeout, trust_env=True) as session:
        # The SDK's own retry of a dropped connection could post a message twice.
        client = AsyncWebClient(
            token, api_url, _CALL_SECONDS, session=session, retry_handlers=[], logger=_SDK_LOG
        )
        yield Slack(client, groups)
