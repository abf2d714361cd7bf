"""Finds the queues under `[events]`, and checks them without taking a message."""

import asyncio

from driftgate_adapters.checkup import Check, Verdict
from driftgate_adapters.events.sqs import Location, Queue, QueueError, locate, require_boto3
from driftgate_bot.config.errors import config_refusal
from driftgate_bot.config.load import Config
from driftgate_core.text import count


def queues_of(config: Config) -> dict[str, Location]:
    return {name: locate(each.sqs, config.variables) for name, each in config.file.events.items()}


def require_queue_library(config: Config) -> None:
    for name in config.file.events:
        try:
            require_boto3()
        except QueueError as error:
            raise config_refusal(config.path, f"events.{name}: {error}") from None


async def queue_checks(config: Config) -> list[Check]:
    async def check(name: str, location: Location) -> Check:
        label = f"events {name}"
        try:
            waiting = await Queue(location).waiting()
        except QueueError as error:
            return Check(label, Verdict.FAILED, str(error))
        return Check(label, Verdict.OK, f"{location.url}, with {count(waiting, 'message')} waiting")

    return await asyncio.gather(*(check(*each) for each in queues_of(config).items()))
