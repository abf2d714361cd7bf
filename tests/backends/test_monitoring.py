"""Checks and alerts against real sockets, a real Prometheus and others' sample payloads."""

import asyncio
import json
import ssl
from contextlib import asynccontextmanager

import aiohttp
import pytest
from aiohttp import web

from driftgate_adapters.monitoring.alerts import from_webhook
from driftgate_adapters.monitoring.checks import Checker
from driftgate_adapters.monitoring.settings import CheckSettings
from driftgate_adapters.monitoring.webhook import LARGEST_BODY, Webhook
from driftgate_core.errors import Code, Refusal
from driftgate_core.redaction import Redactor
from tests.support.alerting import alert, alerting, poll_once
from tests.support.certificates import certificate
from tests.support.fakes import words
from tests.support.loopback import serving
from tests.support.processes import daemon, eventually, free_port
from tests.support.programs import program
from tests.support.world import ANA


async def seen(**settings):
    check = CheckSettings.model_validate(settings)
    (reading,) = await Checker({"it": check}, {"KEY": "k"}, Redactor(), asyncio.Semaphore())()
    return f"{reading.health}: {reading.evidence}"


async def test_http():
    keys = []

    async def answer(request):
        keys.append(request.headers.get("X-Key"))
        if to := request.query.get("to"):
            raise web.HTTPFound(to.replace("LOOP", str(request.rel_url)))
        if request.path == "/hang":
            await asyncio.Event().wait()
        return web.Response(status=int(request.query.get("status", 200)), text="all ok")

    routes = [web.get("/{path:.*}", answer)]
    async with serving(routes) as url, serving(list(routes)) as elsewhere:
        assert await seen(http=url, body="ok") == "working: HTTP 200"
        assert await seen(http=url, body="fine") == "down: HTTP 200, but without “fine”"
        assert await seen(http=f"{url}?status=503") == "down: HTTP 503, not 2xx"
        assert await seen(http=f"{url}?to=/x", status=302) == "working: HTTP 302"
        assert (await seen(http=url, latency="0.001ms")).startswith("degraded: HTTP 200, but in")
        assert await seen(http=f"{url}/hang", timeout="50ms") == "down: no answer in 0.05s"
        assert "isn't http or https" in await seen(http=f"{url}?to=file:///etc/passwd")
        assert "redirects more than 5" in await seen(http=f"{url}?to=LOOP")
        assert (await seen(http=url, headers_from={"X-Key": "UNSET"})).startswith("unknown")
        keys.clear()
        assert (
            await seen(http=f"{url}?to={elsewhere}", headers_from={"X-Key": "KEY"})
            == "working: HTTP 200"
        )
        assert keys == ["k", None]
    assert await seen(http=url) == "down: 127.0.0.1 can't be reached."


@pytest.mark.parametrize(
    ("days", "trusted", "expected"),
    [
        (90, True, "working: its certificate expires in 90 days"),
        (3, True, "degraded: its certificate expires in 3 days"),
        (-1, True, "down: its certificate is refused: certificate has expired"),
        (90, False, "down: its certificate is refused: self"),
    ],
)
async def test_tls(tmp_path, days, trusted, expected):
    async with serving([], certificate(tmp_path / "own.pem", days)) as url:
        trust = {"ca_file": tmp_path / "own.pem"} if trusted else {}
        assert (await seen(tls=url.removeprefix("https://"), **trust)).startswith(expected)


async def test_tcp_and_dns():
    async with serving([]) as url:
        assert (await seen(tcp=url.removeprefix("http://"))).startswith("working")
    assert (await seen(tcp=url.removeprefix("http://"))).startswith("down: can't connect")
    assert (await seen(dns="localhost", expect="127.0.0.1")).startswith("working")
    assert (await seen(dns="localhost", expect="192.0.2.1")).endswith("not 192.0.2.1")
    assert await seen(dns="a..b") == "down: a..b doesn't resolve"


async def test_promql_and_polling_on_a_real_prometheus(make_world, tmp_path):
    rule = {"alert": "Always", "expr": "vector(1)", "labels": {"team": "api"}}
    rules = {"groups": [{"name": "g", "rules": [rule, {**rule, "alert": "NotYet", "for": "1h"}]}]}
    (tmp_path / "rules.yml").write_text(json.dumps(rules))
    config = {"global": {"evaluation_interval": "100ms"}, "rule_files": ["rules.yml"]}
    (tmp_path / "prometheus.yml").write_text(json.dumps(config))
    url = f"http://127.0.0.1:{free_port()}"
    world = await alerting(make_world, f'[alerts.poll.main]\nprometheus = "{url}"')

    async def polled():
        await poll_once(world)
        return await world.findings()

    async with daemon(
        tmp_path, program("prometheus"), f"--web.listen-address={url[7:]}", ready=f"{url}/-/ready"
    ):
        assert [it.name for it in await eventually(polled)] == ["Always"]
        two = 'label_replace(vector(1), "a", "b", "", "") or vector(9)'
        for query, expected in {
            "vector(2)": "working: 2",
            "7": "down: 1 of 1 value outside -inf to 5: 7",
            two: "degraded: 1 of 2 values",
            "no_such_metric": "unknown: the query gave no value",
            "sum(": "unknown: Prometheus said",
        }.items():
            assert (await seen(promql=query, prometheus=url, max=5)).startswith(expected)

    assert (await seen(promql="up", prometheus=url, min=1)).startswith("unknown")
    assert len(await polled()) == len(await polled()) == 1
    assert world.chat.said().count("Can't read alerts from main") == 1
    assert "Can't read alerts from main" in words((await world.ok(ANA, "status")).message)


async def test_a_poll_with_mutual_tls(make_world, tmp_path):
    async def answer(_):
        return web.json_response([{**alert("Slow"), "status": {"state": "active"}}])

    context = certificate(tmp_path / "server.pem")
    certificate(tmp_path / "client.pem")
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_verify_locations(tmp_path / "client.pem")
    async with serving([web.get("/api/v2/alerts", answer)], context) as url:
        source = f'[alerts.poll.main]\nalertmanager = "{url}"\nca_file = "server.pem"\n'
        for more, found in (("", 0), ('cert_file = "client.pem"', 1)):
            world = await alerting(make_world, source + more)
            await poll_once(world)
            assert len(await world.findings()) == found


@asynccontextmanager
async def webhook(world):
    async def post(data, token="Bearer right"):
        async with aiohttp.request(
            "POST", url, data=data, headers={"Authorization": token}
        ) as response:
            return response.status

    async with serving([web.post("/", Webhook(world.ctx, "right").handle)]) as url:
        yield post


@pytest.mark.filterwarnings("ignore:Sending a large body")
async def test_the_webhook_answers_success_only_for_what_it_has_stored(make_world, monkeypatch):
    world, good = await alerting(make_world), json.dumps({"alerts": [alert()]})
    bad = ["", "[]", "{}", '{"alerts": {}}', "[" * 10**5, b"\xff", good.replace("firing", "odd")]
    bad += [
        json.dumps({"alerts": [alert(), item]})
        for item in (1, {}, {"labels": {"a": []}}, alert(began="x"))
    ]
    async with webhook(world) as post:
        assert [await post(good, it) for it in ("", "right", "Bearer wrong", "Bearer é")] == [
            401
        ] * 4
        assert [await post(each) for each in bad] == [400] * len(bad)
        assert await post(good + " " * LARGEST_BODY) == 413
        assert await post(json.dumps({"alerts": [{"labels": {"a": "b"}}] * 10_001})) == 413
        with monkeypatch.context() as patch:
            patch.setattr(
                world.ctx.store, "write", lambda: (_ for _ in ()).throw(Refusal(Code.STORE, ""))
            )
            assert await post(good) == 503
        assert await world.findings() == []
        assert (
            await post("\ufeff" + good, "bearer right") == 200 and len(await world.findings()) == 1
        )


@pytest.mark.parametrize(
    ("group", "own", "firing", "resolved"),
    [
        ({"version": "3", "groupKey": 2**65}, {"status": "firing"}, ["QueueLong"], []),
        ({"version": "3", "status": "resolved"}, {"status": "resolved"}, [], ["QueueLong"]),
        ({}, {"startsAt": "2025-01-06T21:59:30.123456789-05:00"}, ["QueueLong"], []),
    ],
    ids=["a number as the group's key", "resolved with no end", "no status of its own"],
)
def test_webhooks_without_fingerprints_are_understood(group, own, firing, resolved):
    entry = {
        "labels": {"alertname": "QueueLong", "instance": "mq-1.internal:9419", "severity": "page"},
        "annotations": {"summary": "The queue is long!"},
        "startsAt": "2025-01-07T02:59:30.123Z",
        "endsAt": "0001-01-01T00:00:00Z",
    }
    payload = {
        "version": "4",
        "groupKey": '{}:{alertname="QueueLong"}',
        "status": "firing",
        "receiver": "driftgate",
        "groupLabels": {"alertname": "QueueLong"},
        "commonLabels": {"alertname": "QueueLong", "instance": "another:9419"},
        "commonAnnotations": {"summary": "The summary of the group"},
        "externalURL": "https://alerts.example.com",
        "alerts": [entry | own],
    }
    batch = from_webhook(json.dumps(payload | group).encode(), Redactor())
    ended = [each.alert for each in batch.resolved]
    assert [[it.about for it in each] for each in (batch.firing, ended)] == [firing, resolved]
    assert [*batch.firing, *ended][0].summary == "The queue is long!"


def test_grafanas_extra_fields_are_no_obstacle():
    extra = {
        "values": {"B": 44.2},
        "valueString": "[ var='B' ]",
        "silenceURL": "",
        "annotations": None,
    }
    payload = {"orgId": 1, "state": "alerting", "version": "1", "alerts": [{**alert(), **extra}]}
    assert [it.about for it in from_webhook(json.dumps(payload).encode(), Redactor()).firing] == [
        "DiskFull"
    ]
