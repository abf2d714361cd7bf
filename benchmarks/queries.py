"""The commands that people use most, on a small database and on a large one."""

from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial

import sqlalchemy as sa

from benchmarks.measure import Row, alternate, opened, timed
from driftgate_core.commands.dispatch import dispatch
from driftgate_core.model.actor import Actor, Origin
from driftgate_core.model.request import Request
from driftgate_core.workflows.drift.scan import scan
from tests.support.fakes import FakeInfra
from tests.support.world import ANA, PROD, STAGING, team

TARGETS, PENDING = 50, 10
_NUMBERS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < :rows) "
_TARGET = f"'t' || (1 + i % {TARGETS - 1})"
# Copies of real rows, on every target but staging's. Every finding is open, the slowest case.
_FINDINGS = f"""
INSERT INTO findings (target, address, kind, likeness, card, touched_at, state, body)
{_NUMBERS} SELECT {_TARGET}, 'r' || i, kind, 'r' || i, card, touched_at, state, body
FROM n, findings WHERE id = 1"""
_EVENTS = f"""INSERT INTO audit
{_NUMBERS} SELECT 1000 + i, at, actor, event, {_TARGET}, proposal, detail, hash
FROM n, audit WHERE seq = 1"""


async def filled(folder, stack, findings, events):
    folder.mkdir()
    tables = (
        f'[targets.t{n}]\nkind = "terraform"\npath = "."\nenvironment = "{name}"\n'
        for n, name in enumerate(["staging", *["prod"] * (TARGETS - 1)])
    )
    app = await stack.enter_async_context(opened(folder, team() + "".join(tables)))
    tools = {name: replace(real, backend=FakeInfra(name)) for name, real in app.ctx.tools.items()}
    ctx = replace(app.ctx, tools=tools)
    for number, name in enumerate(tools):
        tools[name].backend.live["a"] = "2" if number <= PENDING else "1"
        await scan(ctx, ctx.estate.targets[name])
    async with app.store.write() as tx:
        await tx.sql.execute(sa.text(_FINDINGS), {"rows": findings})
        await tx.sql.execute(sa.text(_EVENTS), {"rows": events})
    return ctx


async def ask(ctx, command, channel):
    async def answer():
        assert not (await dispatch(ctx, Request(Actor(ANA), Origin(channel), command))).refusal

    return await timed(answer()) * 1000


async def commands(folder, rounds):
    rows = []
    async with AsyncExitStack() as stack:
        large = await filled(folder / "large", stack, 100_000, 1_000_000)
        small = await filled(folder / "small", stack, 1_000, 1_000)
        for command, channel in (
            *((verb, PROD) for verb in ("status", "pending", "history")),
            ("history", STAGING),
        ):
            sides = (partial(ask, each, command, channel) for each in (large, small))
            ours, baseline = await alternate(rounds * 10, *sides)
            quiet = " of a quiet environment" * (channel == STAGING)
            rows.append(Row(f"`{command}`{quiet}, on the large database", ours, "ms", 2, baseline))
    return rows
