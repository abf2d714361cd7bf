"""Locks on files, which hold across processes and go with a process that dies."""

import asyncio
import fcntl
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path

from driftgate_core.errors import BackendError


def take(path: Path, stack: ExitStack) -> bool:
    """If it is free, hold it until the stack closes."""
    with ExitStack() as attempt:
        try:
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            fcntl.flock(attempt.enter_context(path.open("a")), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        except OSError as error:
            raise BackendError(f"Can't lock {path}: {error.strerror}.") from None
        stack.push(attempt.pop_all())
        return True


@asynccontextmanager
async def held(path: Path, retry: float = 0.02) -> AsyncIterator[None]:
    with ExitStack() as stack:
        while not take(path, stack):  # noqa: ASYNC110 - another process can't set an event
            await asyncio.sleep(retry)
        yield
