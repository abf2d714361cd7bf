"""Builds the sinks whose URLs this process has, and checks them without sending anything."""

import asyncio
import logging
from collections.abc import Iterator

from driftgate_adapters.checkup import Check, Verdict
from driftgate_adapters.sinks.sink import AppriseSink
from driftgate_bot.config.errors import config_refusal
from driftgate_bot.config.load import Config
from driftgate_core.errors import ChatUnavailable
from driftgate_core.model.actor import SINK

log = logging.getLogger(__name__)


def sinks_of(config: Config) -> dict[str, AppriseSink]:
    """Return the sinks whose variable is set, by channel."""
    return {
        f"{SINK}:{name}": AppriseSink(settings, url, config.estate.people)
        for name, settings in config.file.sinks.items()
        if (url := config.variables.get(settings.url_from, "").strip())
    }


def sink_checks(config: Config) -> Iterator[Check]:
    sinks, used = sinks_of(config), config.estate.channels(SINK)
    for name, settings in config.file.sinks.items():
        channel, label = f"{SINK}:{name}", f"sink {name}"
        if channel not in used:
            detail = f"Nothing is sent to it. Add “{channel}” to channels, or to escalate."
            yield Check(label, Verdict.WARNING, detail)
        elif channel not in sinks:
            detail = f"Its messages will wait until {settings.url_from} is set, here or in .env."
            yield Check(label, Verdict.FAILED, detail)
        else:
            try:
                yield Check(label, Verdict.OK, sinks[channel].describe())
            except ChatUnavailable as problem:
                yield Check(label, Verdict.FAILED, str(problem))


async def require_usable_sinks(config: Config) -> None:
    """Refuse a URL that can never work. An unset one is only logged: another server may have it."""
    for channel, sink in sinks_of(config).items():
        try:
            await asyncio.to_thread(sink.describe)
        except ChatUnavailable as problem:
            raise config_refusal(config.path, f"{channel}: {problem}") from None
    for check in sink_checks(config):
        if check.result is not Verdict.OK:
            log.warning("%s: %s", check.name, check.detail)
