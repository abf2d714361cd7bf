"""A server whose chat platform is down still takes webhooks, by the probe that is shipped."""

from pathlib import Path

import aiohttp
import pytest
import yaml

from tests.support.alerting import SERVICE, alert
from tests.support.processes import SOCKET_MODE, answers, free_port, http_status, server

MANIFEST = Path(__file__).parents[2] / "manifests" / "kubernetes" / "chat.yaml"
TOKEN = "a-long-enough-token-for-the-alerts"


@pytest.mark.slow
async def test_an_alert_that_arrives_in_an_outage_is_posted_after_it(tmp_path, slack, configure):
    deployment, _ = yaml.safe_load_all(MANIFEST.read_text())
    (container,) = deployment["spec"]["template"]["spec"]["containers"]
    address = f"127.0.0.1:{free_port()}"
    configure(top=f'slack.ping = "500ms"\nhttp.listen = "{address}"', target=SERVICE)
    for method in ("auth.test", "apps.connections.open", "chat.postMessage"):
        slack.faults[method] = ["service_unavailable"] * 1000
    async with server(tmp_path, SOCKET_MODE | {"DRIFTGATE_ALERTS_TOKEN": TOKEN}):
        for probe in ("livenessProbe", "readinessProbe"):
            await answers(f"http://{address}{container[probe]['httpGet']['path']}", 200)
        assert await http_status(f"http://{address}/readyz") == 503
        sent = {"json": {"alerts": [alert()]}, "headers": {"Authorization": f"Bearer {TOKEN}"}}
        async with aiohttp.request("POST", f"http://{address}/alerts", **sent) as response:
            assert response.ok
        slack.faults.clear()
        await slack.card("DiskFull")
        await answers(f"http://{address}/readyz", 200)
