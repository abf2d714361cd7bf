"""One confirmation for the same change on many targets."""

import asyncio

import pytest

from driftgate_core.workflows.run.execute import execute
from tests.support.fakes import words
from tests.support.world import ANA, BOB, fake_estate

pytestmark = pytest.mark.slow
NAMES = [f"site{number}" for number in range(1, 7)]
SITES = "".join(
    f'[targets.{name}]\nkind = "terraform"\nenvironment = "prod"\npath = "{name}"\n'
    for name in NAMES
)


@pytest.fixture
def drifted(make_world, tmp_path):
    """#1 to #6 have the same change, and #7 has another."""

    async def make(**options):
        for name in NAMES:
            (tmp_path / name).mkdir()
        world = await make_world(fake_estate(**options) + SITES)
        world.fake_backends()
        for name in NAMES:
            world.infra[name].live["a"] = "2"
            await world.scan(name)
        await world.drift(a="9")
        return world

    return make


async def offered(world, who=ANA, typed="approve 1 --alike"):
    (button,) = (await world.ok(who, typed)).message.buttons
    assert len(button.command) < 90
    return button.command


async def test_one_goes_first_and_then_three_at_a_time(drifted):
    world = await drifted()
    (summary,) = (each for each in world.chat.top() if "more targets" in each.title)
    listed = await world.ok(ANA, summary.buttons[0].command, clicked=True)
    assert sorted(each["id"] for each in listed.data["alike"]) == [1, 2, 3, 4, 5, 6]
    assert all(each["digest"][:12] in words(listed.message) for each in listed.data["alike"])
    assert set(await world.states()) == {"pending"}
    await world.ok(ANA, listed.message.buttons[0].command, clicked=True)
    assert [len(await world.work()) for _ in range(4)] == [1, 3, 2, 0]
    assert await world.states() == ["verified"] * 6 + ["pending"]


async def test_the_rest_go_back_to_pending_after_a_bad_run(drifted):
    world = await drifted()
    world.infra["site3"].stubborn.add("a")
    await world.ok(ANA, await offered(world))
    for _ in range(4):
        await world.work()
    rest = (await world.proposals())[4:6]
    assert [(each.state, each.votes) for each in rest] == [("pending", ())] * 2
    (notice,) = (each for each in world.chat.top() if "Rollout stopped at #3" in each.title)
    assert (notice.ping, "#5, #6" in words(notice)) == ((ANA,), True)
    assert (await world.approve(5)).state == "verified"


async def test_another_server_cannot_start_one_out_of_turn(drifted):
    world = await drifted()
    await world.ok(ANA, await offered(world))
    first = world.infra["site1"]
    first.may_finish.clear()
    running = asyncio.create_task(world.work())
    await first.applying.wait()
    await execute(world.ctx, await world.proposal(2))
    first.may_finish.set()
    await running
    assert (await world.states())[:2] == ["verified", "approved"]


async def test_the_button_does_nothing_once_the_list_has_changed(drifted):
    world = await drifted()
    command = await offered(world)
    await world.drift(a="2")
    assert await world.refused(ANA, command) == "wrong_plan"
    assert not any(each.votes for each in await world.proposals())


async def test_a_quorum_and_a_time_hold_for_all(drifted):
    world = await drifted(prod="approvals = 2")
    await world.ok(ANA, await offered(world, typed="approve 1 in 1h --alike"))
    assert set(await world.states()) == {"pending"}
    await world.ok(BOB, await offered(world, BOB))
    assert await world.work() == []
    world.clock.advance(hours=1)
    assert await world.work() == [True]


async def test_a_destroy_is_never_approved_together(drifted):
    world = await drifted()
    for name in NAMES[:2]:
        world.infra[name].declared["a"] = None
        await world.scan(name)
    assert await world.refused(ANA, "approve 8 --alike") == "break_glass_required"
