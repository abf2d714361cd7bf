"""The one client for outbound requests: http(s) only, with a timeout and a limit on size."""

import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import aiohttp
import yarl

from driftgate_adapters.process.runner import LARGEST_OUTPUT
from driftgate_adapters.settings import Connection
from driftgate_core.errors import BackendError, Unset

_CALL_SECONDS = 120
_MOST_REDIRECTS = 5


class Unreachable(BackendError):
    """The remote server, or the network to it, has failed."""


async def read_body(
    response: aiohttp.ClientResponse, sender: str, largest: int = LARGEST_OUTPUT
) -> bytes:
    data = bytearray()
    async for chunk in response.content.iter_any():
        data += chunk
        if len(data) > largest:
            raise BackendError(f"{sender} sent more than {largest >> 20} MB.")
    return bytes(data)


class Client:
    def __init__(
        self, http: aiohttp.ClientSession, headers: Mapping[str, str], proxy: yarl.URL | None = None
    ) -> None:
        self._http, self._headers, self._proxy = http, headers, proxy

    async def request(
        self,
        method: str,
        address: str,
        *,
        headers: Mapping[str, str] | None = None,
        body: Any = None,
        follow: bool = False,
        largest: int = LARGEST_OUTPUT,
        seconds: float = _CALL_SECONDS,
    ) -> tuple[int, bytes]:
        """Return a request's status and body. Headers are secret, so no other origin gets them."""
        url, sent = yarl.URL(address), {**self._headers, **(headers or {})}
        host = url.host
        try:
            for _ in range(_MOST_REDIRECTS + 1):
                if url.scheme not in ("http", "https"):
                    raise Unreachable(f"{host} points to an address that isn't http or https.")
                async with self._http.request(
                    method,
                    url,
                    headers=sent,
                    json=body,
                    proxy=self._proxy,
                    allow_redirects=False,
                    timeout=aiohttp.ClientTimeout(total=seconds),
                ) as response:
                    if not (
                        follow and response.status // 100 == 3 and "Location" in response.headers
                    ):
                        return response.status, await read_body(response, str(host), largest)
                was, url = url, url.join(yarl.URL(response.headers["Location"]))
                sent = (
                    sent
                    if (was.scheme, was.host, was.port) == (url.scheme, url.host, url.port)
                    else {}
                )
        except aiohttp.ClientConnectorCertificateError as error:
            why = getattr(error.certificate_error, "verify_message", "")
            raise Unreachable(f"{host}'s certificate is refused: {why}. Is ca_file set?") from None
        except aiohttp.ClientProxyConnectionError:
            raise Unreachable(f"The proxy for {host} can't be reached.") from None
        except aiohttp.ClientHttpProxyError as error:
            raise Unreachable(f"The proxy answered {error.status} for {host}.") from None
        except aiohttp.ClientConnectorError:
            raise Unreachable(f"{host} can't be reached.") from None
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            raise Unreachable(f"{host} didn't answer ({type(error).__name__}).") from None
        raise Unreachable(f"{host} redirects more than {_MOST_REDIRECTS} times.")


def trust(connection: Connection) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=connection.ca_file)
        if connection.cert_file:
            # Given no password, OpenSSL would ask for one at the terminal.
            context.load_cert_chain(connection.cert_file, connection.key_file, password="")
    except OSError as error:
        raise BackendError(f"Can't use ca_file, cert_file or key_file: {error.strerror}.") from None
    return context


@asynccontextmanager
async def open_client(
    connection: Connection, variables: Mapping[str, str]
) -> AsyncIterator[Client]:
    for source in connection.headers_from.values():
        if not variables.get(source):
            raise Unset("headers_from", source)
    headers = {
        name: variables[variable].strip() for name, variable in connection.headers_from.items()
    }
    secure = trust(connection) if connection.ca_file or connection.cert_file else True
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(ssl=secure, limit=8),
        trust_env=True,
    ) as http:
        yield Client(http, headers)


@asynccontextmanager
async def open_client_via(address: str, ca_file: Path | None) -> AsyncIterator[Client]:
    """Open a client that uses this proxy, or none, whatever this process's environment says.

    It trusts `ca_file` besides the system's authorities.
    """
    context = ssl.create_default_context()
    try:
        if ca_file:
            context.load_verify_locations(ca_file)
    except OSError as error:
        raise BackendError(
            f"Can't read certificates from {ca_file}: {error.strerror}. Give a PEM file."
        ) from None
    try:
        proxy = yarl.URL(address if "://" in address else f"http://{address}") if address else None
    except ValueError:
        raise BackendError("The proxy's address isn't a URL. Write http://HOST:PORT.") from None
    if proxy and proxy.scheme not in ("http", "https"):
        raise BackendError(f"A {proxy.scheme} proxy can't be used here. Set an HTTP one.")
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=context)) as http:
        yield Client(http, {}, proxy)
