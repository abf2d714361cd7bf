"""Connects the adapters to the core."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from functools import cache, partial

from driftgate_adapters.backends import plugin_guard
from driftgate_adapters.backends._shared.settings import Provisions, TargetSettings
from driftgate_adapters.backends.runbooks.settings import RunbookSettings
from driftgate_adapters.chat.platform import Platform
from driftgate_adapters.policies.command import PolicyCommand
from driftgate_adapters.store.database import SqlStore
from driftgate_adapters.store.location import open_store
from driftgate_bot.config.key import digest_key
from driftgate_bot.config.load import Config
from driftgate_bot.config.platforms import PLATFORMS
from driftgate_bot.config.policies import applying_to
from driftgate_bot.config.runbooks import by_target
from driftgate_core.digest import Digester
from driftgate_core.model.symptom import Reading
from driftgate_core.ports.backend import Backend
from driftgate_core.ports.sink import Sink
from driftgate_core.ports.tools import Probe, TargetTools
from driftgate_core.redaction import Redactor
from driftgate_core.workflows.runtime import shared_secrets
from driftgate_core.workflows.runtime.context import Context
from driftgate_core.workflows.runtime.memory import StoredMemory
from driftgate_core.workflows.runtime.slots import Slots

_CHECKS_AT_ONCE = 32


@dataclass(frozen=True)
class App:
    config: Config
    store: SqlStore
    provisions: Mapping[str, Provisions]
    ctx: Context
    platforms: Mapping[str, Platform]
    # Whether it was opened for chat. Only then does it have sinks, whose links come from chat.
    chat: bool


def provisions_for(config: Config, key: bytes) -> dict[str, Provisions]:
    """Return each target's provisions, by target name."""
    return {
        name: replace(config.provisions, digest=Digester(key, name, target.environment))
        for name, target in config.estate.targets.items()
    }


def _probes(config: Config) -> dict[str, Probe]:
    redactor, slots = Redactor(config.provisions.secrets), asyncio.Semaphore(_CHECKS_AT_ONCE)

    async def check(target: TargetSettings) -> Sequence[Reading]:
        from driftgate_adapters.monitoring.checks import Checker

        own = target.local_probe()
        return await Checker(target.all_checks(), config.variables, redactor, slots, own)()

    targets = config.file.targets.items()
    return {name: partial(check, each) for name, each in targets if each.is_checked()}


def _runbook_backend(
    runbooks: Mapping[str, RunbookSettings],
    configured: TargetSettings,
    target: TargetSettings,
    provisions: Provisions,
) -> Backend:
    from driftgate_adapters.backends.runbooks.backend import RunbookBackend

    return RunbookBackend(runbooks, configured, target, provisions, plugin_guard.backend_of)


def _added_actions(
    target: TargetSettings, provisions: Provisions, runbooks: Mapping[str, RunbookSettings]
) -> dict[str, Backend]:
    """Return the backend of each runbook, and of each action that a plugin adds."""
    from driftgate_adapters.backends._shared.guard import PerSessionBackend

    backend_with = partial(PerSessionBackend, target, provisions)
    actions: dict[str, Backend] = dict.fromkeys(
        runbooks, backend_with(partial(_runbook_backend, runbooks, target))
    )
    for action in plugin_guard.extra_actions(target):
        actions[action.name] = backend_with(partial(plugin_guard.extra_backend, action.name))
    return actions


def policies_of(config: Config, name: str) -> list[PolicyCommand]:
    applying = applying_to(config.estate.targets[name], config.file.policies)
    return [PolicyCommand(key, each, config.provisions) for key, each in applying.items()]


def _tools(config: Config, provisions: Mapping[str, Provisions]) -> dict[str, TargetTools]:
    from driftgate_adapters.backends._shared.guard import PerSessionBackend
    from driftgate_adapters.patches.editor import Editor
    from driftgate_adapters.patches.trials import Configured
    from driftgate_adapters.policies.backend import Policies

    probes, runbooks, tools = _probes(config), by_target(config.file), {}
    every = [Configured(name, each, provisions[name]) for name, each in config.file.targets.items()]
    for name, settings in config.file.targets.items():
        target, given = config.estate.targets[name], provisions[name]
        bound = config.estate.environment(target.environment).bound
        policies = Policies(policies_of(config, name), target, bound, given)
        given = replace(given, unmet_policies=policies.unmet_by)
        actions = _added_actions(settings, given, runbooks[name])
        tools[name] = TargetTools(
            backend=policies.around(PerSessionBackend(settings, given, plugin_guard.backend_of)),
            editor=Editor(settings, given, every),
            probe=probes.get(name),
            actions={action: policies.around(backend) for action, backend in actions.items()},
            watcher=settings.watcher(given),
            diagnoser=settings.diagnoser(given),
        )
    return tools


class _ToolsOnFirstUse(Mapping[str, TargetTools]):
    """For a command that probably needs no tool, and so needn't wait for their imports."""

    def __init__(self, config: Config, provisions: Mapping[str, Provisions]) -> None:
        self._names, self._built = config.file.targets, cache(partial(_tools, config, provisions))

    def __getitem__(self, name: str) -> TargetTools:
        return self._built()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def _sinks(config: Config) -> Mapping[str, Sink]:
    from driftgate_bot.config.sink_checks import sinks_of

    return sinks_of(config)


@asynccontextmanager
async def open_platforms(config: Config) -> AsyncIterator[dict[str, Platform]]:
    """Open the chat platforms that have a token."""
    async with AsyncExitStack() as stack:
        yield {
            name: await stack.enter_async_context(
                connector.connect(token, config.file, config.secrets, config.estate)
            )
            for name, connector in PLATFORMS.items()
            if (token := connector.token(config.secrets))
        }


def _configured(
    config: Config,
    store: SqlStore,
    key: bytes,
    platforms: Mapping[str, Platform],
    *,
    chat: bool,
    lazy: bool = False,
) -> App:
    file = config.file
    provisions = {
        name: replace(
            base,
            memory=StoredMemory(store, name, config.estate),
            publish_secrets=partial(shared_secrets.publish, store, base.digest, f"target {name}"),
        )
        for name, base in provisions_for(config, key).items()
    }
    configured = {name: (file.targets[name], each) for name, each in provisions.items()}
    provisions = {name: replace(each, configured=configured) for name, each in provisions.items()}
    ctx = Context(
        estate=config.estate,
        store=store,
        clock=store.clock,
        tools=_ToolsOnFirstUse(config, provisions) if lazy else _tools(config, provisions),
        chats={name: platform.chat for name, platform in platforms.items()},
        sinks=_sinks(config) if chat else {},
        sign=Digester(key, "", ""),
        redactor=Redactor(config.provisions.secrets),
        lease=file.lease,
        verify_waits=tuple(wait.total_seconds() for wait in file.verify_waits),
        commands_per_minute=file.commands_per_minute,
        scan_slots=Slots(file.concurrency),
    )
    return App(config, store, provisions, ctx, platforms, chat)


def reconfigured(app: App, config: Config) -> App:
    """Return the app with a new configuration, on the same database and connections."""
    new = _configured(config, app.store, app.ctx.sign.key, app.platforms, chat=app.chat)
    same = config.file.concurrency == app.config.file.concurrency
    slots = (app if same else new).ctx.scan_slots
    return replace(new, ctx=replace(new.ctx, halt=app.ctx.halt, scan_slots=slots))


@asynccontextmanager
async def open_app(config: Config, *, chat: bool, lazy: bool = False) -> AsyncIterator[App]:
    """Open the app. With `lazy`, the targets' tools are built only if something uses one."""
    async with AsyncExitStack() as stack:
        store = await stack.enter_async_context(open_store(config.database))
        key = await digest_key(config).load(store)
        platforms = await stack.enter_async_context(open_platforms(config)) if chat else {}
        yield _configured(config, store, key, platforms, chat=chat, lazy=lazy)
