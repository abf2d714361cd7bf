"""Noticing that someone else is applying a root, without taking the state's lock.

A plan made during an apply compares half-changed infrastructure with a half-written state.
"""

import asyncio
import hashlib
import json
import os
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from driftgate_adapters.backends.terraform import code
from driftgate_adapters.backends.terraform.program import Program
from driftgate_adapters.files import in_thread
from driftgate_core.errors import Postponed
from driftgate_core.text import one_line

_POLL_SECONDS = 0.2
_NEXT_STEP = "Try again when that has ended."


class OtherWriters:
    """Sees the lock of a local state. Of any other, it only sees that the state has changed."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._planned_from: str | None = None

    @asynccontextmanager
    async def excluded(self) -> AsyncIterator[None]:
        """Raise `Postponed` if what is done inside may have overlapped an apply."""
        deadline = time.monotonic() + self._program.settings.lock_timeout.total_seconds()
        while await in_thread(self._holder) and time.monotonic() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(_POLL_SECONDS)
        await self._require_no_holder()
        self._planned_from = await self._version()
        yield
        await self.require_none()

    async def require_none(self) -> None:
        """Raise `Postponed` if an apply is running, or has written since the last plan began."""
        await self._require_no_holder()
        if self._planned_from is not None and await self._version() != self._planned_from:
            raise Postponed(f"Someone else is applying: the state has just changed. {_NEXT_STEP}")

    async def _require_no_holder(self) -> None:
        if holder := await in_thread(self._holder):
            name = self._program.redactor.text(one_line(holder))
            raise Postponed(f"The state is locked, as {name} is applying. {_NEXT_STEP}")

    def _local_file(self) -> Path | None:
        program, workspace = self._program, self._program.settings.workspace
        backend = code.recorded_backend(program.data_dir)
        if backend.get("type", "local") != "local":
            return None
        config = backend.get("config") or {}
        if workspace == "default":
            return program.root / str(config.get("path") or "terraform.tfstate")
        folder = str(config.get("workspace_dir") or "terraform.tfstate.d")
        return program.root / folder / workspace / "terraform.tfstate"

    def _holder(self) -> str | None:
        """Return who has locked a local state for more than a plan."""
        state = self._local_file()
        if state is None or not _is_locked(state):
            return None
        try:
            lock = dict(json.loads(state.with_name(f".{state.name}.lock.info").read_bytes()))
        except (OSError, ValueError, TypeError):
            lock = {}
        if lock.get("Operation") == "OperationTypePlan":
            return None
        return str(lock.get("Who") or "someone else")

    async def _version(self) -> str | None:
        """Return text that changes with each write to the state, or None if it can't be read."""
        if state := await in_thread(self._local_file):
            return await in_thread(_hash_of, state)
        # Reading a mistyped workspace would create it.
        if await self._program.check_workspace():
            return None
        pulled = await self._program.run("state", "pull", *self._program.early_vars)
        return None if pulled.code else await in_thread(_serial_of, pulled.stdout)


def _is_locked(state: Path) -> bool:
    """Ask the system, which takes no lock. The file beside the state outlives a killed tool."""
    try:
        with state.open("rb") as file:
            try:
                os.lockf(file.fileno(), os.F_TEST, 0)
            except (BlockingIOError, PermissionError):
                return True
    except OSError:
        pass
    return False


def _hash_of(state: Path) -> str:
    try:
        return hashlib.sha256(state.read_bytes()).hexdigest()
    except OSError:
        return ""


def _serial_of(pulled: str) -> str:
    try:
        state = dict(json.loads(pulled))
    except (ValueError, TypeError):
        return ""
    # A state that was never written is given a new lineage at each pull.
    return f"{state.get('lineage')} {state['serial']}" if state.get("serial") else ""
