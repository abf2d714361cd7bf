"""A real Alertmanager, which can be stopped and started again at one address."""

import json
from datetime import UTC, datetime, timedelta

import aiohttp

from tests.support.processes import daemon, free_port
from tests.support.programs import ALERTMANAGER_TEMPLATES, TOOLS, program


class Alertmanager:
    def __init__(self, folder):
        self.folder, self.url = folder, f"http://127.0.0.1:{free_port()}"
        (folder / "templates").symlink_to(TOOLS / "debian" / ALERTMANAGER_TEMPLATES)

    def running(self, bot=None, max_alerts=0):
        """`bot` is the address of a driftgate whose token is "sesame"."""
        hook = {
            "url": f"{bot}/alerts",
            "max_alerts": max_alerts,
            "http_config": {"authorization": {"credentials": "sesame"}},
        }
        config = {
            "route": {"receiver": "driftgate", "group_wait": "0s", "group_interval": "1s"},
            "receivers": [{"name": "driftgate", "webhook_configs": [hook] if bot else []}],
        }
        (self.folder / "alertmanager.yml").write_text(json.dumps(config))
        return daemon(
            self.folder,
            program("alertmanager", "debian"),
            "--config.file=alertmanager.yml",
            "--storage.path=alertmanager-data",
            "--cluster.listen-address=",
            f"--web.listen-address={self.url.removeprefix('http://')}",
            ready=f"{self.url}/-/ready",
        )

    async def post(self, path, body):
        async with aiohttp.request("POST", f"{self.url}/api/v2/{path}", json=body) as response:
            assert response.ok, await response.text()

    async def alert(self, labels, ends_in):
        now = datetime.now(UTC)
        times = {"startsAt": now - timedelta(minutes=1), "endsAt": now + ends_in}
        await self.post(
            "alerts", [{"labels": labels, **{key: it.isoformat() for key, it in times.items()}}]
        )
