"""An alert storm on a real server, from the webhook to the card in Slack, and a flapping alert.

`ALERTS=500` in the environment makes the storm smaller, to try it.
"""

import asyncio
import json
import os
import time
from contextlib import asynccontextmanager
from itertools import count

import aiohttp

from benchmarks.measure import Row, alternate, opened, timed
from benchmarks.usage import cpu_seconds
from driftgate_adapters.monitoring.alerts import from_webhook
from driftgate_adapters.monitoring.webhook import store
from driftgate_core.workflows.health.triage import triage
from tests.support.alerting import alert
from tests.support.processes import ME, SOCKET_MODE, answers, cli, free_port, server
from tests.support.slack import open_slack_stand_in
from tests.support.world import team

ALERTS = int(os.environ.get("ALERTS", "5000"))
FLAPS, COMPARED = 500, 30
TOKEN = "sesame"


class Site:
    """A server with a target for each alert."""

    def __init__(self, address, http, slack, pid):
        self._address, self._http, self.slack, self.pid = address, http, slack, pid

    async def post(self, body):
        headers = {"Authorization": f"Bearer {TOKEN}"}
        async with self._http.post(f"{self._address}/alerts", data=body, headers=headers) as answer:
            assert answer.status == 200, await answer.text()

    async def until_a_card_says(self, words):
        await self.slack.until(lambda: any(words in post.text for post in self.slack.top()), 300)

    async def probe(self, waits):
        """Keep adding the time that `/healthz` takes, which is the time that the loop is busy."""
        while True:
            began = time.perf_counter()
            async with self._http.get(f"{self._address}/healthz") as answer:
                assert answer.status == 200
            waits.append(time.perf_counter() - began)
            await asyncio.sleep(0.01)


def services(number):
    table = '[targets.s{0}]\nkind = "service"\nenvironment = "prod"\nalerts.service = "s{0}"\n'
    return "".join(map(table.format, range(number)))


@asynccontextmanager
async def serving(folder, targets):
    folder.mkdir()
    async with open_slack_stand_in() as slack, aiohttp.ClientSession() as http:
        address = f"127.0.0.1:{free_port()}"
        text = team(top=f'slack.api_url = "{slack.url}/api/"\nhttp.listen = "{address}"')
        text += services(targets)
        (folder / "driftgate.toml").write_text(text.replace("cli:cy", ME))
        async with server(folder, {**SOCKET_MODE, "DRIFTGATE_ALERTS_TOKEN": TOKEN}) as process:
            await answers(f"http://{address}/readyz", 200)
            site = Site(f"http://{address}", http, slack, process.pid)
            # By its first card, a server has finished starting.
            await site.post(body_of(1, "firing", "First"))
            await site.until_a_card_says("First")
            yield site


def body_of(size, status, name="DiskFull"):
    alerts = [alert(name, status, service=f"s{n}") for n in range(size)]
    return json.dumps({"alerts": alerts}).encode()


async def one_storm(folder, size, waits, freezes):
    """Return the server's CPU seconds from a storm's first webhook to its cleared card.

    The time on the clock would flatter the ratio, as both sizes wait alike for Slack and for quiet.
    Four alerts get cards of their own, and the rest share one.
    """
    firing, resolved, shared = body_of(size, "firing"), body_of(size, "resolved"), size - 4
    async with serving(folder, size) as site:
        probing = asyncio.create_task(site.probe(waits))
        before = cpu_seconds(site.pid)
        await site.post(firing)
        await site.until_a_card_says(f"{shared:,} problems")
        await site.post(resolved)
        await site.until_a_card_says(f"Cleared: DiskFull on {shared:,} targets")
        seconds = cpu_seconds(site.pid) - before
        assert not probing.done(), probing.exception()
        probing.cancel()
        if freezes is not None and not freezes:
            freezes += await freeze_times(folder, site, size)
    return seconds


async def freeze_times(folder, site, size):
    """Return the seconds that `freeze` takes from the shell in a storm, and at rest."""

    async def freeze():
        ran = await cli(folder, "freeze", "prod", "1h", "storm")
        assert ran.code == 0, ran.out + ran.err

    async def keep_storming():
        for number in count():
            await site.post(body_of(size, "firing", f"Another{number}"))

    at_rest = await timed(freeze())
    storming = asyncio.create_task(keep_storming())
    during = await timed(freeze())
    assert not storming.done(), storming.exception()
    storming.cancel()
    return during, at_rest


async def storm(folder, rounds):
    folders, waits, freezes = (folder / str(number) for number in count()), [], []
    large, small = await alternate(
        rounds,
        lambda: one_storm(next(folders), ALERTS, waits, freezes),
        lambda: one_storm(next(folders), ALERTS // 10, [], None),
    )
    work = f"A storm of {ALERTS:,} alerts on as many targets"
    return [
        Row(f"{work}, fired and cleared: CPU, against a tenth of it", large, "s", 10, small),
        Row(f"{work}: the longest wait for `/healthz`", max(waits) * 1000, "ms", 100),
        Row(f"{work}: `freeze` from the shell, against at rest", freezes[0], "s", 3, freezes[1]),
    ]


async def flapping(folder, _rounds):
    """One alert fires and clears in two databases in turn. In one, it has done so many times."""
    firing, resolved = (body_of(1, status) for status in ("firing", "resolved"))

    async def flap(app):
        began = time.perf_counter()
        for body in (firing, resolved):
            await store(app.ctx, from_webhook(body, app.ctx.redactor))
            await triage(app.ctx, "prod")
        return time.perf_counter() - began

    for name in ("old", "new"):
        (folder / name).mkdir()
    text = team() + services(1)
    async with opened(folder / "old", text) as old, opened(folder / "new", text) as new:
        for _ in range(FLAPS):
            await flap(old)
        late, early = await alternate(COMPARED, lambda: flap(old), lambda: flap(new))
        async with old.store.read() as reader:
            (last,) = await reader.findings.numbered([FLAPS + 1])
        assert last.recovered and last.returns == FLAPS
    work = f"An alert's flap after {FLAPS:,} others, against its first {COMPARED}"
    return [Row(work, late * 1000, "ms", 1.2, early * 1000)]
