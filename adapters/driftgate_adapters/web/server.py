"""The routes, and the listener that serves them."""

import hmac
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.typedefs import Handler

from driftgate_core.errors import Code, Refusal

Checks = Callable[[], Awaitable[Mapping[str, bool]]]
_METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"


def refuse(status: int, message: str, headers: Mapping[str, str] | None = None) -> web.Response:
    body = {"status": "error", "error": {"message": message}}
    return web.json_response(body, status=status, headers=headers)


def check_bearer(request: web.Request, token: str | None, variable: str) -> web.Response | None:
    """Return a 401 response unless the request has the token. If none is set, refuse all."""
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    sent = given.strip().encode(errors="replace")
    if token and scheme.lower() == "bearer" and hmac.compare_digest(sent, token.encode()):
        return None
    return refuse(401, f"Send {variable} as a bearer token.", {"WWW-Authenticate": "Bearer"})


def _readiness(results: Mapping[str, bool]) -> web.Response:
    ready = all(results.values())
    body = {"status": "ok" if ready else "error", "checks": results}
    return web.json_response(body, status=200 if ready else 503)


async def _hide_versions(_: web.Request, response: web.StreamResponse) -> None:
    response.headers["Server"] = "driftgate"


@asynccontextmanager
async def listening(
    host: str,
    port: int,
    checks: Checks,
    webhook_checks: Checks,
    measure: Callable[[], Awaitable[bytes]],
    metrics_token: Callable[[], str | None],
    posts: Mapping[str, Handler],
) -> AsyncIterator[None]:
    """Serve HTTP during the block. The token and `posts` may change meanwhile."""

    async def healthz(_: web.Request) -> web.Response:
        return web.json_response({"status": "ok"})

    async def readyz(_: web.Request) -> web.Response:
        return _readiness(await checks())

    async def webhooks_ready(_: web.Request) -> web.Response:
        return _readiness(await webhook_checks())

    async def metrics(request: web.Request) -> web.Response:
        refusal = check_bearer(request, metrics_token(), "DRIFTGATE_METRICS_TOKEN")
        if refusal is not None:
            return refusal
        return web.Response(body=await measure(), headers={"Content-Type": _METRICS_TYPE})

    async def posted(request: web.Request) -> web.StreamResponse:
        if request.path not in posts:
            raise web.HTTPNotFound
        if request.method != "POST":
            raise web.HTTPMethodNotAllowed(request.method, ["POST"])
        return await posts[request.path](request)

    app = web.Application()
    app.on_response_prepare.append(_hide_versions)
    app.add_routes(web.get(f"/{each.__name__}", each) for each in (healthz, readyz, metrics))
    app.router.add_get("/readyz/webhooks", webhooks_ready)
    app.router.add_route("*", "/{path:.*}", posted)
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
