"""The routes, and the listener that serves them."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.typedefs import Handler

from driftgate_core.errors import Code, Refusal

Check = Callable[[], Awaitable[bool]]


def refuse(status: int, message: str, headers: Mapping[str, str] | None = None) -> web.Response:
    body = {"status": "error", "error": {"message": message}}
    return web.json_response(body, status=status, headers=headers)


@asynccontextmanager
async def listening(
    host: str, port: int, checks: Mapping[str, Check], posts: Mapping[str, Handler]
) -> AsyncIterator[None]:
    async def healthz(_: web.Request) -> web.Response:
        return web.json_response({"status": "ok"})

    async def readyz(_: web.Request) -> web.Response:
        results = {name: await check() for name, check in checks.items()}
        ready = all(results.values())
        body = {"status": "ok" if ready else "error", "checks": results}
        return web.json_response(body, status=200 if ready else 503)

    app = web.Application()
    app.add_routes([web.get("/healthz", healthz), web.get("/readyz", readyz)])
    app.add_routes(web.post(path, handler) for path, handler in posts.items())
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=5)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            raise Refusal(
                Code.CONFIG, f"Can't listen on {host}:{port}: {error.strerror}. Change http.listen."
            ) from None
        yield
    finally:
        await runner.cleanup()
