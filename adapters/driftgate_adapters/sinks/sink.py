"""A `[sinks.NAME]` table as the core's `Sink`."""

import asyncio
import logging
from collections.abc import Hashable
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING

from driftgate_adapters.chat.plain import Names
from driftgate_adapters.sinks.notice import Event, Notice, notice_of
from driftgate_adapters.sinks.settings import SinkSettings
from driftgate_core.errors import ChatUnavailable, MessageRejected
from driftgate_core.messages.outgoing import Delivery

if TYPE_CHECKING:
    from driftgate_adapters.sinks.services import Service

log = logging.getLogger(__name__)


class AppriseSink:
    """Imports Apprise only when it is used: it is optional, and slow to import."""

    def __init__(self, settings: SinkSettings, url: str, names: Names) -> None:
        self._settings, self._url, self._names = settings, url.strip(), names
        self._service: Service | None = None
        # The message that is being tried, by its nonce, and the recipients that already have it.
        self._nonce, self._reached = "", set[Hashable]()

    def describe(self) -> str:
        """Return the service and what it is sent, or raise `ChatUnavailable`. This blocks."""
        service = self._load()
        return f"{service.name}, for {'all messages' if self._takes_all(service) else 'incidents'}"

    def _load(self) -> "Service":
        if not find_spec("apprise"):
            raise ChatUnavailable("Sinks need Apprise. Install driftgate[notify].")
        from driftgate_adapters.sinks.services import BadUrl, Service

        try:
            self._service = self._service or Service(self._url)
        except BadUrl as error:
            raise ChatUnavailable(
                f"{self._settings.url_from} {error}. See docs/how-to/sinks.md for the forms."
            ) from None
        return self._service

    def _takes_all(self, service: "Service") -> bool:
        return self._settings.send == "all" if self._settings.send else not service.pages

    async def send(self, delivery: Delivery, link: str) -> None:
        service = await asyncio.to_thread(self._load)
        if delivery.message.incident or self._takes_all(service):
            if delivery.nonce != self._nonce:
                self._nonce, self._reached = delivery.nonce, set()
            notice = notice_of(delivery, link, self._names, exact=service.is_webhook)
            await self._send(service, notice, delivery.channel)

    async def _send(self, service: "Service", notice: Notice, channel: str) -> None:
        from driftgate_adapters.sinks.attempt import attempt
        from driftgate_adapters.sinks.failures import Cause

        failure = await attempt(partial(service.send, notice, self._reached))
        for plainer in notice.plainer_forms():
            if failure and failure.cause is Cause.MESSAGE:
                log.warning("%s %s, so a plainer message is tried", channel, failure.reason)
                failure = await attempt(partial(service.send, plainer, self._reached))
        if failure is None:
            return
        problem, advice = f"{service.name} {failure.reason}.", f"Check {self._settings.url_from}."
        if failure.cause is Cause.OUTAGE:
            raise ChatUnavailable(problem, retry_after=failure.retry_after)
        # One bad recipient mustn't keep later messages from the others.
        if self._reached or failure.partly_sent:
            raise MessageRejected(f"{problem} Other recipients got the message. {advice}")
        # A service may refuse to resolve what it doesn't have open.
        if failure.cause is Cause.MESSAGE and notice.event is Event.RESOLVED:
            raise MessageRejected(f"{problem} If the incident is open there, resolve it by hand.")
        # Even the plainest form was refused, so every later message would be too.
        raise ChatUnavailable(f"{problem} {advice}")
