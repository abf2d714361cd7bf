"""The Web API client. Its session also carries uploads, response URLs and the socket."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from urllib.request import getproxies, proxy_bypass

import aiohttp
from slack_sdk.web.async_client import AsyncWebClient
from yarl import URL

from driftgate_core.errors import ChatUnavailable

CALL_SECONDS = 15
SDK_LOG = logging.getLogger("slack")


async def _use_proxy(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """Choose each request's proxy.

    The SDK's own choice ignores NO_PROXY, and aiohttp's ignores HTTPS_PROXY for a socket.
    """
    scheme, proxy = "https" if request.is_ssl() else "http", None
    address = getproxies().get(scheme, "").strip()
    if address and not proxy_bypass(f"{request.url.host}:{request.url.port}"):
        try:
            proxy = URL(address if "://" in address else f"http://{address}")
        except ValueError:
            proxy = URL()
        if not proxy.host or proxy.scheme not in ("http", "https"):
            advice = "must be an address such as http://proxy.example.com:3128."
            raise ChatUnavailable(f"Slack can't be reached: {scheme.upper()}_PROXY {advice}")
    request.update_proxy(proxy, None, None)
    return await send(request)


@asynccontextmanager
async def open_client(bot_token: str, api_url: str) -> AsyncIterator[AsyncWebClient]:
    timeout = aiohttp.ClientTimeout(total=CALL_SECONDS)
    async with aiohttp.ClientSession(timeout=timeout, middlewares=[_use_proxy]) as session:
        # The SDK's own retry of a dropped connection could post a message twice.
        client = AsyncWebClient(
            bot_token, api_url, CALL_SECONDS, session=session, retry_handlers=[], logger=SDK_LOG
        )
        client.proxy = None
        yield client


def session_of(client: AsyncWebClient) -> aiohttp.ClientSession:
    assert client.session is not None
    return client.session
