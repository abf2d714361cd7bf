"""The `POST /alerts` endpoint, for webhooks from Alertmanager and Grafana."""

import asyncio

from aiohttp import web

from driftgate_adapters.monitoring import alerts
from driftgate_adapters.web.server import check_bearer, refuse
from driftgate_core.errors import Refusal
from driftgate_core.workflows.health import truncation
from driftgate_core.workflows.health.alerts import receive
from driftgate_core.workflows.runtime import shared_secrets
from driftgate_core.workflows.runtime.context import Context

LARGEST_BODY = 4 * 2**20


async def store(ctx: Context, batch: alerts.Batch) -> None:
    await truncation.record(ctx, batch.group, batch.left_out)
    await receive(ctx, batch.firing, batch.resolved)


class Webhook:
    def __init__(self, ctx: Context, token: str) -> None:
        self._ctx, self._token = ctx, token

    async def handle(self, request: web.Request) -> web.Response:
        refusal = check_bearer(request, self._token, "DRIFTGATE_ALERTS_TOKEN")
        if refusal is not None:
            return refusal
        try:
            raw = await request.clone(client_max_size=LARGEST_BODY).read()
            redactor = await shared_secrets.redactor_for(self._ctx)
            batch = await asyncio.to_thread(alerts.from_webhook, raw, redactor)
            await store(self._ctx, batch)
        except web.HTTPRequestEntityTooLarge:
            return refuse(413, f"A body can have {LARGEST_BODY >> 20} MB at most. Set max_alerts.")
        except alerts.TooMany as error:
            return refuse(413, f"{error} Set max_alerts.")
        except (alerts.Malformed, web.RequestPayloadError) as error:
            return refuse(400, str(error))
        except Refusal:
            # The sender tries again after any 5xx.
            return refuse(503, "The alerts couldn't be stored.")
        counts = {"firing": len(batch.firing), "resolved": len(batch.resolved)}
        return web.json_response({"status": "ok", **counts})
