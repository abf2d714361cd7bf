"""driftgate as users run it: in processes of its own."""

import asyncio
import json
import os
import socket
import sys
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import aiohttp

from driftgate_adapters.process.runner import GRACE
from driftgate_bot.config.schema import ConfigFile
from driftgate_bot.local import local_actor
from tests.support import slack as stand_in

ME = local_actor().account
DRIFTGATE = str(Path(sys.executable).with_name("driftgate"))
LONGEST_STOP = (ConfigFile.model_fields["drain"].default + GRACE).total_seconds()
SOCKET_MODE = {"SLACK_BOT_TOKEN": stand_in.BOT_TOKEN, "SLACK_APP_TOKEN": stand_in.APP_TOKEN}
HTTP_MODE = {"SLACK_BOT_TOKEN": stand_in.BOT_TOKEN, "SLACK_SIGNING_SECRET": stand_in.SIGNING_SECRET}


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


async def start(folder, *words, env=None, **streams):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE)
    return await asyncio.create_subprocess_exec(
        DRIFTGATE, *words, cwd=folder, env={**os.environ, **(env or {})}, **pipes | streams
    )


async def finish(process, typed=""):
    out, err = await process.communicate(typed.encode())
    return Ran(process.returncode, out.decode(), err.decode())


async def cli(folder, *words, env=None, typed=""):
    return await finish(await start(folder, *words, env=env), typed)


@asynccontextmanager
async def server(folder, env=None, *flags, log="serve.log"):
    with (folder / log).open("ab") as file:
        process = await start(folder, "serve", *flags, env=env, stdout=file, stderr=file)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            process.terminate()
        await process.wait()


@asynccontextmanager
async def daemon(folder, *argv, ready, status=200):
    quiet = dict.fromkeys(("stdout", "stderr"), asyncio.subprocess.DEVNULL)
    process = await asyncio.create_subprocess_exec(*argv, cwd=folder, **quiet)
    try:
        await answers(ready, status)
        yield process
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


async def eventually(check, seconds=60):
    """For what another process does without telling us: files, ports and its own children."""
    async with asyncio.timeout(seconds):
        while True:
            result = check()
            if result := (await result if asyncio.iscoroutine(result) else result):
                return result
            await asyncio.sleep(0.05)


def logged(folder, words, log="serve.log", times=1):
    return eventually(lambda: (folder / log).read_text().count(words) >= times)


async def http_status(url):
    try:
        async with aiohttp.request("GET", url) as response:
            return response.status
    except aiohttp.ClientError:
        return None


async def answers(url, status):
    async def check():
        return await http_status(url) == status

    await eventually(check)


def child_of(pid):
    return int(Path(f"/proc/{pid}/task/{pid}/children").read_text(encoding="utf-8").split()[0])


def is_alive(pid):
    try:
        os.kill(pid, 0)
        # A container's first process may never collect an orphan that has exited.
        stat = Path(f"/proc/{pid}/stat")
        return not stat.exists() or ") Z " not in stat.read_text(encoding="utf-8")
    except (ProcessLookupError, FileNotFoundError):
        return False
