"""Running a target's health checks."""

import asyncio
import math
import socket
import ssl
import time
from collections.abc import Awaitable, Callable, Mapping

import yarl

from driftgate_adapters.monitoring.settings import CheckSettings
from driftgate_adapters.nesting import load_json
from driftgate_adapters.web.client import Unreachable, open_client, trust
from driftgate_core.errors import BackendError
from driftgate_core.model.symptom import Health, Reading
from driftgate_core.ports.tools import Probe
from driftgate_core.redaction import Redactor
from driftgate_core.text import clip, count, one_line, some

_Result = tuple[Health, str]
_LARGEST_PAGE = 8 * 2**20


class Checker:
    def __init__(
        self,
        checks: Mapping[str, CheckSettings],
        variables: Mapping[str, str],
        redactor: Redactor,
        slots: asyncio.Semaphore,
        others: Probe | None = None,
    ) -> None:
        self._checks, self._variables, self._redactor = checks, variables, redactor
        self._slots, self._others = slots, others

    async def __call__(self) -> list[Reading]:
        readings = await asyncio.gather(*(self._read(*each) for each in self._checks.items()))
        return [*readings, *(await self._others() if self._others else ())]

    async def _read(self, name: str, check: CheckSettings) -> Reading:
        async with self._slots:
            health, evidence = await self._once(check)
            # One lost packet shouldn't wake anybody.
            if health is not Health.WORKING:
                health, evidence = await self._once(check)
        shown = clip(one_line(self._redactor.text(evidence)), 400)
        return Reading(name, health, shown, check.identity())

    async def _once(self, check: CheckSettings) -> _Result:
        probe: Callable[[CheckSettings], Awaitable[_Result]]
        if check.http:
            probe = self._http
        elif check.promql:
            probe = self._promql
        elif check.dns:
            probe = _dns
        else:
            probe = _connect
        # An unreachable Prometheus says nothing about the service.
        if_unreachable = Health.UNKNOWN if check.promql else Health.DOWN
        began, limit = time.monotonic(), check.timeout.total_seconds()
        try:
            async with asyncio.timeout(limit):
                health, evidence = await probe(check)
        except TimeoutError:
            return if_unreachable, f"no answer in {limit:g}s"
        except Unreachable as error:
            return if_unreachable, str(error)
        except BackendError as error:
            return Health.UNKNOWN, str(error)
        took = time.monotonic() - began
        if health is Health.WORKING and check.latency and took > check.latency.total_seconds():
            allowed = check.latency.total_seconds() * 1000
            return Health.DEGRADED, f"{evidence}, but in {took * 1000:,.0f} ms, over {allowed:,.0f}"
        return health, evidence

    async def _http(self, check: CheckSettings) -> _Result:
        """Run an HTTP check. The body is searched, but never quoted."""
        follow = check.status not in range(300, 400)
        async with open_client(check, self._variables) as client:
            status, body = await client.request(
                "GET", str(check.http), follow=follow, largest=_LARGEST_PAGE
            )
        if not (status == check.status if check.status else 200 <= status < 300):
            return Health.DOWN, f"HTTP {status}, not {check.status or '2xx'}"
        if check.body and check.body.encode() not in body:
            return Health.DOWN, f"HTTP {status}, but without “{check.body}”"
        return Health.WORKING, f"HTTP {status}"

    async def _promql(self, check: CheckSettings) -> _Result:
        url = yarl.URL(f"{check.prometheus}api/v1/query").with_query(query=str(check.promql))
        async with open_client(check, self._variables) as client:
            status, body = await client.request("GET", str(url))
        try:
            answer = load_json(body, "Prometheus's answer")
            if answer["status"] != "success":
                return Health.UNKNOWN, f"Prometheus said: {answer['error']}"
            result, kind = answer["data"]["result"], answer["data"]["resultType"]
            values = [
                float(sample[1])
                for sample in ([result] if kind == "scalar" else [s["value"] for s in result])
            ]
        except (ValueError, KeyError, TypeError, IndexError):
            return Health.UNKNOWN, f"Prometheus answered HTTP {status}, with no instant vector"
        if not values or any(map(math.isnan, values)):
            return Health.UNKNOWN, "the query gave no value"
        low, high = (
            (-math.inf if check.min is None else check.min),
            (math.inf if check.max is None else check.max),
        )
        wrong = [f"{value:g}" for value in values if not low <= value <= high]
        if not wrong:
            return Health.WORKING, some([f"{value:g}" for value in values], 3)
        health = Health.DOWN if len(wrong) == len(values) else Health.DEGRADED
        share = f"{len(wrong)} of {count(len(values), 'value')}"
        return health, f"{share} outside {low:g} to {high:g}: {some(wrong, 3)}"


async def _dns(check: CheckSettings) -> _Result:
    try:
        found = await asyncio.get_running_loop().getaddrinfo(
            check.dns, None, type=socket.SOCK_STREAM
        )
    except (OSError, UnicodeError) as error:
        unsure = getattr(error, "errno", None) == socket.EAI_AGAIN
        return Health.UNKNOWN if unsure else Health.DOWN, f"{check.dns} doesn't resolve"
    addresses = sorted({str(each[4][0]) for each in found})
    if check.expect and check.expect not in addresses:
        return Health.DOWN, f"resolves to {some(addresses, 3)}, not {check.expect}"
    return Health.WORKING, f"resolves to {some(addresses, 3)}"


async def _connect(check: CheckSettings) -> _Result:
    where = yarl.URL(f"https://{check.tcp or check.tls}")
    try:
        _, writer = await asyncio.open_connection(
            where.host, where.port, ssl=trust(check) if check.tls else None
        )
    except ssl.SSLCertVerificationError as error:
        return Health.DOWN, f"its certificate is refused: {error.verify_message}"
    except (OSError, UnicodeError) as error:
        return Health.DOWN, f"can't connect ({type(error).__name__})"
    certificate = writer.get_extra_info("peercert")
    writer.transport.abort()
    if not check.tls:
        return Health.WORKING, "it accepts connections"
    days = int((ssl.cert_time_to_seconds(certificate["notAfter"]) - time.time()) // 86400)
    health = Health.DEGRADED if days < check.min_days else Health.WORKING
    return health, f"its certificate expires in {count(days, 'day')}"
