"""`POST /events`: CloudTrail's events, from an API destination of EventBridge."""

import asyncio

from aiohttp import web

from driftgate_adapters.events.cloudtrail.record import (
    LARGEST_EVENT,
    Malformed,
    Skipped,
    read_event,
)
from driftgate_adapters.web.server import check_bearer, refuse
from driftgate_core.errors import Refusal
from driftgate_core.workflows.drift.events import receive
from driftgate_core.workflows.runtime.context import Context


class Webhook:
    def __init__(self, ctx: Context, token: str) -> None:
        self._ctx, self._token = ctx, token

    async def handle(self, request: web.Request) -> web.Response:
        refusal = check_bearer(request, self._token, "DRIFTGATE_EVENTS_TOKEN")
        if refusal is not None:
            return refusal
        try:
            raw = await request.clone(client_max_size=LARGEST_EVENT).read()
            return await self._store(raw)
        except web.HTTPRequestEntityTooLarge:
            return refuse(413, f"A body can have {LARGEST_EVENT >> 20} MB at most.")
        except web.RequestPayloadError as error:
            return refuse(400, str(error))
        except Refusal:
            # EventBridge tries again after any 5xx.
            return refuse(503, "The event couldn't be stored.")

    async def _store(self, raw: bytes) -> web.Response:
        try:
            event = await asyncio.to_thread(read_event, raw)
        except Malformed as error:
            await receive(self._ctx, [], malformed=1)
            return refuse(400, str(error))
        if isinstance(event, Skipped):
            await receive(self._ctx, [], skipped=1)
            return web.json_response({"status": "ok", "skipped": event.value})
        await receive(self._ctx, [event])
        return web.json_response({"status": "ok", "skipped": None})
