"""Moves events from a queue into the store. Any number of servers may read one queue."""

import asyncio
import logging
from collections.abc import Callable
from functools import partial

from driftgate_adapters.background import attempt
from driftgate_adapters.events.cloudtrail.record import Malformed, read_event
from driftgate_adapters.events.sqs import Message, Queue, QueueError
from driftgate_core.model.hint import CloudEvent
from driftgate_core.workflows.drift.events import receive
from driftgate_core.workflows.findings import event_queues
from driftgate_core.workflows.runtime.context import Context

log = logging.getLogger(__name__)
_LONGEST_PAUSE = 60


class QueueReader:
    def __init__(self, name: str, queue: Queue, context: Callable[[], Context]) -> None:
        """`context` returns the current one, which a reload replaces."""
        self._name, self.queue, self._context = name, queue, context
        self.error: str | None = None

    async def run(self) -> None:
        pause, wait = 1, False
        while True:
            # The first read, and one after a failure, doesn't wait, so that the status is prompt.
            wait = await self.read_once(wait=wait)
            if wait:
                pause = 1
            else:
                await self._context().clock.sleep(pause)
                pause = min(pause * 2, _LONGEST_PAUSE)

    async def read_once(self, *, wait: bool) -> bool:
        """Take one batch, and return whether the queue and the store both worked."""
        try:
            messages = await self.queue.receive(wait=wait)
            if done := await self._store(messages):
                await self.queue.delete(done)
        except QueueError as error:
            await self._report(str(error))
            return False
        await self._report(None)
        return bool(done) or not messages

    async def _store(self, messages: list[Message]) -> list[Message]:
        """Return the messages that are finished with. The queue offers the others again."""
        events, malformed = await asyncio.to_thread(self._read, messages)
        done = [message for message in messages if message not in events]
        if await self._save(list(events.values()), len(done) - malformed, malformed):
            return messages
        if len(events) > 1:
            # One of them may be the cause.
            done += [message for message, event in events.items() if await self._save([event])]
        return done

    def _read(self, messages: list[Message]) -> tuple[dict[Message, CloudEvent], int]:
        """Return the events, and how many messages were malformed."""
        events, malformed = {}, 0
        for message in messages:
            try:
                if isinstance(event := read_event(message.body), CloudEvent):
                    events[message] = event
            except Malformed as error:
                malformed += 1
                log.warning("events from %s: dropped message %s. %s", self._name, message.id, error)
        return events, malformed

    async def _save(self, events: list[CloudEvent], skipped: int = 0, malformed: int = 0) -> bool:
        work = partial(receive, self._context(), events, skipped=skipped, malformed=malformed)
        return await attempt(f"storing events from {self._name}", work)

    async def _report(self, error: str | None) -> None:
        if error and error != self.error:
            log.warning("can't read events from %s: %s", self._name, error)
        elif self.error and not error:
            log.info("events from %s can be read again", self._name)
        self.error = error
        work = partial(event_queues.record, self._context(), self._name, error)
        await attempt(f"recording the status of events from {self._name}", work)
