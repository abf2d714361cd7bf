"""One of Slack's read methods, with a cache, and within its rate limit."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from time import monotonic
from typing import Any

from driftgate_adapters.chat.slack.api import translate_errors
from driftgate_core.errors import ChatUnavailable, MessageRejected

log = logging.getLogger(__name__)
Json = dict[str, Any]
_CACHE_SIZE = 5000


class Lookup:
    def __init__(self, name: str, call: Callable[[str], Awaitable[Any]]) -> None:
        self._name, self._call = name, call
        # Each with the time when Slack was asked.
        self._answers: dict[str, tuple[float, Json]] = {}
        self._calls: dict[str, tuple[float, asyncio.Task[Json | None]]] = {}
        self._not_before = 0.0

    @property
    def rate_limited(self) -> bool:
        return monotonic() < self._not_before

    async def get(self, key: str = "", *, age: float, wait: float = 0) -> Json | None:
        """Return an answer that is less than `age` old, or None. Concurrent callers share a call.

        A rate limit is waited out if it ends within `wait` seconds.
        """
        oldest, deadline = monotonic() - age, monotonic() + wait
        while True:
            if key in self._answers and self._answers[key][0] > oldest:
                return self._answers[key][1]
            if not self.rate_limited:
                answer = await asyncio.shield(self._shared_call(key, oldest))
                if answer is not None or not self.rate_limited:
                    return answer
            if self._not_before > deadline:
                return None
            await asyncio.sleep(self._not_before - monotonic())

    def _shared_call(self, key: str, oldest: float) -> asyncio.Task[Json | None]:
        if key not in self._calls or self._calls[key][0] <= oldest:
            asked = monotonic()
            self._calls[key] = (asked, asyncio.create_task(self._fetch(key, asked)))
        return self._calls[key][1]

    async def _fetch(self, key: str, asked: float) -> Json | None:
        try:
            with translate_errors():
                answer = dict((await self._call(key)).data)
        except (ChatUnavailable, MessageRejected) as error:
            log.warning("can't look up %s: %s", f"{self._name} {key}".strip(), error)
            if isinstance(error, ChatUnavailable) and error.retry_after:
                self._not_before = monotonic() + error.retry_after
            else:
                self._answers.pop(key, None)
            return None
        finally:
            if key in self._calls and self._calls[key][0] == asked:
                del self._calls[key]
        if len(self._answers) > _CACHE_SIZE:
            self._answers.clear()
        if key not in self._answers or self._answers[key][0] < asked:
            self._answers[key] = (asked, answer)
        return answer
