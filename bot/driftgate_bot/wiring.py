"""Plugging the adapters into the core."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from driftgate_adapters.clock import SystemClock
from driftgate_adapters.infra.settings import Provisions
from driftgate_adapters.store.database import SqlStore, open_store
from driftgate_bot.config.load import Config
from driftgate_bot.config.secrets import reveal
from driftgate_core.digest import Digester
from driftgate_core.workflows.context import Context

if TYPE_CHECKING:
    from driftgate_adapters.chat.slack.connection import Slack


@dataclass(frozen=True)
class App:
    config: Config
    store: SqlStore
    ctx: Context
    slack: "Slack | None"


@asynccontextmanager
async def open_app(config: Config, *, chat: bool) -> AsyncIterator[App]:
    """With `chat`, the platforms that have a token are loaded, which takes a while."""
    file, estate = config.file, config.estate
    async with AsyncExitStack() as stack:
        store = await stack.enter_async_context(open_store(config.database))
        async with store.read() as reader:
            key = (
                await reader.digest_key()
                + (reveal(config.secrets.driftgate_digest_key) or "").encode()
            )
        backends = {
            name: settings.backend(
                Provisions(
                    Digester(key, name, estate.targets[name].environment),
                    config.variables,
                    config.secrets.values,
                )
            )
            for name, settings in file.targets.items()
        }
        slack = None
        if chat and (token := reveal(config.secrets.slack_bot_token)):
            from driftgate_adapters.chat.slack.connection import open_slack

            groups = estate.grants("slack-group")
            slack = await stack.enter_async_context(open_slack(token, file.slack.api_url, groups))
        ctx = Context(
            estate=estate,
            store=store,
            clock=SystemClock(),
            backends=backends,
            chats={"slack": slack.chat} if slack else {},
            lease=file.lease,
            verify_waits=tuple(wait.total_seconds() for wait in file.verify_waits),
            scan_slots=asyncio.Semaphore(file.concurrency),
        )
        yield App(config, store, ctx, slack)
