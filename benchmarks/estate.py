"""Large estates on real `driftgate serve` processes and a real PostgreSQL, with a cheap backend.

A replica uses one core at most, so more of them gain only while cores are free or scans wait.
"""

import asyncio
import os
import secrets
import shutil
import signal
import time
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from itertools import count
from pathlib import Path
from statistics import median

import aiohttp

from benchmarks.clicks import answered
from benchmarks.measure import Row
from benchmarks.usage import cpu_seconds
from driftgate_adapters.store.location import Server, open_store
from tests.support.postgres import open_postgres
from tests.support.processes import SOCKET_MODE, answers, eventually, free_port, logged, server
from tests.support.slack import open_slack_stand_in

TARGETS, REPLICAS = 10_000, 3
# The length of one round of each measurement.
RESTING_SECONDS, SCANNING_SECONDS = 15, 4
# Long enough to record the configuration and read every due time.
SETTLING_SECONDS = 6
TOOL_SECONDS, DATABASE_DELAY_SECONDS = 0.5, 0.002


class Estate:
    """A configuration whose targets are each scanned hourly, and its database."""

    def __init__(self, folder, postgres, targets, top="roles.approvers = []"):
        self.folder, self.postgres, self.database = folder, postgres, postgres.create()
        self.names, self._numbers = [f"t{number}" for number in range(targets)], count()
        plugin = folder / "site/cheap-1.dist-info"
        plugin.mkdir(parents=True)
        (plugin / "METADATA").write_text("Name: cheap\nVersion: 1\n")
        (plugin / "entry_points.txt").write_text("[driftgate.backends]\ncheap = cheap:Cheap\n")
        shutil.copy(Path(__file__).with_name("estate_backend.py"), folder / "site/cheap.py")
        tables = (
            f'[targets.{name}]\nkind = "cheap"\nlabel = "{name}"\nevery = "1h"\n'
            for name in self.names
        )
        (folder / "driftgate.toml").write_text("\n".join([top, *tables]))
        (folder / "scans").touch()
        self.set_wait(0)
        self.env = {
            "PYTHONPATH": str(folder / "site"),
            "DRIFTGATE_DATABASE": postgres.url(self.database),
            "DRIFTGATE_DIGEST_KEY": secrets.token_hex(32),
        }

    def set_wait(self, seconds):
        (self.folder / "wait.new").write_text(str(seconds))
        (self.folder / "wait.new").replace(self.folder / "wait")

    def scans(self):
        return (self.folder / "scans").read_text().split()

    async def mark_scanned(self):
        async with open_store(Server(self.postgres.url(self.database))):
            pass
        self.postgres.sql(
            self.database,
            "INSERT INTO targets (name, result, scanned_at, observed_at, unchecked, wanted) "
            "SELECT 't' || n, 'clean', at, at, 0, false FROM timezone('UTC', now()) at, "
            f"generate_series(0, {len(self.names) - 1}) n",
        )

    async def start(self, stack, replicas):
        """Start more servers, and return their processes once they are up."""
        logs = [f"serve-{next(self._numbers)}.log" for _ in range(replicas)]
        started = [
            await stack.enter_async_context(server(self.folder, self.env, log=log)) for log in logs
        ]
        for log in logs:
            await logged(self.folder, "watching", log)
        return started

    def cpu_seconds(self, processes):
        """The CPU time of these servers, and of PostgreSQL's processes that serve them."""
        ours = f"SELECT pid FROM pg_stat_activity WHERE datname = '{self.database}'"
        pids = [*(each.pid for each in processes), *self.postgres.sql("postgres", ours).split()]
        used = {}
        for pid in pids:
            with suppress(FileNotFoundError):
                used[pid] = cpu_seconds(pid)
        return used


class SlowLink:
    """A proxy on loopback that holds back each of the database's answers, as a network does."""

    def __init__(self, port):
        self._port, self.delay = port, 0

    async def connected(self, reader, writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._port)
        with suppress(asyncio.CancelledError):
            await asyncio.gather(
                self._copy(reader, far_writer, delayed=False),
                self._copy(far_reader, writer, delayed=True),
            )

    async def _copy(self, reader, writer, delayed):
        with suppress(OSError):
            while data := await reader.read(1 << 16):
                if delayed and self.delay:
                    await asyncio.sleep(self.delay)
                writer.write(data)
        writer.close()


@asynccontextmanager
async def database_in(folder):
    # PostgreSQL may run under another account.
    folder.chmod(0o755)
    (folder / "postgres").mkdir()
    with open_postgres(folder / "postgres", durable=True) as postgres:
        async with AsyncExitStack() as stack:
            yield postgres, stack


async def resting(folder, rounds, targets=TARGETS):
    """Both estates run at the same time, on three replicas each. No scan falls due meanwhile."""
    async with database_in(folder) as (postgres, stack):
        running = {}
        for size in (targets, targets // 10):
            estate = Estate(folder / str(size), postgres, size)
            await estate.mark_scanned()
            running[estate] = await estate.start(stack, REPLICAS)
        postgres.sql("postgres", "CHECKPOINT", user="admin")
        await asyncio.sleep(RESTING_SECONDS)
        before = {estate: estate.cpu_seconds(each) for estate, each in running.items()}
        await asyncio.sleep(seconds := rounds * RESTING_SECONDS)
        shares = []
        for estate, processes in running.items():
            after = estate.cpu_seconds(processes)
            used = sum(after[pid] - before[estate].get(pid, 0) for pid in after)
            shares.append(used / seconds * 100)
            assert not estate.scans() and all(each.returncode is None for each in processes)
    work = f"CPU of three idle replicas, {targets:,} targets against {targets // 10:,}"
    return [Row(work, shares[0], "%", 1.2, shares[1])]


async def _milliseconds_a_scan(estate, rounds):
    figures = []
    # The first round only warms up.
    for seconds in (SCANNING_SECONDS / 2, *[SCANNING_SECONDS] * rounds):
        before, began = len(estate.scans()), time.perf_counter()
        await asyncio.sleep(seconds)
        made = len(estate.scans()) - before
        figures.append((time.perf_counter() - began) / max(made, 1) * 1000)
    return median(figures[1:])


async def replicas(folder, rounds, targets=TARGETS, delay=DATABASE_DELAY_SECONDS):
    """Every target is due. The figure is the time between two finished scans."""
    cases = {
        f"each waits {TOOL_SECONDS} s for its tool": (TOOL_SECONDS, 0, 0.4),
        f"each answer of the database takes {delay * 1000:g} ms more": (0, delay, 0.8),
    }
    async with database_in(folder) as (postgres, stack):
        estate, link = Estate(folder / "estate", postgres, targets), SlowLink(postgres.port)
        listener = await asyncio.start_server(link.connected, "127.0.0.1", 0)
        stack.callback(listener.close)
        port = listener.sockets[0].getsockname()[1]
        url = estate.env["DRIFTGATE_DATABASE"]
        estate.env["DRIFTGATE_DATABASE"] = url.replace(f":{postgres.port}/", f":{port}/")
        figures = {case: [] for case in cases}
        for more in (1, REPLICAS - 1):
            estate.set_wait(TOOL_SECONDS)
            await estate.start(stack, more)
            await eventually(estate.scans)
            for case, (wait, link.delay, _) in cases.items():
                estate.set_wait(wait)
                figures[case].append(await _milliseconds_a_scan(estate, rounds))
        scans = estate.scans()
        assert len(scans) == len(set(scans)), "a target was scanned twice"
        assert len(scans) < targets, "the scans ran out, so give more targets"
    work = f"Time a scan, three replicas against one, on {os.cpu_count()} cores"
    return [
        Row(f"{work}: {case}", three, "ms", cases[case][2], one)
        for case, (one, three) in figures.items()
    ]


async def _longest_wait(http, url, work):
    """Ask for the URL again and again until the work ends. Return the longest wait, in ms."""
    task, longest = asyncio.ensure_future(work), 0
    while not task.done():
        began = time.perf_counter()
        async with http.get(url) as response:
            assert response.status == 200
        longest = max(longest, time.perf_counter() - began)
        await asyncio.sleep(0.005)
    await task
    return longest * 1000


async def pauses(folder, rounds, targets=TARGETS):
    """The longest that one server keeps `/healthz` waiting, from the moment that it listens."""
    async with database_in(folder) as (postgres, stack):
        slack = await stack.enter_async_context(open_slack_stand_in())
        http = await stack.enter_async_context(aiohttp.ClientSession())
        address = f"127.0.0.1:{free_port()}"
        top = (
            f'http.listen = "{address}"\nslack.api_url = "{slack.url}/api/"\n'
            'roles.approvers = ["slack:UANA"]\nenvironments.default.channels = ["slack:CPROD"]'
        )
        estate = Estate(folder / "estate", postgres, targets, top)
        estate.env |= {**SOCKET_MODE, "DRIFTGATE_METRICS_TOKEN": "metrics"}
        await estate.mark_scanned()
        process = await stack.enter_async_context(server(estate.folder, estate.env))
        await answers(health := f"http://{address}/healthz", 200)
        reloads = count(1)

        async def scrape():
            bearer = {"Authorization": "Bearer metrics"}
            async with http.get(f"http://{address}/metrics", headers=bearer) as response:
                assert (await response.read()).count(b"\ndriftgate_scan_failing{") == targets

        async def status():
            await answered(slack, "UANA", "status", f"{targets} clean")

        async def reload():
            process.send_signal(signal.SIGHUP)
            await logged(estate.folder, "reloaded; ", times=next(reloads))
            await asyncio.sleep(SETTLING_SECONDS)

        figures = {"start-up": await _longest_wait(http, health, asyncio.sleep(SETTLING_SECONDS))}
        for name, work in (("`/metrics`", scrape), ("`status`", status), ("a reload", reload)):
            figures[name] = max([await _longest_wait(http, health, work()) for _ in range(rounds)])
    return [
        Row(f"Longest pause with {targets:,} targets: {name}", figure, "ms", 100)
        for name, figure in figures.items()
    ]
