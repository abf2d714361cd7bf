"""File locks between processes. A lock is released if its process dies."""

import asyncio
import itertools
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path

from driftgate_core.errors import BackendError


def take(path: Path, stack: ExitStack) -> bool:
    """Take the lock until the stack closes, if it is free. Return whether it was."""
    # Only here, as most commands take no lock.
    import filelock

    # A soft lock, which is the fallback where there is no flock, would outlast a killed process.
    lock = filelock.FileLock(path, blocking=False, thread_local=False, fallback_to_soft=False)
    try:
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        stack.enter_context(lock)
    except filelock.Timeout:
        return False
    except OSError as error:
        raise BackendError(f"Can't lock {path}: {error.strerror}.") from None
    return True


def free_slot(parent: Path, stack: ExitStack) -> Path:
    """Take the first numbered path in a folder that nobody else is using."""
    slots = (parent / str(number) for number in itertools.count())
    return next(slot for slot in slots if take(slot.with_suffix(".lock"), stack))


@asynccontextmanager
async def held(path: Path, retry: float = 0.02) -> AsyncIterator[None]:
    with ExitStack() as stack:
        while not take(path, stack):  # noqa: ASYNC110 - another process can't set an event
            await asyncio.sleep(retry)
        yield
