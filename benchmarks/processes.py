"""What a server costs at rest, and how soon the command line answers."""

import asyncio
import sys

from benchmarks.measure import Row, alternate, opened, timed, tool
from benchmarks.usage import cpu_seconds, resident_mb
from driftgate_core.model.target import ScanResult, TargetStatus
from tests.support.gateway import TOKEN, open_gateway
from tests.support.processes import DRIFTGATE, ME, SOCKET_MODE, answers, free_port, server
from tests.support.slack import open_slack_stand_in
from tests.support.world import fake_estate, team

IDLE_SECONDS = 60
# What no `status` can do without. Like driftgate, it spends no time on collecting garbage.
LIBRARIES = """
import gc; gc.disable()
import aiosqlite, pydantic_settings, rich.console, typer
import sqlalchemy.dialects.sqlite, sqlalchemy.ext.asyncio
gc.freeze()
"""


async def idle(folder, _rounds):
    """Half of the targets have an interval, and half a cron. None falls due meanwhile."""
    async with open_slack_stand_in() as slack, open_gateway() as gateway:
        address = f"127.0.0.1:{free_port()}"
        top = f'slack.api_url = "{slack.url}/api/"\ndiscord.api_url = "{gateway.url}/api"\n'
        text = team(top=f'{top}http.listen = "{address}"', channels=["slack:CPROD", "discord:7"])
        for n in range(1000):
            when = 'every = "1h"' if n % 2 else f'cron = "{n % 60} 6 29 2 *"'
            text += (
                f'[targets.t{n}]\nkind = "terraform"\nenvironment = "prod"\npath = "."\n{when}\n'
            )
        async with opened(folder, text) as app, app.store.write() as tx:
            for name in app.ctx.estate.targets:
                await tx.statuses.save(TargetStatus(name, ScanResult.CLEAN, app.ctx.clock.now()))
        async with server(folder, {**SOCKET_MODE, "DISCORD_TOKEN": TOKEN}) as process:
            await answers(f"http://{address}/readyz", 200)
            before = cpu_seconds(process.pid)
            await asyncio.sleep(IDLE_SECONDS)
            after = cpu_seconds(process.pid)
            resident = resident_mb(process.pid)
    work = "Idle server, both platforms, 1,000 targets"
    return [
        Row(f"{work}: memory", resident, "MB", 150),
        Row(f"{work}: CPU", (after - before) / IDLE_SECONDS * 100, "%", 1),
    ]


async def starting(folder, rounds):
    (folder / "driftgate.toml").write_text(fake_estate().replace("cli:cy", ME))
    commands = ((DRIFTGATE, "--help"), (DRIFTGATE, "status"), (sys.executable, "-c", LIBRARIES))
    sides = (lambda argv=argv: timed(tool(*argv, cwd=folder)) for argv in commands)
    helping, status, libraries = await alternate(rounds * 3, *sides)
    return [
        Row("`driftgate --help`", helping, "s", 0.2),
        Row("`driftgate status`", status, "s", 0.4),
        Row("`driftgate status`, against importing its libraries", status, "s", 2, libraries),
    ]
