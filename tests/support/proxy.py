"""An HTTP proxy on loopback, for networks where nothing else gets out.

It connects only to loopback. A name such as `chat.test` resolves nowhere else, so a client that
reaches a stand-in by that name has gone through the proxy.
"""

import asyncio
from base64 import b64encode
from contextlib import asynccontextmanager, suppress
from urllib.parse import urlsplit


class Proxy:
    def __init__(self, login):
        self._login, self.url, self.tasks = login, "", set()
        # The first request of each connection, as ("CONNECT", "chat.test:8443") or ("GET", URL).
        self.requests = []
        # The ports that it has connected from, by which a stand-in can tell who came through it.
        self.ports = set()

    def _admits(self, headers):
        if not self._login:
            return True
        return f"Proxy-Authorization: Basic {b64encode(self._login.encode()).decode()}" in headers

    async def connected(self, reader, writer):
        self.tasks.add(asyncio.current_task())
        try:
            with suppress(OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
                await self._serve(reader, writer)
        finally:
            writer.close()

    async def _serve(self, reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        first, *headers = head.decode().split("\r\n")
        method, address, _ = first.split()
        if not self._admits(headers):
            writer.write(
                b"HTTP/1.1 407 Proxy Authentication Required\r\nContent-Length: 0\r\n"
                b'Proxy-Authenticate: Basic realm="proxy"\r\nConnection: close\r\n\r\n'
            )
            return
        self.requests.append((method, address))
        port = urlsplit(f"//{address}" if method == "CONNECT" else address).port
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        self.ports.add(far_writer.get_extra_info("sockname")[1])
        if method == "CONNECT":
            writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
        else:
            far_writer.write(head)
        await asyncio.gather(_copy(reader, far_writer), _copy(far_reader, writer))


async def _copy(reader, writer):
    try:
        while data := await reader.read(1 << 16):
            writer.write(data)
    finally:
        writer.close()


@asynccontextmanager
async def open_proxy(login=""):
    """Yields the proxy. With a `login` of "user:password" it asks for that, and `url` has it."""
    proxy = Proxy(login)
    listener = await asyncio.start_server(proxy.connected, "127.0.0.1", 0)
    port = listener.sockets[0].getsockname()[1]
    proxy.url = f"http://{login}@127.0.0.1:{port}" if login else f"http://127.0.0.1:{port}"
    try:
        yield proxy
    finally:
        listener.close()
        for task in proxy.tasks:
            task.cancel()
        await asyncio.gather(*proxy.tasks, return_exceptions=True)
