"""`driftgate doctor`: checks the whole setup, and says how to fix each problem."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

from driftgate_adapters.backends._shared.workspace import workspace
from driftgate_adapters.backends.registry import ACTIONS, KINDS
from driftgate_adapters.chat.terminal import render
from driftgate_adapters.checkup import Check, Verdict
from driftgate_adapters.patches.registry import DELIVERIES
from driftgate_adapters.registry import Broken, package_of
from driftgate_adapters.store.location import open_store
from driftgate_bot import logs
from driftgate_bot.config.key import digest_key
from driftgate_bot.config.load import Config, load, locate
from driftgate_bot.config.platforms import GROUP_FORMS
from driftgate_bot.config.queue_checks import queue_checks
from driftgate_bot.config.sink_checks import sink_checks
from driftgate_bot.config.tokens import token_problems
from driftgate_bot.server.heartbeat import heartbeat_checks
from driftgate_bot.server.server_role import ServerRole, choose
from driftgate_bot.wiring import open_platforms, policies_of, provisions_for
from driftgate_core.errors import BackendError, Refusal
from driftgate_core.messages.message import Message, Tone, bullets, line, strong, text
from driftgate_core.messages.reply import Reply
from driftgate_core.model.actor import platform_of
from driftgate_core.model.estate import Estate, Role
from driftgate_core.text import count

_MARKS = {Verdict.OK: render.PASSED, Verdict.WARNING: render.WARNED, Verdict.FAILED: render.FAILED}


def _environments(config: Config) -> Iterator[Check]:
    for name, environment in config.estate.environments.items():
        label = f"environment {name}"
        approvers = {
            config.estate.identity(account) for account in environment.granted(Role.APPROVER)
        }
        grouped = any(platform_of(each) in GROUP_FORMS for each in approvers)
        if not grouped and len(approvers) < environment.approvals:
            needs = f"It needs {count(environment.approvals, 'approval')}, but has "
            has = f"{count(len(approvers), 'approver')}. Add to approvers under [roles]."
            yield Check(label, Verdict.FAILED if approvers else Verdict.WARNING, needs + has)
        if not environment.granted(Role.BREAK_GLASS):
            detail = "No plan that destroys something can run. Add to break_glass under [roles]."
            yield Check(label, Verdict.WARNING, detail)
        if not environment.chat_channels:
            detail = "Its cards are posted to no Slack or Discord channel. Add one to its channels."
            yield Check(label, Verdict.WARNING, detail)


def _plugins() -> Iterator[Check]:
    for registry in (KINDS, ACTIONS, DELIVERIES):
        for entry in registry.plugins():
            label, what = f"plugin {package_of(entry)}", f"“{entry.name}” under {registry.group}"
            if entry.name in registry.shipped:
                yield Check(label, Verdict.WARNING, f"Its {what} is unused: driftgate has its own.")
                continue
            try:
                registry[entry.name]
                yield Check(label, Verdict.OK, what)
            except Broken as error:
                yield Check(label, Verdict.FAILED, str(error))


async def _database(config: Config) -> Check:
    location = config.database
    try:
        async with open_store(location) as store:
            async with store.write() as tx:
                # Taking the write lock succeeds on a file that can only be read.
                await tx.outbox.remove_channel("terminal:doctor")
            try:
                await digest_key(config).load(store)
            except Refusal as refusal:
                return Check("digest key", Verdict.FAILED, str(refusal))
    except Refusal as refusal:
        advice = "Let this account write it and its folder, or set database to another path."
        detail = f"{refusal} {advice}" if isinstance(location, Path) else f"{location}: {refusal}"
        return Check("database", Verdict.FAILED, detail)
    return Check("database", Verdict.OK, str(location))


async def _targets(config: Config, role: ServerRole) -> list[Check]:
    if not config.file.targets:
        return [Check("targets", Verdict.WARNING, "Nothing is watched. Add one under [targets].")]
    provisions, slots = provisions_for(config, b""), asyncio.Semaphore(config.file.concurrency)

    async def check(name: str) -> Check:
        try:
            async with slots:
                target = config.file.targets[name]
                for registry, names in (
                    (DELIVERIES, [target.delivery]),
                    (ACTIONS, target.extra_actions),
                ):
                    [registry[each] for each in names]
                async with workspace(target, provisions[name]) as opened:
                    found = await opened.target.checkup(opened.provisions)
                    found += f", at commit {opened.checkout.commit[:9]}" if opened.checkout else ""
        except BackendError as error:
            return Check(f"target {name}", Verdict.FAILED, str(error))
        return Check(f"target {name}", Verdict.OK, found)

    ours = (
        name for name, target in config.estate.targets.items() if role.works_on(target.environment)
    )
    return await asyncio.gather(*map(check, ours))


def _policies(config: Config, role: ServerRole) -> Iterator[Check]:
    """Check the programs of the policies that this server would run."""
    for name in config.file.policies:
        label, targets = f"policy {name}", config.estate.targets.values()
        uses = [
            (target, command)
            for target in targets
            for command in policies_of(config, target.name)
            if command.name == name
        ]
        if not uses:
            yield Check(label, Verdict.WARNING, "It applies to no target. Check its environments.")
        elif any(role.works_on(target.environment) for target, _ in uses):
            try:
                found = f"{uses[0][1].program()}, for {count(len(uses), 'target')}"
                yield Check(label, Verdict.OK, found)
            except BackendError as error:
                yield Check(label, Verdict.FAILED, str(error))


async def _checks(
    path: Path | None, choose_role: Callable[[Estate], ServerRole]
) -> AsyncIterator[Check]:
    if not os.path.lexists(locate(path)):
        advice = "“driftgate init” writes one, and --config points to another."
        yield Check("configuration", Verdict.FAILED, f"There is no {locate(path)}. {advice}")
        return
    try:
        config = load(path)
    except Refusal as refusal:
        # Several mistakes come under a line that counts them.
        first, *several = str(refusal).splitlines()
        for problem in several or [first]:
            yield Check("configuration", Verdict.FAILED, problem)
        return
    role = choose_role(config.estate)
    yield Check("configuration", Verdict.OK, str(config.path))
    logs.configure(config.provisions.secrets)
    yield await _database(config)
    targets = await _targets(config, role)
    for check in [*_plugins(), *targets, *_policies(config, role), *_environments(config)]:
        yield check
    for check in heartbeat_checks(config):
        yield check
    if not role.listens:
        return
    for check in (*token_problems(config), *sink_checks(config), *await queue_checks(config)):
        yield check
    async with open_platforms(config) as platforms:
        for platform in platforms.values():
            async for check in platform.checkup():
                yield check


async def doctor(
    path: Path | None,
    chat_only: bool = False,
    worker_only: bool = False,
    environments: Sequence[str] = (),
) -> Reply:
    """Run the checks. With a server's flags, check only what that server needs."""
    checks = [
        check
        async for check in _checks(
            path, lambda estate: choose(estate, chat_only, worker_only, environments)
        )
    ]
    failed = sum(check.result is Verdict.FAILED for check in checks)
    warned = sum(check.result is Verdict.WARNING for check in checks)
    rows = bullets(
        line(_MARKS[check.result], strong(check.name), f": {' '.join(check.detail.splitlines())}")
        for check in checks
    )
    summary = f"{count(failed, 'thing')} to fix" if failed else "Ready"
    summary += f", with {count(warned, 'warning')}." if warned else "."
    message = Message(
        blocks=(rows, text(strong(summary))), tone=Tone.DANGER if failed else Tone.GOOD
    )
    return Reply(message, {"checks": [asdict(check) for check in checks]}, failed=bool(failed))
