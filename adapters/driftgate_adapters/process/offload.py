"""Runs heavy work in a separate process. A thread would hold the GIL, and delay clicks.

Run as a module, it reads a pickled call on standard input and writes the outcome, so that no secret
in them touches a disk.
"""

import asyncio
import gc
import io
import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from driftgate_adapters.process.runner import inherited_environment
from driftgate_adapters.process.signals import raise_if_killed
from driftgate_core.errors import BackendError
from driftgate_core.steps import GivingWay

T = TypeVar("T")
_NICENESS = 10


class _Pieces(io.BytesIO):
    """Bytes for the unpickler, which lets other threads run only while it is in Python code."""

    def __init__(self, content: bytes) -> None:
        super().__init__(content)
        self._pauses = GivingWay()

    def read(self, size: int | None = -1, /) -> bytes:
        self._pauses.pause_if_due()
        return super().read(size)


async def offload(work: Callable[[], T]) -> T:
    """Run the work in a child process. It must return its changes to arguments, or lose them."""
    child = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", __name__),
        env=inherited_environment(),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        # A traceback can quote what was being read.
        stderr=asyncio.subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        os.setpriority(os.PRIO_PROCESS, child.pid, os.nice(0) + _NICENESS)
        printed, _ = await child.communicate(pickle.dumps(work))
    finally:
        with suppress(ProcessLookupError):
            child.kill()
        await child.wait()
    if child.returncode:
        raise_if_killed("The process that reads large output", child.returncode)
        raise BackendError(
            f"The process that reads large output ended with code {child.returncode}. "
            "Check that the machine has enough memory."
        )
    outcome: T | BackendError = await asyncio.to_thread(pickle.load, _Pieces(printed))
    if isinstance(outcome, BackendError):
        raise outcome
    return outcome


def _outcome(work: Callable[[], Any]) -> Any:
    try:
        return work()
    except BackendError as error:
        return BackendError(str(error))
    except Exception as error:
        return BackendError(f"driftgate hit an unexpected {type(error).__name__} in large output.")


if __name__ == "__main__":
    gc.disable()
    sys.stdout.buffer.write(pickle.dumps(_outcome(pickle.load(sys.stdin.buffer))))
