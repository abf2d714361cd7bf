"""What an operator sees of a real server: metrics, logs, readiness and reloads."""

import json
import re
import signal
import subprocess
from pathlib import Path

import aiohttp
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.processes import SOCKET_MODE, answers, cli, free_port, logged, server
from tests.support.programs import program
from tests.support.roots import MOTD, Root
from tests.support.slow_apply import mid_apply

ROOT = Path(__file__).parents[2]


BEARER = {"Authorization": "Bearer for-prometheus"}


@pytest.fixture
def address(monkeypatch):
    monkeypatch.setenv("DRIFTGATE_METRICS_TOKEN", "for-prometheus")
    return f"127.0.0.1:{free_port()}"


async def scrape(address):
    async with aiohttp.request("GET", f"http://{address}/metrics", headers=BEARER) as response:
        return await response.text()


async def metric_values(address):
    """Return the metrics, by name and label values. Labels are sorted by name."""
    families = text_string_to_metric_families(await scrape(address))
    return {
        " ".join(
            [sample.name.removeprefix("driftgate_"), *dict(sorted(sample.labels.items())).values()]
        ): sample.value
        for family in families
        for sample in family.samples
    }


@pytest.mark.parametrize("store", ["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
@pytest.mark.slow
async def test_the_metrics_and_the_log_follow_a_fix(
    request, tmp_path, root, slack, configure, address, store
):
    if store == "postgres":
        request.getfixturevalue("on_postgres")
    root.write(MOTD)
    configure(top=f'http.listen = "{address}"\nlog_format = "json"')
    slack.faults["chat.postMessage"] = [("429", 2)]
    async with server(tmp_path, SOCKET_MODE):
        await logged(tmp_path, "limiting the rate")
        seen = await metric_values(address)
        assert seen["open_findings prod drift network"] == seen["proposals prod pending"] == 1
        assert seen["outbox_messages slack:CPROD"] == 2 and seen["outbox_lag_seconds slack:CPROD"]
        assert seen["runs_total prod verified"] == seen["scan_overdue_seconds prod network"] == 0
        assert seen["scan_age_seconds prod network"] and seen["workers prod"] == 1

        card = await slack.card("#1 Drift")
        await slack.click("UANA", card, "Approve")
        await slack.until(lambda: "#1 verified" in slack.thread_text(card))
        seen, text = await metric_values(address), await scrape(address)
    assert seen["open_findings prod drift network"] == seen["proposals prod pending"] == 0
    assert seen["runs_total prod verified"] == seen["approval_seconds_count prod"] == 1
    assert seen["approval_seconds_sum prod"] >= 2 and seen["ready slack"] == 1
    lint = [program("promtool", "debian"), "check", "metrics"]
    assert subprocess.run(lint, input=text, text=True).returncode == 0  # noqa: ASYNC221
    served = set(re.findall(r"^# TYPE (\w+)", text, re.M))
    for file, exactly in (("manifests/alerts.yml", False), ("docs/how-to/monitor.md", True)):
        named = set(re.findall(r"\bdriftgate_[a-z_]+", (ROOT / file).read_text()))
        assert named == served if exactly else named <= served

    lines = [json.loads(line) for line in (tmp_path / "serve.log").read_text().splitlines()]
    about = [line for line in lines if line.get("proposal") == 1]
    assert len(about) == 7 and {line["target"] for line in about} == {"network"}


@pytest.mark.slow
async def test_without_the_token_no_route_names_anything(tmp_path, configure, address, monkeypatch):
    async def get(route, token=None):
        headers = {} if token is None else {"Authorization": f"Bearer {token}"}
        async with aiohttp.request("GET", f"http://{address}/{route}", headers=headers) as response:
            assert response.headers["Server"] == "driftgate"
            return response.status, "network" in await response.text()

    monkeypatch.delenv("DRIFTGATE_METRICS_TOKEN")
    configure(top=f'http.listen = "{address}"', target="")
    async with server(tmp_path, {"DRIFTGATE_ALERTS_TOKEN": "for-alerts"}) as process:
        await answers(f"http://{address}/readyz", 200)
        assert await get("healthz") == await get("readyz") == (200, False)
        assert await get("metrics") == await get("metrics", "") == (401, False)

        (tmp_path / ".env").write_text("DRIFTGATE_METRICS_TOKEN=for-prometheus\n")
        process.send_signal(signal.SIGHUP)
        await logged(tmp_path, "reloaded")
        assert await get("metrics") == await get("metrics", "for-alerts") == (401, False)
        assert await get("metrics", "for-prometheus") == (200, True)


@pytest.mark.usefixtures("slow_root")
@pytest.mark.slow
async def test_a_reload_takes_a_good_file_keeps_the_old_for_a_bad_one_and_disturbs_no_run(
    tmp_path, root, slack, configure, address
):
    configure(top=f'http.listen = "{address}"')
    config = tmp_path / "driftgate.toml"
    good = config.read_text()
    async with server(tmp_path, SOCKET_MODE) as process:
        card = await mid_apply(slack, root)
        config.write_text(good.replace("approvers", "aprovers"))
        process.send_signal(signal.SIGHUP)
        await logged(tmp_path, "stays as it was")
        assert (await metric_values(address))["reload_failed"] == 1
        await slack.slash("UCY", "whoami")
        await slack.told("UCY", "approver")

        moved = good.replace(address, "127.0.0.1:1").replace('"slack:UCY", ', "")
        config.write_text(
            moved + Root(tmp_path / "new").write(MOTD).target("added", extra='every = "1h"')
        )
        process.send_signal(signal.SIGHUP)
        added = await slack.card("#2 Drift: added")
        await slack.click("UCY", added, "Approve")
        await slack.told("UCY", "you must be listed under")
        assert (await metric_values(address))["reload_failed"] == 0
        (root / "go").touch()
        await slack.until(lambda: "#1 verified" in slack.thread_text(card))
    log = (tmp_path / "serve.log").read_text()
    assert "Did you mean “approvers”" in log and "the change to http takes a restart" in log
    assert slack.connections == 1


@pytest.mark.slow
async def test_a_revoked_token_fails_readiness_and_loses_no_message(
    tmp_path, root, slack, configure, address
):
    root.write(MOTD)
    configure(top=f'http.listen = "{address}"', target="")
    async with server(tmp_path, SOCKET_MODE):
        await answers(f"http://{address}/readyz", 200)
        for method in ("auth.test", "chat.postMessage", "users.info"):
            slack.faults[method] = ["token_revoked"] * 10_000
        await cli(tmp_path, "scan")
        await answers(f"http://{address}/readyz", 503)
        assert "Check SLACK_BOT_TOKEN" in (await cli(tmp_path, "status")).out
    slack.faults.clear()
    async with server(tmp_path, SOCKET_MODE):
        await slack.card("#1 Drift")
