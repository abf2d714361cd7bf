"""A psql that stays open, so that one transaction can span several steps."""

import asyncio
import json
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import Any

from driftgate_core.errors import BackendError
from driftgate_core.ports.backend import Async

# Each statement must see what others committed while it waited for its locks.
BEGIN = "BEGIN ISOLATION LEVEL READ COMMITTED;"
_END = "end of script"
# Starts psql on a file of commands, and passes it each line of the output.
Start = Callable[[Path, Callable[[str], None]], Async[object]]


@cache
def script(name: str) -> str:
    """Return a file of the `sql` folder, with `:objects` filled in."""
    text = (Path(__file__).with_name("sql") / f"{name}.sql").read_text(encoding="utf-8")
    return text.replace(":objects", f"\n{script('objects')}") if ":objects" in text else text


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def lock_timeout(wait: timedelta) -> str:
    return f"SET lock_timeout = '{wait.total_seconds()}s';"


class Psql:
    def __init__(self, folder: Path, start: Start) -> None:
        self._folder, self._lines, self._ended = folder, list[str](), asyncio.Event()
        os.mkfifo(folder / "commands", 0o600)
        # Opened for reading too, so that it doesn't wait for psql.
        self._pipe = os.open(folder / "commands", os.O_RDWR)
        self._process = asyncio.create_task(start(folder / "commands", self._read))
        self._process.add_done_callback(lambda _: self._ended.set())

    def _read(self, line: str) -> None:
        if line.strip() == _END:
            self._ended.set()
        elif line.strip():
            self._lines.append(line)

    async def run(self, sql: str) -> list[Any]:
        """Run statements that print a JSON value a line, or nothing. An error ends the session."""
        (self._folder / "next.sql").write_text(sql, encoding="utf-8")
        self._lines = []
        if not self._process.done():
            self._ended.clear()
            os.write(self._pipe, f"\\ir next.sql\nSELECT '{_END}';\n".encode())
            await self._ended.wait()
        if self._process.done():
            self._process.result()
            raise BackendError("psql ended before its script did.")
        return [json.loads(line) for line in self._lines]

    async def run_file(self, path: Path) -> None:
        """Run a script of pg_restore's, and undo the settings that it makes."""
        path.rename(self._folder / "file.sql")
        await self.run(f"\\o /dev/null\n\\ir file.sql\n\\o\n{script('settings')}")

    async def close(self, *, interrupt: bool) -> None:
        os.close(self._pipe)
        if interrupt:
            self._process.cancel()
        await asyncio.gather(self._process, return_exceptions=True)


@asynccontextmanager
async def open_psql(folder: Path, start: Start) -> AsyncIterator[Psql]:
    """Open a session. What it hasn't committed is rolled back when it ends, however it ends."""
    psql, finished = Psql(folder, start), False
    try:
        await psql.run(script("settings"))
        yield psql
        finished = True
    finally:
        await psql.close(interrupt=not finished)
