"""Polling a source for its alerts, and for evidence that a missing alert has recovered."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

import yarl
from pydantic import BaseModel

from driftgate_adapters.monitoring.alertmanager import Alertmanager, Status
from driftgate_adapters.monitoring.alerts import from_poll, from_rules
from driftgate_adapters.monitoring.prometheus import Prometheus, Rules, Runtime, Vector
from driftgate_adapters.monitoring.settings import SourceSettings
from driftgate_adapters.nesting import load_json
from driftgate_adapters.web.client import Client, open_client
from driftgate_core.errors import BackendError
from driftgate_core.model.alert import Listing, Poll
from driftgate_core.model.symptom import Symptom
from driftgate_core.ports.clock import Clock
from driftgate_core.redaction import Redactor

_Model = TypeVar("_Model", bound=BaseModel)


class _NotFound(BackendError):
    """The server has no such API."""


@dataclass(frozen=True)
class _Server:
    client: Client
    url: str

    async def get(self, path: str, **query: str) -> bytes:
        address = yarl.URL(f"{self.url}{path}").with_query(query)
        status, raw = await self.client.request("GET", str(address))
        if status != 200:
            error = _NotFound if status == 404 else BackendError
            raise error(f"It answered HTTP {status} for /{path}.")
        return raw

    async def read(self, model: type[_Model], path: str, **query: str) -> _Model:
        def parse(raw: bytes) -> _Model:
            answer = load_json(raw, "Its answer")
            return model.model_validate(answer["data"] if path.startswith("api/v1/") else answer)

        raw = await self.get(path, **query)
        try:
            return await asyncio.to_thread(parse, raw)
        except (ValueError, KeyError, TypeError):
            raise BackendError(f"Its answer for /{path} isn't understood.") from None

    async def read_if_there(self, model: type[_Model], path: str, **query: str) -> _Model | None:
        try:
            return await self.read(model, path, **query)
        except _NotFound:
            return None


async def _alertmanager(server: _Server, clock: Clock) -> Alertmanager:
    try:
        return Alertmanager(await server.read(Status, "api/v2/status"), clock.now())
    except BackendError as error:
        return Alertmanager(str(error), clock.now())


async def _prometheus(server: _Server) -> Prometheus | str:
    """Read Prometheus's rules and scrapes, or return why they can't be read.

    A failure here doesn't stop firing alerts from being shown.
    """
    try:
        rules = await server.read(Rules, "api/v1/rules", type="alert")
        runtime = await server.read_if_there(Runtime, "api/v1/status/runtimeinfo")
        down = await server.read_if_there(Vector, "api/v1/query", **rules.failed_scrapes)
        long_down = None
        if down and down.result:
            long_down = await server.read(Vector, "api/v1/query", **rules.long_failed_scrapes)
    except BackendError as error:
        return str(error)
    return Prometheus(rules, runtime, down, long_down)


async def poll(
    source: SourceSettings, variables: Mapping[str, str], redactor: Redactor, clock: Clock
) -> Poll:
    """Poll one source for its alerts.

    Silenced alerts are asked for too, since leaving them out would make them look cleared. The list
    is read first, so that a restart just before or after it shows in what follows.
    """
    alertmanager, prometheus = None, None
    async with open_client(source, variables) as client:
        server = _Server(client, str(source.alertmanager or source.prometheus))
        raw = await server.get("api/v2/alerts" if source.alertmanager else "api/v1/alerts")
        if source.alertmanager:
            alertmanager = await _alertmanager(server, clock)
        if source.prometheus:
            prometheus = await _prometheus(_Server(client, str(source.prometheus)))
    add_rule = prometheus.with_rule if isinstance(prometheus, Prometheus) else None
    batch = await asyncio.to_thread(from_poll, raw, bool(alertmanager), redactor, add_rule)
    if alertmanager and isinstance(prometheus, Prometheus):
        batch.silenced_or_pending += await asyncio.to_thread(
            from_rules, prometheus.pending, redactor
        )

    def why_not_resolved(alert: Symptom, listing: Listing) -> str:
        # Alertmanager also has alerts from other senders, which no rule here accounts for.
        if alertmanager and not (prometheus and listing.rule):
            return redactor.text(alertmanager.why_not_resolved(listing))
        if isinstance(prometheus, Prometheus):
            return prometheus.why_not_resolved(alert, listing)
        return redactor.text(f"it is no longer listed, and Prometheus can't say why. {prometheus}")

    return Poll(
        batch.firing, batch.silenced_or_pending, batch.listings, why_not_resolved, source.identity()
    )
