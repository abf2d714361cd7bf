"""The one client for outbound requests: http(s) only, with a timeout, a limit and no redirects."""

import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import aiohttp
import yarl

from driftgate_adapters.process import LARGEST_OUTPUT
from driftgate_core.errors import BackendError

_CALL_SECONDS = 120


class Client:
    def __init__(self, http: aiohttp.ClientSession) -> None:
        self._http = http

    async def request(
        self, method: str, url: yarl.URL, headers: Mapping[str, str], body: Any = None
    ) -> tuple[int, bytes]:
        """A redirect is an answer like any other, so a token never follows one."""
        if url.scheme not in ("http", "https"):
            raise BackendError("Only http and https addresses can be used.")
        data = bytearray()
        try:
            async with self._http.request(
                method, url, headers=headers, json=body, allow_redirects=False
            ) as response:
                async for chunk in response.content.iter_any():
                    data += chunk
                    if len(data) > LARGEST_OUTPUT:
                        raise BackendError(f"{url.host} sent more than {LARGEST_OUTPUT >> 20} MB.")
                return response.status, bytes(data)
        except aiohttp.ClientConnectorCertificateError:
            raise BackendError(f"{url.host}'s certificate isn't trusted. Set ca_file.") from None
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            raise BackendError(f"{url.host} didn't answer ({type(error).__name__}).") from None


@asynccontextmanager
async def open_client(ca_file: Path | None = None) -> AsyncIterator[Client]:
    try:
        trust = ssl.create_default_context(cafile=ca_file) if ca_file else True
    except OSError as error:
        raise BackendError(f"Can't use {ca_file} as certificates: {error.strerror}.") from None
    timeout = aiohttp.ClientTimeout(total=_CALL_SECONDS)
    connector = aiohttp.TCPConnector(ssl=trust, limit=8)
    async with aiohttp.ClientSession(connector=connector, timeout=timeout, trust_env=True) as http:
        yield Client(http)
