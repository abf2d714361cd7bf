"""The example, with a real Alertmanager, the real server and a real service."""

import shutil
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from tests.support.alerting import alerting, poll_once, send
from tests.support.alertmanager import Alertmanager
from tests.support.processes import SOCKET_MODE, answers, daemon, free_port, http_status, server

EXAMPLE = Path(__file__).parents[2] / "examples" / "disk-full"
LABELS = {"alertname": "DiskFull", "service": "api", "team": "api"}


@pytest.fixture
async def alertmanager(tmp_path):
    made = Alertmanager(tmp_path)
    made.bot = f"http://127.0.0.1:{free_port()}"
    async with made.running(made.bot):
        yield made


@pytest.mark.slow
async def test_from_an_alert_to_a_verified_runbook(tmp_path, slack, alertmanager):
    folder, port = Path(shutil.copytree(EXAMPLE, tmp_path / "example")), free_port()
    config = (folder / "driftgate.toml").read_text().replace("8099", str(port))
    config = config.replace("127.0.0.1:8080", alertmanager.bot.removeprefix("http://"))
    config = config.replace("cli:YOUR-ACCOUNT", "slack:UANA").replace("[]", '["slack:CPROD"]')
    (folder / "driftgate.toml").write_text(f'slack.api_url = "{slack.url}/api/"\n{config}')
    service = f"http://127.0.0.1:{port}/"
    async with (
        daemon(folder, sys.executable, "service.py", str(port), ready=service, status=507),
        server(folder, {**SOCKET_MODE, "DRIFTGATE_ALERTS_TOKEN": "sesame"}),
    ):
        await answers(f"{alertmanager.bot}/readyz", 200)
        await alertmanager.alert(LABELS, timedelta(hours=1))
        card = await slack.card("#1 Proposed trim-logs")
        assert "./move-logs logs archive api" in card.text
        await slack.click("UANA", card, "Approve")
        await slack.until(
            lambda: "Waiting for the alert DiskFull to clear" in slack.thread_text(card)
        )
        assert (
            await http_status(service) == 200
            and "verified" not in card.text.partition("\n")[0].lower()
        )

        await alertmanager.alert(LABELS, timedelta())
        await slack.until(lambda: "#1 verified" in slack.thread_text(card))
    assert "home down → working" in slack.thread_text(card) and slack.top() == [card]


async def test_a_silence_is_not_clearing(make_world, alertmanager):
    world = await alerting(make_world, f'[alerts.poll.main]\nalertmanager = "{alertmanager.url}"')
    await alertmanager.alert(LABELS, timedelta(hours=1))
    await send(world, {"status": "firing", "labels": LABELS})
    now, matcher = datetime.now(UTC), {"name": "alertname", "value": "DiskFull", "isRegex": False}
    times = {"startsAt": now.isoformat(), "endsAt": (now + timedelta(hours=1)).isoformat()}
    await alertmanager.post(
        "silences", {"matchers": [matcher], "createdBy": "a", "comment": "b", **times}
    )
    await poll_once(world)
    assert len(await world.findings()) == 1
    await alertmanager.alert(LABELS, timedelta())
    await poll_once(world)
    assert await world.findings() == []
