"""`driftgate serve`: listen, work, and stop gently."""

import asyncio
import logging
import signal
from contextlib import AsyncExitStack, suppress
from functools import partial

from driftgate_adapters.web import server
from driftgate_bot.config.load import Config, mistaken
from driftgate_bot.config.secrets import reveal
from driftgate_bot.loops import Loops
from driftgate_bot.wiring import App, open_app
from driftgate_core.commands.dispatch import dispatch
from driftgate_core.errors import Refusal
from driftgate_core.model.actor import platform_of
from driftgate_core.text import count, duration
from driftgate_core.workflows import presence

log = logging.getLogger(__name__)
_LAST_MESSAGES_SECONDS = 5


def _check_slack(config: Config) -> None:
    secrets = config.secrets
    if not secrets.slack_bot_token:
        if secrets.slack_app_token or secrets.slack_signing_secret:
            raise mistaken(config.path, "Slack is half set up. Set SLACK_BOT_TOKEN as well.")
    elif not secrets.slack_app_token and not (secrets.slack_signing_secret and config.file.http):
        raise mistaken(
            config.path,
            "Slack's clicks have no way in. Set SLACK_APP_TOKEN for Socket Mode, "
            "or SLACK_SIGNING_SECRET and an [http] table for HTTP.",
        )


def _warn_of_silence(app: App) -> None:
    for name, environment in app.ctx.estate.environments.items():
        if not environment.channels:
            log.warning("%s has no channels, so its cards are posted nowhere", name)
        for channel in environment.channels:
            if platform_of(channel) not in app.ctx.chats:
                log.warning("no token is set for %s, so its messages will wait", channel)


async def _listen(app: App, stack: AsyncExitStack) -> None:
    async def database() -> bool:
        try:
            await presence.server_is_up(app.ctx)
        except Refusal:
            return False
        return True

    file, secrets = app.config.file, app.config.secrets
    checks: dict[str, server.Check] = {"database": database}
    if app.slack:
        checks["slack"] = app.slack.ready
        await stack.enter_async_context(
            app.slack.listening(
                partial(dispatch, app.ctx),
                reveal(secrets.slack_app_token),
                reveal(secrets.slack_signing_secret),
                file.slack.ping.total_seconds(),
            )
        )
    if file.http:
        host, _, port = file.http.listen.rpartition(":")
        posts = {"/slack/events": app.slack.events} if app.slack else {}
        await stack.enter_async_context(
            server.listening(host.strip("[]"), int(port), checks, posts)
        )


async def serve(config: Config) -> None:
    """The first SIGTERM or Ctrl-C lets runs finish for a while. A second interrupts them."""
    _check_slack(config)
    stop, hurry, done = asyncio.Event(), asyncio.Event(), asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(
            number, lambda: (hurry if stop.is_set() else stop).set()
        )
    async with open_app(config, chat=True) as app:
        _warn_of_silence(app)
        loops = Loops(app.ctx)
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
