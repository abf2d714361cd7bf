"""What the server and `doctor` need from a chat platform, beyond the core's `Chat`."""

import asyncio
import logging
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import TYPE_CHECKING, Any, Protocol

from driftgate_adapters.background import restart_on_failure
from driftgate_adapters.checkup import Check
from driftgate_core.model.estate import Estate
from driftgate_core.ports.chat import Chat
from driftgate_core.ports.commands import Commands, Intake

if TYPE_CHECKING:
    from aiohttp.typedefs import Handler

log = logging.getLogger(__name__)
# Does the named work in one process at a time.
Alone = Callable[[str, Callable[[], Awaitable[None]]], Awaitable[None]]


class Platform(Protocol):
    @property
    def chat(self) -> Chat: ...

    @property
    def routes(self) -> Mapping[str, "Handler"]:
        """The paths that it takes POST requests on."""

    def listening(self, commands: Commands, alone: Alone) -> AbstractAsyncContextManager[None]:
        """Take commands. It connects in the background, so an outage blocks nothing else."""

    def use(self, estate: Estate) -> None:
        """Switch to this configuration, on the same connection."""

    async def ready(self) -> bool: ...

    def checkup(self) -> AsyncIterator[Check]: ...


def addressed(text: str, bot: object) -> tuple[str, bool] | None:
    """Return the words for the bot, and whether text precedes its mention. None if unmentioned."""
    before, *rest = re.split(rf"<@!?{bot}(?:\|[^>]*)?>[:,]?", text, maxsplit=1)
    if not rest:
        return None
    before, after = before.strip(), rest[0].strip()
    return after or before, bool(before)


class PendingRequests:
    """Requests that have been acknowledged and are still being worked on."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()

    def start(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._ended)
        return task

    def _ended(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and task.exception():
            log.error("a request from chat failed", exc_info=task.exception())

    async def finished(self) -> None:
        while self._tasks:
            await asyncio.wait(self._tasks)


@asynccontextmanager
async def taking_commands(
    platform: str, intake: Intake, pending: PendingRequests
) -> AsyncIterator[None]:
    """Keep the intake running during the block, and then wait for the requests in progress."""
    try:
        async with restart_on_failure(f"taking commands from {platform}", intake.resume_abandoned):
            yield
            await pending.finished()
    finally:
        await pending.finished()
