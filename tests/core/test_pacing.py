"""A burst of commands is stored together, and doesn't crowd out the next one."""

import asyncio
from types import SimpleNamespace

import pytest

from driftgate_adapters.chat.platform import PendingRequests
from driftgate_adapters.store.commands import Commands
from driftgate_core import steps
from driftgate_core.commands import pacing
from driftgate_core.commands.chat_service import ChatService
from driftgate_core.model.actor import Origin
from driftgate_core.model.command import Command
from driftgate_core.redaction import Redactor, forms
from tests.support.world import ANA, PROD


async def burst(world, size, handle):
    pending = PendingRequests()
    intake = ChatService(world.ctx).intake("slack", pending.start, None)

    async def warn(_):
        return True

    commands = [Command(f"slack:{n}", ANA, Origin(PROD), "pending") for n in range(size)]
    await asyncio.gather(*(intake.receive(command, warn, handle) for command in commands))
    await pending.finished()


async def test_a_burst_takes_one_write_and_is_handled_a_few_at_a_time(world, monkeypatch):
    monkeypatch.setattr(pacing, "_TURN_SECONDS", 3600)
    writes, started, running, counts, add = [], [], set(), [], Commands.add

    async def counted(self, new, *more):
        writes.append(len(new))
        return await add(self, new, *more)

    async def handle(ticket):
        started.append(key := ticket.stored.command.key)
        running.add(key)
        await asyncio.sleep(0)
        counts.append(len(running))
        running.remove(key)

    monkeypatch.setattr(Commands, "add", counted)
    await burst(world, 20, handle)
    assert writes == [20] and max(counts) == pacing.AT_ONCE
    assert sorted(started) == sorted(f"slack:{n}" for n in range(20))
    assert await world.sql("SELECT count(*) FROM commands WHERE body IS NULL") == [(20,)]


async def test_long_commands_hold_up_no_other(world):
    everyone = asyncio.Barrier(3 * pacing.AT_ONCE)
    passed = []

    async def handle(_):
        passed.append(await everyone.wait())

    await asyncio.wait_for(burst(world, everyone.parties, handle), 60)
    assert len(passed) == everyone.parties


async def test_no_command_starts_while_others_are_being_stored(monkeypatch):
    monkeypatch.setattr(pacing, "_LONGEST_WAIT", 3600)
    pacer, order = pacing.Pacer(), []

    async def store():
        for _ in range(10):
            await asyncio.sleep(0)
        order.append("stored")

    pacer.put_first(asyncio.create_task(store()))
    async with pacer.turn():
        order.append("started")
    assert order == ["stored", "started"]


async def test_a_busy_thread_pauses_for_a_command_and_still_makes_steps(world, monkeypatch):
    pauses, done = [], []
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)

    def sleep(seconds):
        pauses.append((len(done), seconds))
        clock.now += seconds

    def work(items):
        for item in steps.giving_way(items):
            clock.now += 0.002
            done.append(item)

    async def handle(_):
        pass

    clock.sleep = sleep
    monkeypatch.setattr(steps, "time", clock)
    monkeypatch.setattr(steps, "_answering_until", 0.0)
    work(range(10))
    assert pauses == []
    await burst(world, 1, handle)
    work(range(10, 20))
    assert pauses == [(13, pytest.approx(0.034))] and done == list(range(20))


@pytest.mark.parametrize(("seconds_apart", "pauses"), [(0.002, 9), (1, 0)])
def test_only_a_run_of_searches_for_secrets_pauses(monkeypatch, seconds_apart, pauses):
    slept, redactor = [], Redactor(["correct-horse-1"])
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now, sleep=slept.append)
    monkeypatch.setattr(steps, "time", clock)
    monkeypatch.setattr(forms, "_LOCK_SHARING", steps.LockSharing())
    for _ in range(30):
        assert "horse" not in redactor.text("is correct-horse-1")
        clock.now += seconds_apart
    assert len(slept) == pauses
