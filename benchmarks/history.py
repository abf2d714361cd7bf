"""A year of history against a week, and the longest that any verb keeps the event loop."""

import asyncio
import gc
import os
import sys
import time
from contextlib import AsyncExitStack, contextmanager, nullcontext
from functools import partial
from unittest.mock import patch

from benchmarks.measure import Row, alternate, timed
from driftgate_adapters.process import pauses
from driftgate_core.commands.completion import complete
from driftgate_core.commands.verbs import VERBS
from driftgate_core.model.actor import Actor, Origin
from tests.support import history
from tests.support.alerting import alert, send
from tests.support.fakes import FakeSession
from tests.support.postgres import open_postgres
from tests.support.world import ANA, PROD, open_world

TARGETS, TARGETS_A_DAY, PENDING = 50, 12, 10
RESOURCES, ALERTS = 10_000, 1000


async def _world(folder, stack, days, url=None):
    folder.mkdir()
    with patch.dict(os.environ, DRIFTGATE_DATABASE=url) if url else nullcontext():
        text = history.estate(TARGETS, top="commands_per_minute = 100000")
        world = await stack.enter_async_context(open_world(folder, text))
    world.fake_backends()
    await history.with_history(world, days, TARGETS_A_DAY)
    return world


async def _command(world, text):
    async def answer():
        reply = await history.click(world, text)
        assert not reply.refusal, reply.refusal

    return await timed(answer()) * 1000


async def _approval(world):
    took = await _command(world, f"approve {await history.propose(world, f't{PENDING}')}")
    assert await world.work() == [True]
    return took


async def _round(world):
    loops = world.loops()
    # The first round starts the periodic tasks.
    await loops.tick()
    await loops.scans.finished()
    took = await timed(loops.tick()) * 1000
    await loops.scans.finished()
    return took


WORK = {
    "`status`": partial(_command, text="status"),
    "`pending`": partial(_command, text="pending"),
    "A click on Approve": _approval,
    "A server's round": _round,
}


async def year(folder, rounds):
    rows = []
    (folder / "postgres").mkdir()
    with open_postgres(folder / "postgres") as postgres:
        for database in ("SQLite", "PostgreSQL"):
            async with AsyncExitStack() as stack:
                worlds = []
                for days in (365, 7):
                    name = postgres.create() if database == "PostgreSQL" else None
                    url = name and postgres.url(name)
                    worlds.append(await _world(folder / f"{database}{days}", stack, days, url))
                    for number in range(PENDING):
                        await history.propose(worlds[-1], f"t{number}")
                    if name:
                        # Autovacuum would have done this in the course of a year.
                        postgres.sql(name, "VACUUM ANALYZE")
                for label, work in WORK.items():
                    sides = (partial(work, world) for world in worlds)
                    ours, week = await alternate(rounds * 5, *sides)
                    about = f"{label} on {database}, with a year of history against a week"
                    rows.append(Row(about, ours, "ms", 1.2, week))
    return rows


async def longest_stall(work):
    """Do the work. Return the most CPU seconds that the loop's thread took between two turns."""
    loop, last, longest = asyncio.get_running_loop(), time.thread_time(), 0.0

    def turn():
        nonlocal last, longest, timer
        now = time.thread_time()
        last, longest = now, max(longest, now - last)
        timer = loop.call_later(0.001, turn)

    timer = loop.call_soon(turn)
    await work
    timer.cancel()
    return max(longest, time.thread_time() - last)


async def _look_in_a_thread(session, only=(), look=FakeSession.look):
    """Keep the fake tool's own work off the loop, where a real tool's is."""
    return await asyncio.to_thread(asyncio.run, look(session, only))


@contextmanager
def _as_in_a_server():
    """Collect garbage as a server does. The fake infrastructure counts as part of its start."""
    before, interval = gc.get_threshold(), sys.getswitchinterval()
    pauses.shorten()
    try:
        with patch.object(FakeSession, "look", _look_in_a_thread):
            yield
    finally:
        gc.set_threshold(*before)
        gc.unfreeze()
        sys.setswitchinterval(interval)


async def _large(folder, stack):
    """Return a world with a year of history and large plans, and those plans' numbers."""
    world, numbers = await _world(folder / "large", stack, 365), []
    names = [f"module.app.aws_instance.web[{n}]" for n in range(RESOURCES)]
    for target in range(PENDING):
        infra = world.infra[f"t{target}"]
        infra.declared |= dict.fromkeys(names, "m7i.large")
        infra.live |= dict.fromkeys(names, "m7i.xlarge")
        numbers.append(await history.propose(world, f"t{target}"))
    # This imports the real backend, as a server's first scan does.
    await history.click(world, f"accept #{await history.propose(world, f't{PENDING}')}")
    await send(world, *(alert(instance=f"host{n}") for n in range(ALERTS)))
    return world, numbers


def _commands(numbers, finding):
    first, second, third, fourth, *_ = numbers
    yield from ("status", "handover", "targets", "findings", "findings prod --page 5000", "pending")
    yield from (f"show {first}", f"show F{finding}", f"why F{finding}", "why t0", f"why #{first}")
    yield from ("history", "history t0 300d", f"history {first}", "report", "report 366d")
    yield from ("actions", "health", "inventory", "autonomy", "whoami", "help")
    yield from (
        f"take {first}",
        f"assign {first} bob",
        f"note {first} Looking",
        f"note F{finding} A",
    )
    yield from (f"approve {first}", f"cancel {first}", f"decline {second}", f"fix F{finding}")
    yield from (f"break-glass {third} --reason now --confirm t2", f"answer #{fourth} undo")
    yield from ("mute module.app.misspelt", "mute t3", "snooze t4 2h", "handover", "unmute t3")
    yield from (f"accept F{finding}", f"dismiss F{finding}", "scan t5", "freeze prod 1h")
    yield from ("unfreeze prod", "run restart network workload=deployment/web", "unlock t0")
    yield from ("revert 4", "resume 3", "add-server t0 host", "add-ssh-key t0 key")


async def _ask(world, text):
    """Ask as chat does. A verb that only looks is also asked for its JSON, as by an agent."""
    reply = await history.click(world, text)
    assert not reply.refusal or reply.refusal.code not in ("internal", "store"), reply.refusal
    if not VERBS[text.split()[0]].acts:
        await world.say(ANA, text)


async def stalls_by_command(world, numbers):
    ((finding,),) = await world.sql(
        "SELECT max(id) FROM findings WHERE target = 't0' AND state = 'open'"
    )
    commands = list(_commands(numbers, finding))
    assert {text.split()[0] for text in commands} == VERBS.keys()
    subjects = {param.subject: param for verb in VERBS.values() for param in verb.params}
    with _as_in_a_server():
        for param in subjects.values():
            choices = complete(world.ctx, Actor(ANA), Origin(PROD), param, "")
            yield f"completion of {param.name}", await longest_stall(choices)
        for text in commands:
            yield text, await longest_stall(_ask(world, text))
        yield "audit verify", await longest_stall(world.verify_audit())


async def stalls(folder, _rounds):
    async with AsyncExitStack() as stack:
        found = [each async for each in stalls_by_command(*await _large(folder, stack))]
    name, seconds = max(found, key=lambda each: each[1])
    about = f"The longest stall of the event loop by any verb (`{name.split()[0]}`)"
    return [Row(about, seconds * 1000, "ms", 100)]
