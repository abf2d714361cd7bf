"""A TCP relay on loopback that can go silent, as a cut network does."""

import asyncio
from contextlib import asynccontextmanager, suppress


class Wire:
    def __init__(self, to):
        self._to, self.port, self.tasks = to, 0, set()
        self.whole = asyncio.Event()
        self.whole.set()

    async def _pump(self, reader, writer):
        try:
            with suppress(OSError):
                while True:
                    data = await reader.read(1 << 16)
                    await self.whole.wait()
                    if not data:
                        return
                    writer.write(data)
        finally:
            writer.close()

    async def connected(self, reader, writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._to)
        for pair in ((reader, far_writer), (far_reader, writer)):
            self.tasks.add(asyncio.create_task(self._pump(*pair)))


@asynccontextmanager
async def open_wire(to):
    wire = Wire(to)
    listener = await asyncio.start_server(wire.connected, "127.0.0.1", 0)
    wire.port = listener.sockets[0].getsockname()[1]
    try:
        yield wire
    finally:
        listener.close()
        for task in wire.tasks:
            task.cancel()
        await asyncio.gather(*wire.tasks, return_exceptions=True)
