"""A look at some addresses finds drift as a scan does, and concludes nothing about the rest."""

from contextlib import asynccontextmanager
from dataclasses import replace

import pytest

from driftgate_core.errors import BackendError
from driftgate_core.model.survey import Survey
from driftgate_core.ports.backend import PlanResult, Session
from tests.support.fakes import FakeSession, words
from tests.support.looks import look_at, status_of
from tests.support.world import ANA, fixed


class Looking:
    """The fake network, with a narrow look."""

    def __init__(self, infra):
        self.infra, self.asked, self.error = infra, [], None

    @asynccontextmanager
    async def session(self):
        fake = FakeSession(self.infra)

        async def look(addresses):
            self.asked.append(list(addresses))
            if self.error:
                raise self.error
            found = await fake.look(addresses)
            plan = found.plan and replace(found.plan, only=())
            return PlanResult(Survey(plan, found.seen & set(addresses)))

        yield Session(fake.plan, look=look)


@pytest.fixture
async def looking(world):
    world.network.declared["c"] = world.network.live["c"] = "1"
    world.use("network", backend=(backend := Looking(world.network)))
    await world.scan()
    world.clock.advance(minutes=1)
    return backend


async def open_addresses(world):
    return [each.address for each in await world.findings()]


async def test_a_look_gives_a_card_that_says_so_and_a_fix_that_is_verified(world, looking):
    before = await status_of(world)
    world.network.live["a"] = "2"
    assert (await look_at(world, "a")).narrow
    assert "Narrow look" in words(world.chat.top()[0])
    assert "narrow_look" in [each.event for each in await world.events()]
    assert await status_of(world) == replace(before, result="drifted")
    await fixed(world)


async def test_the_next_scan_posts_nothing_and_keeps_the_proposal(world, looking):
    world.network.live["a"] = "2"
    await look_at(world, "a")
    posted = len(world.chat.messages)
    await world.scan()
    assert (await world.states(), len(world.chat.messages)) == (["pending"], posted)


async def test_one_fix_has_the_new_drift_and_the_known(world, looking):
    await world.drift(b="2")
    world.network.live |= {"a": "2", "c": "2"}
    await look_at(world, "a")
    assert looking.asked == [["a", "b"]]
    assert (await world.proposal(2)).plan.addresses == ["a", "b"]


async def test_other_drift_is_neither_closed_nor_marked_unseen(world, looking):
    await world.drift(b="2")
    before = await world.findings()
    world.network.live["b"] = "1"
    assert (await look_at(world, "a")).narrow
    assert (await world.findings(), await world.states()) == (before, ["pending"])


async def test_only_a_scan_takes_other_drift_out_of_a_fix(world, looking):
    await world.drift(b="2")
    world.network.live |= {"a": "2", "b": "1"}
    assert not (await look_at(world, "a")).narrow
    assert await open_addresses(world) == ["a"]


async def test_closing_the_last_finding_asks_for_the_scan_that_can_say_clean(world, looking):
    await world.drift(a="2")
    world.network.live["a"] = "1"
    await look_at(world, "a")
    status = await status_of(world)
    assert (await open_addresses(world), await world.states()) == ([], ["noop"])
    assert (status.result, status.wanted) == ("drifted", True)


async def test_a_look_does_not_end_a_scan_error(world, looking):
    world.network.plan_error = BackendError("no access")
    await world.scan()
    world.network.plan_error, before = None, await status_of(world)
    world.network.live["a"] = "2"
    await look_at(world, "a")
    assert (await open_addresses(world), await status_of(world)) == (["a"], before)


async def test_a_declined_plan_is_not_offered_again(world, looking):
    await world.drift(a="2", b="2")
    await world.ok(ANA, "decline 1")
    for address in "ac":
        await look_at(world, address)
    await world.scan()
    assert await world.states() == ["declined"]


async def test_muted_drift_stays_out_of_the_fix(world, looking):
    await world.drift(b="2")
    await world.ok(ANA, "mute F1 --reason planned")
    world.network.live["a"] = "2"
    await look_at(world, "a")
    [waiting] = await world.proposals("pending")
    assert (waiting.plan.addresses, waiting.plan.from_narrow_look) == (["a"], True)


@pytest.mark.parametrize("fault", ["fails", "misses"])
async def test_a_look_that_cannot_answer_gives_way_to_a_scan(world, looking, fault):
    looking.error = BackendError("can't target that") if fault == "fails" else None
    world.network.live["b"] = "2"
    assert not (await look_at(world, "a" if looking.error else "unknown")).narrow
    assert await open_addresses(world) == ["b"]
    assert "can't target" not in world.chat.said()
