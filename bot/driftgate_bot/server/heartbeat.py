"""Calling an outside monitor's URL while the server works, so that its silence is noticed."""

import asyncio
import logging
from collections.abc import Callable, Iterator
from urllib.parse import urlsplit

from driftgate_adapters.checkup import Check, Verdict
from driftgate_adapters.web.client import open_client
from driftgate_bot.config.errors import config_refusal
from driftgate_bot.config.load import Config
from driftgate_bot.config.schema import HeartbeatTable
from driftgate_core.errors import BackendError
from driftgate_core.text import duration

log = logging.getLogger(__name__)
_CALL_SECONDS, _RETRY_SECONDS = 10, 10


def _url(config: Config, table: HeartbeatTable) -> str:
    return config.variables.get(table.url_from, "").strip()


def _host(url: str) -> str | None:
    """Return the host of an http or https URL. The rest of it is a secret."""
    try:
        parts = urlsplit(url)
        return parts.hostname if parts.scheme in ("http", "https") and parts.port != 0 else None
    except ValueError:
        return None


def heartbeat_checks(config: Config) -> Iterator[Check]:
    """Check the URL without calling it, since a call would say that a server is up."""
    if not (table := config.file.heartbeat):
        return
    if not (url := _url(config, table)):
        detail = f"This server sends none until {table.url_from} is set, here or in .env."
        yield Check("heartbeat", Verdict.WARNING, detail)
    elif host := _host(url):
        yield Check("heartbeat", Verdict.OK, f"{host}, every {duration(table.every)}")
    else:
        detail = f"{table.url_from} isn't an http or https URL. Set it to the monitor's ping URL."
        yield Check("heartbeat", Verdict.FAILED, detail)


def require_usable_heartbeat(config: Config) -> None:
    for check in heartbeat_checks(config):
        if check.result is Verdict.FAILED:
            raise config_refusal(config.path, f"heartbeat: {check.detail}")
        if check.result is Verdict.WARNING:
            log.warning("heartbeat: %s", check.detail)


class Heartbeat:
    """Each call needs a round that has succeeded since the last one."""

    def __init__(self, current: Callable[[], Config]) -> None:
        self._current, self._succeeded = current, asyncio.Event()

    def round_succeeded(self) -> None:
        self._succeeded.set()

    async def run(self) -> None:
        while True:
            # A round from before the pause says nothing about the server now.
            self._succeeded.clear()
            await self._succeeded.wait()
            config = self._current()
            if (table := config.file.heartbeat) and _url(config, table):
                pause = table.every.total_seconds()
                was_sent = await _send(config, table)
                await asyncio.sleep(pause if was_sent else min(pause, _RETRY_SECONDS))


async def _send(config: Config, table: HeartbeatTable) -> bool:
    url = _url(config, table)
    try:
        async with open_client(table, config.variables) as client:
            status, _ = await client.request("GET", url, seconds=_CALL_SECONDS)
    except BackendError as error:
        log.warning("the heartbeat wasn't sent: %s", error)
        return False
    if status // 100 != 2:
        log.warning("%s answered %s to the heartbeat. Check %s", _host(url), status, table.url_from)
    return status // 100 == 2
