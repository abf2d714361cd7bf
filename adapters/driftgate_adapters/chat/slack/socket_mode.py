"""Socket Mode: keeps a socket to Slack open, and acknowledges what arrives on it.

The SDK's client isn't used, because it retries one address for ever, and an address soon expires.
"""

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable
from typing import Any

import aiohttp
from slack_bolt import BoltResponse
from slack_sdk.web.async_client import AsyncWebClient

from driftgate_adapters.chat.platform import PendingRequests
from driftgate_adapters.chat.slack.api import about_app_token, translate_errors
from driftgate_adapters.chat.slack.client import CALL_SECONDS, session_of
from driftgate_core.errors import ChatUnavailable, MessageRejected

log = logging.getLogger(__name__)
Json = dict[str, Any]
Socket = aiohttp.ClientWebSocketResponse
# Slack announces the end of a socket this long before it closes it.
_NOTICE_SECONDS = 10
_CLOSING = aiohttp.ClientWSTimeout(ws_close=1)


async def _receive(socket: Socket) -> Json | None:
    """Return the next envelope, or None once the socket has closed or stopped answering pings."""
    async for frame in socket:
        if frame.type is aiohttp.WSMsgType.TEXT and frame.data.startswith("{"):
            return dict(frame.json())
    return None


class SocketMode:
    def __init__(
        self,
        client: AsyncWebClient,
        app_token: str,
        dispatch: Callable[[Json], Awaitable[BoltResponse]],
        pending: PendingRequests,
        ping: float,
    ) -> None:
        self._client, self._app_token, self._dispatch = client, app_token, dispatch
        self._pending, self._ping = pending, ping
        self._sockets: set[Socket] = set()

    @property
    def connected(self) -> bool:
        return any(not socket.closed for socket in self._sockets)

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        async with asyncio.TaskGroup() as readers:
            while True:
                try:
                    socket = await self._open()
                except (ChatUnavailable, MessageRejected) as error:
                    log.error("can't open Slack's socket: %s", about_app_token(error))
                    asked = error.retry_after if isinstance(error, ChatUnavailable) else None
                    await asyncio.sleep(asked or 2 * self._ping)
                    continue
                opened, ending = loop.time(), asyncio.Event()
                readers.create_task(self._read(socket, ending))
                await ending.wait()
                # A socket that closes at once mustn't use up the rate limit.
                await asyncio.sleep(opened + self._ping - loop.time())

    async def _open(self) -> Socket:
        """Get a new address, connect to it, and wait for Slack's greeting."""
        with translate_errors():
            answer = await self._client.apps_connections_open(app_token=self._app_token)
            socket = await session_of(self._client).ws_connect(
                answer["url"], heartbeat=self._ping, timeout=_CLOSING
            )
            try:
                async with asyncio.timeout(CALL_SECONDS):
                    greeting = await _receive(socket) or {}
                if greeting.get("type") != "hello":
                    reason = greeting.get("reason") or "it gave no reason"
                    raise ChatUnavailable(f"Slack closed the new socket ({reason}).")
            except BaseException:
                await socket.close()
                raise
        return socket

    async def _read(self, socket: Socket, ending: asyncio.Event) -> None:
        """Take requests until the socket closes, which may be after its replacement has opened."""
        self._sockets.add(socket)
        try:
            async with asyncio.timeout(None) as notice:
                while (envelope := await _receive(socket)) is not None:
                    if "envelope_id" in envelope:
                        self._pending.start(self._acknowledge(socket, envelope))
                    elif envelope.get("type") == "disconnect" and not ending.is_set():
                        log.info("Slack is closing its socket (%s)", envelope.get("reason"))
                        notice.reschedule(asyncio.get_running_loop().time() + _NOTICE_SECONDS)
                        ending.set()
            if not ending.is_set():
                log.warning("the socket to Slack was lost, so a new one is opened")
        except TimeoutError:
            log.info("Slack left its old socket open, so it is closed here")
        finally:
            self._sockets.remove(socket)
            ending.set()
            await socket.close()

    async def _acknowledge(self, socket: Socket, envelope: Json) -> None:
        response = await self._dispatch(envelope["payload"])
        if response.status != 200:
            return
        payload = {"payload": json.loads(response.body)} if response.body else {}
        try:
            await socket.send_json({"envelope_id": envelope["envelope_id"], **payload})
        except ConnectionError:
            log.warning("the socket to Slack closed before a request could be acknowledged")
