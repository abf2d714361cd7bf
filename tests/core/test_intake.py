"""A command that was stored is carried out once, by whichever process gets to it."""

import asyncio

import pytest

from driftgate_adapters.chat.platform import PendingRequests
from driftgate_core.commands.chat_service import ChatService
from driftgate_core.errors import ChatUnavailable
from driftgate_core.model.actor import Actor, Origin
from driftgate_core.model.command import Command
from driftgate_core.redaction import Redactor
from driftgate_core.workflows.runtime import shared_secrets
from tests.support.fakes import busy, words
from tests.support.world import ANA, OLGA, PROD

RESTART = "run restart network workload=deployment/web"


class Replica:
    def __init__(self, world):
        self.world, self.pending, self.told = world, PendingRequests(), []
        self.intake = ChatService(world.ctx).intake("slack", self.pending.start, self.tell_later)
        self.chat_is_down = False

    async def tell(self, message):
        self.told.append(words(message))
        return True

    async def tell_later(self, _, message):
        if self.chat_is_down:
            raise ChatUnavailable("down")
        await self.tell(message)

    async def answer(self, ticket):
        if reply := await ticket.carry_out(Actor(ticket.stored.command.account), None):
            await self.tell(reply.message)

    async def receive(self, text, who=ANA, handle=None, **more):
        command = Command("slack:1", who, Origin(PROD), text, **more)
        ticket = await self.intake.receive(command, self.tell, handle or self.answer)
        await self.pending.finished()
        return ticket

    async def crash(self, text, who=ANA, *, after_effect=False, **more):
        async def handle(ticket):
            if after_effect:
                await ticket.carry_out(Actor(who), None)
            raise asyncio.CancelledError

        return await self.receive(text, who, handle, **more)

    async def catch_up(self, seconds=11):
        self.world.clock.advance(seconds=seconds)
        await self.intake.catch_up()
        await self.pending.finished()


@pytest.fixture
def first(world):
    return Replica(world)


@pytest.fixture
def second(world):
    return Replica(world)


@pytest.mark.parametrize("after_effect", [False, True])
async def test_after_a_crash_it_has_its_effect_once(world, first, second, after_effect):
    await first.crash(RESTART, OLGA, after_effect=after_effect)
    await world.work()
    await second.catch_up(seconds=9)
    assert second.told == []
    await asyncio.gather(second.catch_up(), first.catch_up(0))
    await second.catch_up()
    await world.work()
    (told,) = first.told + second.told
    assert await world.states() == ["verified"] and f"held up your {RESTART}" in told
    assert ("its answer was lost" in told) == after_effect


async def test_a_worker_that_was_only_slow_changes_nothing_after_a_takeover(world, first, second):
    async def slow(ticket):
        await second.catch_up()
        await world.work()
        await first.answer(ticket)

    await first.receive(RESTART, OLGA, slow)
    assert await world.states() == ["verified"] and first.told == [] and len(second.told) == 1


async def test_a_long_command_is_not_taken_over(first, second):
    async def long(ticket):
        first.world.clock.advance(seconds=9)
        await first.intake.catch_up()
        await second.catch_up(seconds=9)
        await first.answer(ticket)

    await first.receive("whoami", handle=long)
    assert second.told == [] and "You are" in first.told[0]


async def test_a_delivery_that_is_repeated_later_is_ignored(world, first, second):
    await first.receive(RESTART, OLGA)
    await world.work()
    world.clock.advance(minutes=5)
    assert (await second.receive(RESTART, OLGA)).may_acknowledge
    assert await world.states() == ["verified"] and second.told == []
    assert await world.sql("SELECT body FROM commands") == [(None,)]


async def test_rights_are_those_of_the_time_it_is_carried_out(world, first, second):
    await world.drift()
    await first.crash("approve 1")
    world.chat.actors[ANA] = Actor(ANA, deactivated=True)
    await second.catch_up()
    assert await world.states() == ["pending"] and "has no access" in second.told[0]


async def test_a_refusal_is_not_turned_into_a_run_later(world, first, second):
    await world.drift()
    await world.ok(ANA, "freeze prod 1h Launch")
    await first.crash("approve 1", after_effect=True)
    await world.ok(ANA, "unfreeze prod")
    await second.catch_up()
    assert await world.states() == ["pending"] and "is frozen" in second.told[0]


async def test_an_old_command_is_refused_and_its_sender_told_once_chat_is_back(
    world, first, second
):
    await world.drift()
    await first.crash("approve 1")
    second.chat_is_down = True
    await second.catch_up(seconds=301)
    second.chat_is_down = False
    await second.catch_up()
    assert await world.states() == ["pending"] and "do it again" in second.told[0]
    assert [it.detail["code"] for it in await world.events() if it.actor == ANA] == ["too_late"]


@pytest.mark.parametrize(
    ("text", "answers"),
    [
        ("marker-hunter2", {}),
        ("decline 1 see postgres://app:marker-hunter2@db/shop", {}),
        ("run scale network", {"password": "marker-hunter2"}),
        (
            "add-ssh-key network -----BEGIN OPENSSH PRIVATE KEY----- marker-hunter2AAAAB3NzaC1yc2E",
            {},
        ),
    ],
)
async def test_text_that_may_contain_a_secret_is_not_stored(world, first, second, text, answers):
    await first.crash(text, answers=answers)
    assert b"marker-hunter2" not in world.stored_bytes()
    await second.catch_up()
    assert "Send it again" in second.told[0]


@pytest.mark.parametrize(
    ("text", "answers"),
    [("decline 1 marker-hunter2 has leaked", {}), ("decline 1", {"reason": "marker-hunter2"})],
)
async def test_text_that_quotes_a_workers_secret_is_not_stored(world, first, text, answers):
    ctx = world.ctx
    await shared_secrets.publish(ctx.store, ctx.sign, "worker", Redactor(["marker-hunter2"]))
    await first.catch_up()
    await first.crash(text, answers=answers)
    assert b"marker-hunter2" not in world.stored_bytes()


async def test_what_cannot_be_stored_is_never_done(world, first, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(world.ctx.store, "claim", busy)
        await first.receive(RESTART, OLGA)
    await first.catch_up()
    (told,) = first.told
    assert "nothing was done" in told and await world.states() == []


async def test_what_is_stored_waits_for_the_database(world, first, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(world.ctx.store, "write", busy)
        await first.receive(RESTART, OLGA)
        await first.catch_up()
    await first.catch_up()
    assert len(first.told) == 2 and "Your command is stored" in first.told[0]
    assert await world.states() == ["approved"]
