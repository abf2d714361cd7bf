"""Serving a stand-in on loopback."""

from contextlib import asynccontextmanager

from aiohttp import web


@asynccontextmanager
async def serving(routes, tls=None):
    """Yields its URL."""
    app = web.Application(client_max_size=2**26)
    app.add_routes(routes)
    runner = web.AppRunner(app, shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
    try:
        yield f"http{'s' * bool(tls)}://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()
