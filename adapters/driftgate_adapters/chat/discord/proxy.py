"""Sends discord.py's connections through the environment's proxy, which it ignores by itself."""

from urllib.request import getproxies, proxy_bypass

import aiohttp
from aiohttp.connector import Connection
from aiohttp.tracing import Trace
from yarl import URL


class ProxyConnector(aiohttp.TCPConnector):
    """Chooses for each request, as NO_PROXY may name the API's host and not the gateway's."""

    async def connect(
        self, req: aiohttp.ClientRequest, traces: list[Trace], timeout: aiohttp.ClientTimeout
    ) -> Connection:
        address = getproxies().get("https" if req.is_ssl() else "http")
        if address and not proxy_bypass(f"{req.url.host}:{req.url.port}"):
            proxy = URL(address if "://" in address else f"http://{address}")
            # Errors print the proxy's URL, so the password is kept out of it.
            req.update_proxy(proxy.with_user(None), aiohttp.BasicAuth.from_url(proxy), None)
        return await super().connect(req, traces, timeout)
