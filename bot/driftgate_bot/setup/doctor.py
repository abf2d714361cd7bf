"""`driftgate doctor`: everything that has to be right, and how to mend what isn't."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from dataclasses import asdict
from pathlib import Path

from driftgate_adapters.checkup import Check, Verdict
from driftgate_adapters.store.database import open_store
from driftgate_bot.config.load import Config, load
from driftgate_bot.config.schema import GROUP_FORMS
from driftgate_bot.config.tokens import token_problems
from driftgate_bot.wiring import open_platforms, provisions_for
from driftgate_core.commands.call import Reply
from driftgate_core.errors import BackendError, Refusal
from driftgate_core.messages.message import Message, Tone, line, strong, text
from driftgate_core.model.actor import platform_of
from driftgate_core.model.estate import Role
from driftgate_core.text import count

_MARKS = {Verdict.OK: "✓", Verdict.WARNING: "!", Verdict.FAILED: "✗"}


def _environments(config: Config) -> Iterator[Check]:
    for name, environment in config.estate.environments.items():
        label = f"environment {name}"
        approvers = {config.estate.identity(it) for it in environment.granted(Role.APPROVER)}
        grouped = any(platform_of(each) in GROUP_FORMS for each in approvers)
        if not grouped and len(approvers) < environment.approvals:
            needs = f"It needs {count(environment.approvals, 'approval')}, but has "
            has = f"{count(len(approvers), 'approver')}. Add to approvers under [roles]."
            yield Check(label, Verdict.FAILED if approvers else Verdict.WARNING, needs + has)
        if not environment.granted(Role.BREAK_GLASS):
            detail = "Nobody is under break_glass, so no plan that destroys something can run."
            yield Check(label, Verdict.WARNING, detail)
        if not environment.channels:
            yield Check(label, Verdict.WARNING, "It has no channels, so cards are posted nowhere.")


async def _targets(config: Config) -> list[Check]:
    provisions, slots = provisions_for(config, b""), asyncio.Semaphore(config.file.concurrency)

    async def check(name: str) -> Check:
        try:
            async with slots:
                found = await config.file.targets[name].checkup(provisions[name])
        except BackendError as error:
            return Check(f"target {name}", Verdict.FAILED, str(error))
        return Check(f"target {name}", Verdict.OK, found)

    return await asyncio.gather(*map(check, config.file.targets))


async def _checks(path: Path | None) -> AsyncIterator[Check]:
    try:
        config = load(path)
    except Refusal as refusal:
        for problem in str(refusal).splitlines():
            yield Check("configuration", Verdict.FAILED, problem)
        return
    yield Check("configuration", Verdict.OK, str(config.path))
    try:
        async with open_store(config.database) as store, store.write():
            pass
        yield Check("database", Verdict.OK, str(config.database))
    except Refusal as refusal:
        yield Check("database", Verdict.FAILED, str(refusal))
    for check in [*await _targets(config), *_environments(config), *token_problems(config)]:
        yield check
    async with open_platforms(config) as platforms:
        for platform in platforms.values():
            async for check in platform.checkup():
                yield check


async def doctor(path: Path | None) -> Reply:
    checks = [check async for check in _checks(path)]
    failed = sum(check.result is Verdict.FAILED for check in checks)
    rows = [text(line(f"{_MARKS[it.result]} ", strong(it.name), f": {it.detail}")) for it in checks]
    summary = f"{count(failed, 'thing')} to mend" if failed else "Ready"
    message = Message(summary, tuple(rows), Tone.DANGER if failed else Tone.GOOD)
    return Reply(message, {"checks": [asdict(check) for check in checks]}, failed=bool(failed))
