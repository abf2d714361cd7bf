"""What a real Prometheus and a real Alertmanager show when an alert ends, or only vanishes."""

import json
import signal
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta

import aiohttp
import pytest
from aiohttp import web

from driftgate_adapters.monitoring import prometheus as evidence
from driftgate_adapters.monitoring.webhook import Webhook
from tests.support.alerting import alert, alerting, poll_once, send
from tests.support.alertmanager import Alertmanager
from tests.support.fakes import words
from tests.support.loopback import serving
from tests.support.processes import daemon, eventually, free_port
from tests.support.programs import program
from tests.support.world import ANA

FULL = {"alert": "DiskFull", "expr": "disk > 90", "labels": {"team": "api", "severity": "warning"}}
LABELS = {"alertname": "DiskFull", "team": "api"}


class Prometheus:
    """It scrapes one exporter, whose metrics the test sets. None makes the scrape fail."""

    def __init__(self, folder):
        self.folder, self.url = folder, f"http://127.0.0.1:{free_port()}"
        self.metrics, self.exporter, self.more = "disk 95\n", "", {}
        self.labels, self.jobs = {}, []

    async def export(self, _):
        return web.Response(text=self.metrics, status=200 if self.metrics else 500)

    def sending_to(self, alertmanager):
        address = {"static_configs": [{"targets": [alertmanager.url[7:]]}]}
        self.more = {"alerting": {"alertmanagers": [address]}}
        return alertmanager

    def configure(self, *rules, every="200ms"):
        groups = [{"name": "disks", "interval": every, "rules": rules}]
        (self.folder / "rules.yml").write_text(json.dumps({"groups": groups}))
        job = {
            "job_name": "node",
            "static_configs": [{"targets": [self.exporter], "labels": self.labels}],
        }
        config = {
            "global": {"scrape_interval": "200ms", "external_labels": {"site": "one"}},
            "rule_files": ["rules.yml"],
            "scrape_configs": [job, *self.jobs],
        }
        (self.folder / "prometheus.yml").write_text(json.dumps(config | self.more))

    @asynccontextmanager
    async def running(self, *rules, **options):
        self.configure(*rules, **options)
        argv = (program("prometheus"), f"--web.listen-address={self.url[7:]}")
        async with daemon(self.folder, *argv, ready=f"{self.url}/-/ready") as self.process:
            yield

    async def finds(self, query):
        url = f"{self.url}/api/v1/query"
        async with aiohttp.request("GET", url, params={"query": query}) as response:
            return (await response.json())["data"]["result"]

    async def read(self, path):
        async with aiohttp.request("GET", f"{self.url}/api/v1/{path}") as response:
            return (await response.json())["data"]

    def reload(self, *rules):
        self.configure(*rules)
        self.process.send_signal(signal.SIGHUP)


@pytest.fixture
async def prometheus(tmp_path):
    made = Prometheus(tmp_path)
    async with serving([web.get("/metrics", made.export)]) as url:
        made.exporter = url.removeprefix("http://")
        yield made


def watching(make_world, **servers):
    keys = "".join(f'{key} = "{server.url}"\n' for key, server in servers.items())
    return alerting(make_world, f"[alerts.poll.main]\n{keys}")


async def polled_until(world, expected):
    """Until F1 is "firing", "recovered", or not seen for this reason. It mustn't close before."""

    async def check():
        await poll_once(world)
        async with world.ctx.store.read() as reader:
            finding = await reader.findings.get(1)
        now = (
            "" if not finding else "recovered" if finding.recovered else finding.unseen or "firing"
        )
        assert now != "recovered" or expected == now, f"it recovered, in place of: {expected}"
        return expected in now

    await eventually(check)


@pytest.mark.slow
class TestPrometheus:
    async def test_a_restart(self, make_world, prometheus, monkeypatch):
        world = await watching(make_world, prometheus=prometheus)
        async with prometheus.running(FULL):
            await polled_until(world, "firing")
        await polled_until(world, "can't be read")
        async with prometheus.running(FULL, every="1000d"):
            await polled_until(world, "hasn't evaluated its rule yet")
            assert world.chat.top()[0].title == "Not seen now: DiskFull on api (prod)"
        prometheus.metrics = "disk 10\n"
        (prometheus.folder / "data").rename(prometheus.folder / "lost")
        async with prometheus.running(FULL):
            await polled_until(world, "may not have the samples")
            monkeypatch.setattr(evidence, "WARM_UP", timedelta(seconds=1))
            await polled_until(world, "recovered")

    async def test_a_rule_that_is_removed_or_loosened_and_a_scrape_that_fails(
        self, make_world, prometheus
    ):
        world = await watching(make_world, prometheus=prometheus)
        async with prometheus.running(FULL):
            await polled_until(world, "firing")
            for rules, why in [
                ([], "removed from"),
                ([{**FULL, "expr": "disk > 99"}], "changed in"),
            ]:
                prometheus.reload(*rules)
                await polled_until(world, f"its rule was {why} Prometheus")
                prometheus.reload(FULL)
                await polled_until(world, "firing")
            prometheus.metrics = None
            await polled_until(world, "failed to scrape")
            prometheus.metrics = "disk 95\n"
            await polled_until(world, "firing")
            prometheus.metrics = "disk 10\n"
            await polled_until(world, "recovered")
        assert [it.title for it in world.chat.top()] == ["Cleared: DiskFull on api (prod)"]

    @pytest.mark.parametrize(
        ("labels", "by", "why"),
        [
            ({"service": "web"}, "service", "an instance that has its labels"),
            ({}, "instance", "an instance that has its labels"),
            ({}, "service", "has begun to fail"),
        ],
    )
    async def test_a_rule_that_aggregates(self, make_world, prometheus, labels, by, why):
        world = await watching(make_world, prometheus=prometheus)
        retired = {"targets": [f"127.0.0.1:{free_port()}"], "labels": {"team": "api"}}
        prometheus.labels = labels
        prometheus.jobs = [{"job_name": "retired", "static_configs": [retired]}]
        async with prometheus.running({**FULL, "expr": f"max by ({by}) (disk) > 90"}):
            await eventually(lambda: prometheus.finds('up{job="retired"} offset 1s'))
            await polled_until(world, "firing")
            prometheus.metrics = None
            await polled_until(world, why)
            prometheus.metrics = "disk 10\n"
            await polled_until(world, "recovered")

    async def test_a_warning_that_is_pending_again_after_its_critical(
        self, make_world, prometheus, stack
    ):
        alertmanager = prometheus.sending_to(Alertmanager(prometheus.folder))
        await stack.enter_async_context(alertmanager.running())
        world = await watching(make_world, prometheus=prometheus, alertmanager=alertmanager)
        critical = {"expr": "disk >= 98", "labels": {"team": "api", "severity": "critical"}}
        warning = {**FULL, "expr": "disk > 90 < 98"}

        async def has_reloaded():
            """Until it has found Alertmanager again, it drops what it would send."""
            (group,) = (await prometheus.read("rules"))["groups"]
            waits = any(rule["duration"] for rule in group["rules"])
            return waits and (await prometheus.read("alertmanagers"))["activeAlertmanagers"]

        async with prometheus.running(FULL | critical, warning):
            await polled_until(world, "firing")
            prometheus.metrics = "disk 99\n"
            await polled_until(world, "was replaced by DiskFull (critical), F2")
            prometheus.reload(FULL | critical, warning | {"for": "1h"})
            await eventually(has_reloaded)
            prometheus.metrics = "disk 95\n"
            await polled_until(world, "its rule in Prometheus still has it")
            prometheus.metrics = "disk 10\n"
            await polled_until(world, "recovered")

    async def test_a_rule_that_fails(self, make_world, prometheus):
        world = await watching(make_world, prometheus=prometheus)
        rule = {**FULL, "expr": "disk * on() group_left() weight > 90"}
        prometheus.metrics = 'disk 95\nweight{of="a"} 1\n'
        async with prometheus.running(rule):
            await polled_until(world, "firing")
            prometheus.reload()
            await polled_until(world, "its rule was removed")
            prometheus.metrics = 'disk 10\nweight{of="a"} 1\nweight{of="b"} 1\n'
            await eventually(lambda: prometheus.finds('weight{of="b"}'))
            prometheus.reload(rule)
            await polled_until(world, "its rule fails")

    @pytest.mark.parametrize("through_alertmanager", [False, True])
    async def test_a_critical_that_is_still_pending(
        self, make_world, prometheus, stack, through_alertmanager
    ):
        servers = {"prometheus": prometheus}
        if through_alertmanager:
            servers["alertmanager"] = prometheus.sending_to(Alertmanager(prometheus.folder))
            await stack.enter_async_context(servers["alertmanager"].running())
        world = await watching(make_world, **servers)
        critical = {
            "expr": "disk >= 98",
            "for": "1h",
            "labels": {"team": "api", "severity": "critical"},
        }
        async with prometheus.running(
            FULL | critical, {**FULL, "expr": "disk > 90 < 98", "for": "1s"}
        ):
            await polled_until(world, "firing")
            prometheus.metrics = "disk 99\n"
            await polled_until(world, "was replaced by DiskFull (critical), which is pending")
            prometheus.metrics = "disk 10\n"
            await polled_until(world, "recovered")


@pytest.mark.slow
class TestAlertmanager:
    async def test_a_restart(self, make_world, tmp_path):
        alertmanager = Alertmanager(tmp_path)
        world = await watching(make_world, alertmanager=alertmanager)
        async with alertmanager.running():
            await alertmanager.alert(LABELS, timedelta(hours=1))
            await polled_until(world, "firing")
        async with alertmanager.running():
            await polled_until(world, "Alertmanager has restarted")
            await alertmanager.alert(LABELS, timedelta(hours=1))
            await polled_until(world, "firing")
            await alertmanager.alert(LABELS, timedelta())
            await polled_until(world, "recovered")

    async def test_a_timeout_is_no_recovery_though_its_webhook_says_resolved(
        self, make_world, tmp_path
    ):
        alertmanager, statuses = Alertmanager(tmp_path), []
        world = await watching(make_world, alertmanager=alertmanager)
        world.clock.now = lambda: datetime.now(UTC)

        async def hook(request):
            response = await Webhook(world.ctx, "sesame").handle(request)
            statuses.append(json.loads(response.text)["resolved"])
            return response

        async with serving([web.post("/alerts", hook)]) as url, alertmanager.running(url):
            await alertmanager.alert(LABELS, timedelta(seconds=5))
            await polled_until(world, "firing")
            await eventually(lambda: 1 in statuses)
            assert "timed out" in (await world.findings())[0].unseen
            await polled_until(world, "timed out")

    async def test_max_alerts(self, make_world, tmp_path):
        alertmanager, world = Alertmanager(tmp_path), await alerting(make_world)

        async def is_reported():
            return "left out 3 alerts" in words((await world.ok(ANA, "status")).message)

        hook = Webhook(world.ctx, "sesame").handle
        async with serving([web.post("/alerts", hook)]) as url, alertmanager.running(url, 2):
            for instance in "abcde":
                await alertmanager.alert({**LABELS, "instance": instance}, timedelta(hours=1))
            await eventually(is_reported)

    async def test_with_prometheus_beside_it(self, make_world, tmp_path, prometheus):
        alertmanager = Alertmanager(tmp_path)
        world = await watching(make_world, alertmanager=alertmanager, prometheus=prometheus)
        prometheus.sending_to(alertmanager)
        async with prometheus.running({**FULL, "for": "1s"}):
            async with alertmanager.running():
                await polled_until(world, "firing")
                (finding,) = await world.findings()
                assert finding.symptom.labels["site"] == "one"
            async with alertmanager.running():
                await polled_until(world, "its rule in Prometheus still has it")
                await send(world, {"status": "resolved", "labels": finding.symptom.labels})
                assert len(await world.findings()) == 1
                prometheus.metrics = "disk 10\n"
                await polled_until(world, "recovered")


class Listed:
    """Answers for Alertmanager's two paths, for what the real one can't be made to do."""

    def __init__(self):
        times = {"updatedAt": "2025-01-07T03:00:00Z", "endsAt": "2025-01-07T03:04:00Z"}
        self.alerts = [{**alert("Slow"), "status": {"state": "active"}, **times}]
        self.status = {"uptime": "2025-01-01T00:00:00Z"}

    async def answer(self, request):
        body = getattr(self, request.match_info["name"])
        return web.json_response(body, status=403 if body is None else 200)

    def serving(self):
        return serving([web.get("/api/v2/{name}", self.answer)])


async def test_without_its_status_alertmanager_clears_nothing(make_world):
    source = Listed()
    async with source.serving() as source.url:
        world = await watching(make_world, alertmanager=source)
        await polled_until(world, "firing")
        source.alerts, source.status, status = [], None, source.status
        await polled_until(world, "HTTP 403 for /api/v2/status")
        source.status = status
        await polled_until(world, "recovered")


async def test_a_poll_does_not_clear_what_grafana_gave_up_on(make_world):
    source = Listed()
    async with source.serving() as source.url:
        world = await watching(make_world, alertmanager=source)
        await polled_until(world, "firing")
        source.alerts = []
        reason = {"annotations": {"grafana_state_reason": "Paused"}}
        await send(world, alert("Slow", "resolved") | reason)
        await polled_until(world, "paused")


async def test_a_silenced_critical_that_is_listed_late_reopens_the_warning(make_world):
    source = Listed()
    (listed,) = source.alerts
    async with source.serving() as source.url:
        world = await watching(make_world, alertmanager=source)
        critical = {"labels": listed["labels"] | {"severity": "critical"}}
        silenced = listed | critical | {"status": {"state": "suppressed"}}
        for source.alerts, expected in [
            ([listed], "firing"),
            ([], "recovered"),
            ([silenced], "pending or silenced"),
            ([], "recovered"),
        ]:
            await polled_until(world, expected)


async def test_one_of_a_pair_does_not_clear_what_the_other_lists(make_world):
    one, other = Listed(), Listed()
    async with one.serving() as first, other.serving() as second:
        pair = f'[alerts.poll]\na.alertmanager = "{first}"\nb.alertmanager = "{second}"'
        world = await alerting(make_world, pair)
        await polled_until(world, "firing")
        one.alerts = []
        await polled_until(world, "firing")
        other.alerts = []
        await polled_until(world, "recovered")


async def test_another_server_under_the_same_name_clears_nothing(make_world):
    one, other = Listed(), Listed()
    other.alerts = []
    async with one.serving() as one.url, other.serving() as other.url:
        await polled_until(await watching(make_world, alertmanager=one), "firing")
        repointed = await watching(make_world, alertmanager=other)
        for _ in range(2):
            await polled_until(repointed, "main now polls another server")
        one.alerts = []
        await polled_until(await watching(make_world, alertmanager=one), "recovered")
