"""The replicas and their database: starting and stopping them, and the CPU time that they use."""

import asyncio
import os
import secrets
import signal
import sys
from collections import Counter
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path

from benchmarks.usage import children_cpu_seconds, cpu_seconds, resident_mb
from tests.support.processes import DRIFTGATE, SOCKET_MODE, eventually
from tests.support.slack import APP_TOKEN

# The first is never killed, so that its memory can be judged.
REPLICAS, KILLABLE = (0, 1, 2), (1, 2)
_LAUNCHER = Path(__file__).with_name("breaks.py")


class Servers:
    def __init__(self, folder, postgres, chat, broken):
        self._folder, self._postgres, self._chat = folder, postgres, chat
        self.database_url = postgres.url(postgres.create())
        self._program = [sys.executable, "-P", _LAUNCHER, broken] if broken else [DRIFTGATE]
        self._digest_key, self._processes = secrets.token_hex(32), {}
        self.cpu = Counter()

    async def start(self, replica):
        env = {
            **os.environ,
            **SOCKET_MODE,
            "SLACK_APP_TOKEN": f"{APP_TOKEN}-{replica}",
            "DRIFTGATE_DATABASE": self.database_url,
            "DRIFTGATE_DIGEST_KEY": self._digest_key,
            "TMPDIR": str(self._folder),
            "SOAK_FOLDER": str(self._folder),
            "SOAK_REPLICA": str(replica),
        }
        with (self._folder / f"replica-{replica}.log").open("ab") as log:
            streams = {"stdin": asyncio.subprocess.DEVNULL, "stdout": log, "stderr": log}
            self._processes[replica] = process = await asyncio.create_subprocess_exec(
                *self._program, "serve", cwd=self._folder / "config", env=env, **streams
            )
        await self.connected(replica)
        starting = cpu_seconds(process.pid)
        self.cpu["starting replicas"] += starting
        self.cpu["replicas"] -= starting

    async def connected(self, replica):
        await eventually(lambda: self._pid(replica) and self._chat.is_connected(replica), 180)

    def _pid(self, replica):
        process = self._processes[replica]
        if process.returncode is not None:
            raise RuntimeError(f"Replica {replica} exited by itself. Its log is in {self._folder}.")
        return process.pid

    async def kill(self, replica):
        pid = self._pid(replica)
        own, tools = cpu_seconds(pid), children_cpu_seconds(pid)
        self.cpu.update({"replicas": own, "the runbook's processes": tools})
        self._processes[replica].kill()
        await self._processes[replica].wait()
        await eventually(lambda: not self._chat.is_connected(replica))

    @contextmanager
    def paused(self, replica):
        os.kill(self._pid(replica), signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(self._pid(replica), signal.SIGCONT)

    def memory(self):
        return resident_mb(self._pid(REPLICAS[0]))

    def _count_database(self):
        lines = (self._folder / "data/postmaster.pid").read_text(encoding="utf-8").split()
        pid = int(lines[0])
        self.cpu["PostgreSQL"] += cpu_seconds(pid) + children_cpu_seconds(pid)

    async def restart_database(self, *, crash, seconds):
        self._count_database()
        if crash:
            await asyncio.to_thread(self._postgres.stop)
        else:
            await asyncio.to_thread(self._postgres.tool, "pg_ctl", "stop", "-m", "fast")
        try:
            await asyncio.sleep(seconds)
        finally:
            await asyncio.to_thread(self._postgres.start)

    @asynccontextmanager
    async def running(self):
        try:
            async with asyncio.TaskGroup() as group:
                for replica in REPLICAS:
                    group.create_task(self.start(replica))
            yield
            self._count_database()
            for replica in REPLICAS:
                await self.kill(replica)
        finally:
            for process in self._processes.values():
                with suppress(ProcessLookupError):
                    process.kill()
                await process.wait()
