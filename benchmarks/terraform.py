"""OpenTofu on a root of 200 files, ten of them edited by hand."""

import itertools

from benchmarks.measure import Row, alternate, opened, scanned, timed, tool
from tests.support.processes import SOCKET_MODE, server
from tests.support.roots import Root
from tests.support.slack import open_slack_stand_in
from tests.support.world import team

RESOURCES, DRIFTED = 200, 10
CODE = "".join(
    f'resource "local_file" "f{n}" {{\n  filename = "files/{n}"\n  content  = "text {n}"\n}}\n'
    for n in range(RESOURCES)
)


def drift(root):
    for number in range(0, RESOURCES, RESOURCES // DRIFTED):
        (root / f"files/{number}").write_text("edited")


async def by_hand(root, *commands):
    for command in commands:
        await tool(root.binary, *command.split(), cwd=root.path)


async def fix(folder, rounds):
    root, numbers = Root(folder / "root").build(CODE), itertools.count(1)

    async def click():
        drift(root)
        await slack.slash("UANA", "scan")
        card = await slack.card(f"#{(number := next(numbers))} Drift")
        await slack.until(lambda: slack.thread(card))

        async def to_verified():
            await slack.click("UANA", card, "Approve")
            await slack.until(lambda: f"#{number} verified" in slack.thread_text(card))

        seconds = await timed(to_verified())
        # The scan of the whole root that follows mustn't slow the other side.
        slack.private.clear()
        await slack.slash("UANA", "scan")
        await slack.told("UANA", f"clean ({RESOURCES} checked)")
        return seconds

    async def baseline():
        drift(root)
        return await timed(by_hand(root, "plan -out=p", "apply p", "plan -detailed-exitcode"))

    async with open_slack_stand_in() as slack:
        text = team(top=f'slack.api_url = "{slack.url}/api/"') + root.target()
        (folder / "driftgate.toml").write_text(text)
        async with server(folder, SOCKET_MODE):
            ours, theirs = await alternate(rounds, click, baseline)
    return [Row("Click to `verified`: 200 resources, 10 drifted", ours, "s", 0.6, theirs)]


async def scan(folder, rounds):
    drift(root := Root(folder / "root").build(CODE))
    async with opened(folder, team() + root.target()) as app:
        ours, theirs = await alternate(
            rounds,
            lambda: scanned(app, DRIFTED),
            lambda: timed(by_hand(root, "plan -out=p", "show -json p")),
        )
    return [Row("Scan of that root", ours, "s", 1.05, theirs)]
