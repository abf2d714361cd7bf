"""Stopping slow work from outside: on request, or because the process is shutting down."""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from typing import Any, TypeVar

T = TypeVar("T")
_HALTED = "driftgate was told to stop"


class Stopped(Exception):
    """The work was interrupted on purpose. The text says why."""


class CancelScope:
    """Cancels the work that it guards when `stop` is called, or when `halt` is set."""

    def __init__(self, halt: asyncio.Event) -> None:
        self._halt, self._stop = halt, asyncio.Event()
        self._why = _HALTED

    def stop(self, why: str) -> None:
        """Cancel the work under way, and refuse any more. The first reason given is kept."""
        if not self._stop.is_set():
            self._why = why
            self._stop.set()

    async def guard(self, work: Coroutine[Any, Any, T]) -> T:
        """Return the work's result. If it is stopped, let it clean up and raise `Stopped`."""
        signals = (self._stop, self._halt)
        if any(signal.is_set() for signal in signals):
            work.close()
            raise Stopped(self._why)
        task = asyncio.create_task(work)
        waits = [asyncio.create_task(signal.wait()) for signal in signals]
        try:
            await asyncio.wait([task, *waits], return_when=asyncio.FIRST_COMPLETED)
        finally:
            for pending in (task, *waits):
                pending.cancel()
            await asyncio.wait([task])
        if task.cancelled():
            raise Stopped(self._why)
        try:
            return task.result()
        finally:
            # An error refers to this frame, and the task to the error. That cycle would keep all
            # that the work had loaded, such as a large plan.
            del task, pending

    @asynccontextmanager
    async def enter(self, manager: AbstractAsyncContextManager[T]) -> AsyncIterator[T]:
        """Use a context manager that is slow to enter. Only the entering can be stopped.

        It is entered in this task, where it is also left, so `guard` won't do.
        """

        async def expire_at(signal: asyncio.Event) -> None:
            await signal.wait()
            if deadline.when() is None:
                deadline.reschedule(0)

        async with AsyncExitStack() as stack:
            try:
                async with asyncio.timeout(None) as deadline:
                    waits = [asyncio.create_task(expire_at(it)) for it in (self._stop, self._halt)]
                    try:
                        entered = await stack.enter_async_context(manager)
                    finally:
                        for wait in waits:
                            wait.cancel()
            except TimeoutError:
                if deadline.expired():
                    raise Stopped(self._why) from None
                raise
            yield entered
