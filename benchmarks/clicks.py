"""How soon a click is acknowledged while a large plan is being read.

`python -m benchmarks.clicks URL` is the baseline: Bolt, acknowledging and doing nothing else.
"""

import asyncio
import sys
from statistics import median, quantiles

from slack_bolt.adapter.socket_mode.aiohttp import AsyncSocketModeHandler
from slack_bolt.async_app import AsyncApp
from slack_sdk.web.async_client import AsyncWebClient

from benchmarks.measure import Row, alternate, timed
from benchmarks.plans import large_target, real_plan
from driftgate_adapters.chat.slack.render import BUTTON
from tests.support.processes import SOCKET_MODE, server
from tests.support.slack import APP_TOKEN, BOT_TOKEN, Post, open_slack_stand_in
from tests.support.world import team

AT_ONCE, BURSTS, APART = 50, 10, 0.5


async def bursts(slack):
    """Return the 99th percentile of the time to acknowledge, in milliseconds."""
    button = {"type": "button", "action_id": f"{BUTTON}:0", "value": "pending"}
    times, card = [], Post("CPROD", "1.0")
    for _ in range(BURSTS):
        clicks = (timed(slack.click(f"U{n}", card, button)) for n in range(AT_ONCE))
        times += await asyncio.gather(*clicks)
        await asyncio.sleep(APART)
    return quantiles(times, n=100)[98] * 1000


async def answered(slack, user, command, words, channel="CPROD"):
    slack.private[:] = [
        answer
        for answer in slack.private
        if answer.user in ("UANA", "UBOB") and answer.user != user
    ]
    await slack.slash(user, command, channel)
    await slack.told(user, words)


async def keep_scanning(slack, done):
    while not done.is_set():
        await answered(slack, "UANA", "scan large", "1 target", "CSTAGING")


async def slowest_answer(slack):
    """Return the slowest answer during one scan, in milliseconds."""
    waits = []
    scanning = asyncio.create_task(answered(slack, "UANA", "scan large", "1 target", "CSTAGING"))
    while not scanning.done():
        waits.append(await timed(answered(slack, "UBOB", "status", "Status")))
        await asyncio.sleep(0.05)
    return max(waits) * 1000


async def acknowledging(folder, rounds):
    target, stalls = large_target(folder, real_plan(folder), 10_000), []

    async def busy():
        done = asyncio.Event()
        scanning = asyncio.create_task(keep_scanning(ours, done))
        figure = await bursts(ours)
        done.set()
        await scanning
        stalls.append(await slowest_answer(ours))
        return figure

    async with open_slack_stand_in() as ours, open_slack_stand_in() as theirs:
        top = f'slack.api_url = "{ours.url}/api/"\ncommands_per_minute = 10000'
        (folder / "driftgate.toml").write_text(team(top=top) + target)
        argv = (sys.executable, "-m", __name__, theirs.url)
        bare = await asyncio.create_subprocess_exec(*argv, stdout=asyncio.subprocess.DEVNULL)
        try:
            async with server(folder, SOCKET_MODE):
                for side in (ours, theirs):
                    await side.until(lambda slack=side: slack.sockets)
                figure, baseline = await alternate(rounds, busy, lambda: bursts(theirs))
        finally:
            bare.kill()
            await bare.wait()
    during = "during a large plan"
    return [
        Row(f"Click acknowledged, p99 of {AT_ONCE} at once, {during}", figure, "ms", 1.5, baseline),
        Row("Slowest `status` in chat during that plan", median(stalls), "ms", 500),
    ]


async def _bare(url):
    app = AsyncApp(client=AsyncWebClient(BOT_TOKEN, f"{url}/api/"))

    @app.action(f"{BUTTON}:0")
    async def _(ack):
        await ack()

    await AsyncSocketModeHandler(app, APP_TOKEN).start_async()


if __name__ == "__main__":
    asyncio.run(_bare(sys.argv[1]))
