"""`driftgate serve`: listen, work, reload, and shut down gracefully."""

import asyncio
import logging
import signal
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractContextManager, AsyncExitStack, suppress
from functools import partial

from aiohttp.typedefs import Handler

from driftgate_adapters.background import attempt, restart_on_failure
from driftgate_adapters.events.push import Webhook as PushWebhook
from driftgate_adapters.events.webhook import Webhook as EventsWebhook
from driftgate_adapters.monitoring.webhook import Webhook
from driftgate_adapters.process import pauses
from driftgate_adapters.web import server
from driftgate_bot import logs
from driftgate_bot.config.errors import config_refusal
from driftgate_bot.config.load import Config, load, with_current_roots
from driftgate_bot.config.platforms import PLATFORMS, PlatformSecrets, reveal
from driftgate_bot.config.queue_checks import queues_of, require_queue_library
from driftgate_bot.config.sink_checks import require_usable_sinks
from driftgate_bot.config.tokens import HALF_SET, token_problems
from driftgate_bot.server import metrics
from driftgate_bot.server.heartbeat import Heartbeat, require_usable_heartbeat
from driftgate_bot.server.loops import Loops
from driftgate_bot.server.periodic import periodic_tasks
from driftgate_bot.server.queues import Queues
from driftgate_bot.server.remote.exchange import Exchange
from driftgate_bot.server.remote.remote_backend import with_remote_backends
from driftgate_bot.server.roots import RootFinder
from driftgate_bot.server.server_role import ServerRole
from driftgate_bot.server.watches import Watches
from driftgate_bot.wiring import App, open_app, reconfigured
from driftgate_core.commands.chat_service import ChatService
from driftgate_core.errors import Refusal
from driftgate_core.text import count, duration, some
from driftgate_core.workflows.drift.scan import request_scan
from driftgate_core.workflows.runtime.ledger import Ledger

log = logging.getLogger(__name__)
_LAST_MESSAGES_SECONDS = 5
_PROBE_SECONDS = 3
# Connections are made with these, and a reload keeps every connection.
_FIXED_TABLES = ("http", *PLATFORMS)
_FIXED_SECRETS = (*PlatformSecrets.model_fields, "driftgate_digest_key")


async def _check_secrets(config: Config, role: ServerRole) -> None:
    require_usable_heartbeat(config)
    if not role.listens:
        if any(each.token(config.secrets) for each in PLATFORMS.values()):
            log.warning("a worker-only server uses no chat token, so remove it from this server")
        return
    for check in token_problems(config):
        if check.name == HALF_SET:
            raise config_refusal(config.path, check.detail)
        log.warning("%s", check.detail)
    await require_usable_sinks(config)
    require_queue_library(config)
    for name, environment in config.estate.environments.items():
        if not environment.chat_channels:
            log.warning("%s has no channels, so its cards are posted nowhere", name)


def _needing_a_restart(old: Config, new: Config) -> Iterator[str]:
    if old.database != new.database:
        yield "database"
    yield from (
        table for table in _FIXED_TABLES if getattr(old.file, table) != getattr(new.file, table)
    )
    for name in _FIXED_SECRETS:
        if getattr(old.secrets, name) != getattr(new.secrets, name):
            yield name.upper()


class Server:
    def __init__(
        self, app: App, role: ServerRole, loading: Callable[[], AbstractContextManager[None]]
    ) -> None:
        """Each new configuration is loaded inside `loading()`."""
        self._initial_config, self._role, self._loading = app.config, role, loading
        self._exchange = Exchange(app.store)
        self._post_routes: dict[str, Handler] = {}
        self._reload_failed = False
        self._reconfiguring, self.root_finder = asyncio.Lock(), RootFinder(self.follow_roots)
        self.loops = Loops(app.ctx, self._exchange, role, ())
        self._commands, self._queues = ChatService(app.ctx), Queues(app.ctx)
        self._use(app)

    def _use(self, app: App) -> None:
        self.app = app
        config, ctx = app.config, with_remote_backends(app.ctx, self._role, self._exchange)
        self.loops.use(ctx, [*periodic_tasks(ctx, config, self._role)])
        self._commands.ctx = ctx
        self._queues.use(ctx, queues_of(config))
        self._post_routes.clear()
        for platform in app.platforms.values():
            platform.use(ctx.estate)
            self._post_routes.update(platform.routes)
        if self._role.listens and (token := reveal(config.secrets.driftgate_alerts_token)):
            self._post_routes["/alerts"] = Webhook(ctx, token).handle
        if self._role.listens and (token := reveal(config.secrets.driftgate_events_token)):
            self._post_routes["/events"] = EventsWebhook(ctx, token).handle
        if self._role.listens and (secret := reveal(config.secrets.driftgate_push_secret)):
            pushes = PushWebhook(ctx, secret, config.file.targets, app.provisions)
            self._post_routes["/push"] = self.root_finder.after(pushes.handle)

    async def listen(self, stack: AsyncExitStack) -> None:
        app, loops = self.app, self.loops
        app.store.on_work.append(loops.wake)
        await stack.enter_async_context(
            restart_on_failure("listening to the database", app.store.listen)
        )
        for platform in app.platforms.values():
            await stack.enter_async_context(platform.listening(self._commands, app.store.alone))
        if self._role.listens:
            await stack.enter_async_context(restart_on_failure("reading queues", self._queues.run))
        if http := app.config.file.http:
            if not self._metrics_token():
                log.info("/metrics is closed until DRIFTGATE_METRICS_TOKEN is set")
            host, _, port = http.listen.rpartition(":")
            await stack.enter_async_context(
                server.listening(
                    host.strip("[]"),
                    int(port),
                    self._checks,
                    partial(self._checks, chat=False),
                    self._metrics,
                    self._metrics_token,
                    self._post_routes,
                )
            )
        await loops.announce()
        watches = Watches(lambda: loops.ctx)
        await stack.enter_async_context(restart_on_failure("watching targets", watches.run))

    async def _checks(self, *, chat: bool = True) -> dict[str, bool]:
        """Return what this server can use. Webhooks need no chat: messages can wait."""

        async def database() -> bool:
            async with self.app.store.read() as reader:
                # This needs a recent heartbeat, so it also fails on a full disk.
                return self._exchange.server in await reader.servers.roles(self.app.ctx.clock.now())

        async def passes(check: Callable[[], Awaitable[bool]]) -> bool:
            with suppress(Refusal, TimeoutError):
                async with asyncio.timeout(_PROBE_SECONDS):
                    return await check()
            return False

        platforms = self.app.platforms if chat else {}
        checks = {"database": database, **{name: each.ready for name, each in platforms.items()}}
        return dict(zip(checks, await asyncio.gather(*map(passes, checks.values())), strict=True))

    def _metrics_token(self) -> str | None:
        return reveal(self.app.config.secrets.driftgate_metrics_token)

    async def _metrics(self) -> bytes:
        ready = {(name,): passed for name, passed in (await self._checks()).items()}
        stale = {(): self._reload_failed}
        queues = {(name,): failing for name, failing in self._queues.failing().items()}
        families = [
            metrics.gauge("ready", "Whether this server can use it.", "check", ready),
            metrics.gauge("reload_failed", "Whether this server's last reload failed.", "", stale),
            metrics.gauge("queue_failing", "Whether this server can't read it.", "queue", queues),
        ]
        if ready["database",]:
            with suppress(Refusal):
                families += await metrics.collect(self.loops.ctx, self.app.store)
        return await asyncio.to_thread(metrics.render, families)

    async def reload_when(self, asked: asyncio.Event) -> None:
        while True:
            await asked.wait()
            asked.clear()
            async with self._reconfiguring:
                reloaded = await attempt("reloading the configuration", self._reload)
            self._reload_failed = not reloaded
            if self._reload_failed:
                log.error("the configuration stays as it was")

    async def _switch_to(self, config: Config) -> None:
        app = await asyncio.to_thread(reconfigured, self.app, config)
        async with app.store.write() as tx:
            await Ledger(app.ctx, tx).audit("reloaded", None)
        self.app.ctx.outdated.set()
        self._use(app)

    async def follow_roots(self) -> None:
        """Take on the roots that have appeared under a `*`, and drop those that have gone."""
        before = self.app.config
        if not any(table.pattern() for table in before.tables.values()):
            return
        config = await asyncio.to_thread(with_current_roots, before)
        async with self._reconfiguring:
            # A reload meanwhile has found the roots itself.
            if config is before or self.app.config is not before:
                return
            with self._loading():
                await self._switch_to(config)
        new = [name for name in config.file.targets if name not in before.file.targets]
        await request_scan(self.app.ctx, new)
        self.log_role("the roots have changed; ")

    async def _reload(self) -> None:
        with self._loading():
            config = await asyncio.to_thread(load, self._initial_config.path, fetch=True)
            await _check_secrets(config, self._role)
            await self._switch_to(config)
        logs.configure(
            [*self._initial_config.provisions.secrets, *config.provisions.secrets],
            config.file.log_format,
            serving=True,
        )
        if fixed := [*_needing_a_restart(self._initial_config, config)]:
            log.warning("the change to %s takes a restart", some(fixed))
        self.log_role("reloaded; ")

    def log_role(self, before: str = "") -> None:
        targets = self.app.ctx.estate.targets.values()
        ours = count(sum(self._role.works_on(each.environment) for each in targets), "target")
        chat_only = self._role.environments == frozenset()
        log.info(
            "%s%s",
            before,
            "serving chat, and running no tools" if chat_only else f"watching {ours}",
        )

    async def drain(self, hurry: asyncio.Event) -> None:
        loops, drain = self.loops, self.app.config.file.drain
        log.info("stopping; runs have %s to finish", duration(drain))
        loops.stop_accepting()
        waits = [asyncio.create_task(each) for each in (loops.runs.finished(), hurry.wait())]
        await asyncio.wait(
            waits, timeout=drain.total_seconds(), return_when=asyncio.FIRST_COMPLETED
        )
        for wait in waits:
            wait.cancel()
        loops.ctx.halt.set()
        await asyncio.gather(loops.runs.finished(), loops.scans.finished())

    async def leave(self) -> None:
        """Sign off, and send the last messages. Any that are left stay in the outbox."""
        loops = self.loops
        with suppress(TimeoutError, Refusal):
            async with asyncio.timeout(_LAST_MESSAGES_SECONDS):
                await loops.sign_off()
                await loops.deliveries.finished()
                await loops.start_deliveries()
                await loops.deliveries.finished()
        await loops.deliveries.cancel_all()


async def serve(config: Config, role: ServerRole) -> None:
    """Run the server. One SIGTERM or Ctrl-C gives runs time to end; a second interrupts them."""
    await _check_secrets(config, role)
    stop, hurry, done, hangup = (asyncio.Event() for _ in range(4))
    loop = asyncio.get_running_loop()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, lambda: (hurry if stop.is_set() else stop).set())
    loop.add_signal_handler(signal.SIGHUP, hangup.set)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGHUP])
    async with open_app(config, chat=role.listens) as app:
        running = Server(app, role, pauses.shorten().adding)
        async with AsyncExitStack() as stack:
            collecting = restart_on_failure("collecting garbage", pauses.keep_collecting)
            await stack.enter_async_context(collecting)
            await running.listen(stack)
            reloading = partial(running.reload_when, hangup)
            await stack.enter_async_context(restart_on_failure("waiting for a reload", reloading))
            finding = restart_on_failure("looking for roots", running.root_finder.run)
            await stack.enter_async_context(finding)
            heartbeat = Heartbeat(lambda: running.app.config)
            await stack.enter_async_context(restart_on_failure("the heartbeat", heartbeat.run))
            working = asyncio.create_task(running.loops.run(done, heartbeat.round_succeeded))
            # The loop survives a failed round. If it ends anyway, stop the process too.
            working.add_done_callback(lambda _: stop.set())
            running.log_role()
            await stop.wait()
            await running.drain(hurry)
        done.set()
        running.loops.wake()
        await working
        await running.leave()
