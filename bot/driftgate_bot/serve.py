"""`driftgate serve`: listen, work, and stop gently."""

import asyncio
import logging
import signal
from contextlib import AsyncExitStack, suppress
from functools import partial

from driftgate_adapters.infra.git.webhook import Webhook as PushWebhook
from driftgate_adapters.monitoring.alerts import poll
from driftgate_adapters.monitoring.settings import SourceSettings
from driftgate_adapters.monitoring.webhook import Webhook
from driftgate_adapters.web import server
from driftgate_bot.config.load import Config, mistaken
from driftgate_bot.config.secrets import reveal
from driftgate_bot.config.tokens import HALF_SET, token_problems
from driftgate_bot.loops import Chore, Loops
from driftgate_bot.wiring import App, open_app
from driftgate_core.errors import BackendError, Refusal
from driftgate_core.redaction import Redactor
from driftgate_core.text import count, duration
from driftgate_core.workflows import alerts, presence
from driftgate_core.workflows.context import Context

log = logging.getLogger(__name__)
_LAST_MESSAGES_SECONDS = 5


def _check_tokens(config: Config) -> None:
    for check in token_problems(config):
        if check.name == HALF_SET:
            raise mistaken(config.path, check.detail)
        log.warning("%s", check.detail)
    for name, environment in config.estate.environments.items():
        if not environment.channels:
            log.warning("%s has no channels, so its cards are posted nowhere", name)


def _redactor(config: Config) -> Redactor:
    return Redactor(config.provisions.secrets)


def polls(ctx: Context, config: Config) -> list[Chore]:
    redactor = _redactor(config)

    async def ask(name: str, source: SourceSettings) -> None:
        try:
            batch = await poll(name, source, config.variables, redactor)
        except BackendError as error:
            await alerts.poll_failed(ctx, name, redactor.text(str(error)))
        else:
            await alerts.polled(ctx, name, batch.firing, [it.address for it in batch.lingering])

    sources = config.file.alerts.poll.items()
    return [Chore(f"the poll of {name}", it.every, partial(ask, name, it)) for name, it in sources]


async def _listen(app: App, stack: AsyncExitStack) -> None:
    async def database() -> bool:
        try:
            await presence.server_is_up(app.ctx)
        except Refusal:
            return False
        return True

    checks: dict[str, server.Check] = {"database": database}
    for name, platform in app.platforms.items():
        checks[name] = platform.ready
        await stack.enter_async_context(platform.listening(app.ctx))
    if http := app.config.file.http:
        host, _, port = http.listen.rpartition(":")
        posts = {path: it for each in app.platforms.values() for path, it in each.routes.items()}
        if token := reveal(app.config.secrets.driftgate_alerts_token):
            posts["/alerts"] = Webhook(app.ctx, token, _redactor(app.config)).handle
        if secret := reveal(app.config.secrets.driftgate_push_secret):
            posts["/push"] = PushWebhook(
                app.ctx, secret, app.config.file.targets, app.provisions
            ).handle
        await stack.enter_async_context(
            server.listening(host.strip("[]"), int(port), checks, posts)
        )


async def serve(config: Config) -> None:
    """The first SIGTERM or Ctrl-C lets runs finish for a while. A second interrupts them."""
    _check_tokens(config)
    stop, hurry, done = asyncio.Event(), asyncio.Event(), asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(
            number, lambda: (hurry if stop.is_set() else stop).set()
        )
    async with open_app(config, chat=True) as app:
        loops = Loops(app.ctx, polls(app.ctx, app.config))
        app.store.on_work.append(loops.wake)
        async with AsyncExitStack() as listeners:
            await _listen(app, listeners)
            working = asyncio.create_task(loops.run(until=done))
            log.info("watching %s", count(len(app.ctx.estate.targets), "target"))
            await stop.wait()
            log.info("stopping; runs have %s to finish", duration(config.file.drain))
            loops.accepting = False
            waits = [asyncio.create_task(each) for each in (loops.runs.finished(), hurry.wait())]
            drain = config.file.drain.total_seconds()
            await asyncio.wait(waits, timeout=drain, return_when=asyncio.FIRST_COMPLETED)
            for wait in waits:
                wait.cancel()
            app.ctx.halt.set()
            await asyncio.gather(loops.runs.finished(), loops.scans.finished())
        done.set()
        loops.wake()
        await working
        await presence.mark(app.ctx, up=False)
        # Whatever doesn't go now stays in the outbox for the next start.
        with suppress(TimeoutError):
            async with asyncio.timeout(_LAST_MESSAGES_SECONDS):
                await loops.deliveries.finished()
                await loops.start_deliveries()
                await loops.deliveries.finished()
        await loops.deliveries.abandon()
