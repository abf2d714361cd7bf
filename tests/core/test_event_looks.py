"""From waiting hints to a look."""

import asyncio
from dataclasses import replace
from datetime import timedelta

import pytest
import sqlalchemy as sa

from driftgate_bot.server.server_role import ServerRole
from driftgate_core.errors import BackendError, Postponed
from driftgate_core.model.hint import Hint
from driftgate_core.workflows.drift.events import add_hints
from driftgate_core.workflows.runtime.slots import Slots
from tests.support.hinting import WHOLE, after, indexed, send, waiting
from tests.support.world import ANA

GRANT = 'bound.recoverable = "service"\nautonomy = { targets = "network", after_verified = 0 }'


async def hint(world, *addresses):
    now = world.clock.now()
    await add_hints(world.ctx, [Hint("network", address, now) for address in addresses])


async def drifted(world):
    return [finding.address for finding in await world.findings()]


async def test_an_event_becomes_a_finding_after_one_narrow_look(world):
    cloud = await indexed(world)
    cloud.infra.live |= {"a": "2", "b": "2"}
    await send(world, "sg-a")
    workload = await world.loops().start_waiting_work()
    assert workload.wake_at == [world.clock.now() + timedelta(seconds=1)] and cloud.looks == []
    await after(world, 1)
    assert await drifted(world) == ["a"] and await world.states() == ["pending"]
    await after(world, 60)
    assert cloud.looks == [["a"]] and await waiting(world) == []


@pytest.mark.slow
async def test_a_burst_gets_one_look_and_a_stream_cannot_put_it_off(world):
    cloud, server = await indexed(world), world.loops()
    for address in "abababa":
        await hint(world, address)
        await after(world, 0.5, server)
    assert cloud.looks == []
    await hint(world, "a")
    await after(world, 0.5, server)
    assert cloud.looks == [["a", "b"]] and await waiting(world) == []


@pytest.mark.parametrize("addresses", [["a", ""], [f"r{number}" for number in range(51)]])
async def test_many_addresses_or_none_get_a_whole_scan(world, addresses):
    cloud = await indexed(world)
    await hint(world, *addresses)
    await after(world, 1)
    assert cloud.looks == [WHOLE] and await waiting(world) == []


@pytest.mark.slow
async def test_a_busy_resource_leaves_the_target_free_most_of_the_time(world):
    cloud, server = await indexed(world), world.loops()
    end = world.clock.now() + timedelta(minutes=30)

    async def plan_slowly():
        await hint(world, "a")
        world.clock.advance(seconds=20)

    while world.clock.now() < end:
        cloud.meanwhile = plan_slowly
        await hint(world, "a")
        await after(world, 20, server)
    assert 25 <= len(cloud.looks) <= 35


async def test_a_hint_during_a_look_gets_another(world):
    cloud = await indexed(world)

    async def edit():
        cloud.infra.live["a"] = "2"
        await hint(world, "a")

    cloud.meanwhile = edit
    await hint(world, "a")
    await after(world, 1)
    assert await drifted(world) == []
    await after(world, 1)
    assert await drifted(world) == ["a"] and await waiting(world) == []


async def test_a_scan_covers_only_the_hints_from_before_it_began(world):
    cloud = await indexed(world)
    await hint(world, "a")
    world.clock.advance(seconds=0.5)
    cloud.meanwhile = lambda: hint(world, "b")
    await world.scan()
    assert await waiting(world) == [("network", "b")]


async def test_a_failed_scan_covers_nothing(world):
    cloud = await indexed(world)
    await hint(world, "a")
    world.clock.advance(seconds=0.5)
    cloud.infra.plan_error = BackendError("no credentials")
    await world.scan()
    assert await waiting(world) == [("network", "a")]


@pytest.mark.parametrize("shows_later", [True, False])
async def test_a_look_that_may_have_been_too_early_is_repeated_once(world, shows_later):
    cloud = await indexed(world)
    await send(world, "sg-a")
    await after(world, 1)
    cloud.infra.live["a"] = "2" if shows_later else "1"
    await after(world, 28)
    assert cloud.looks == [["a"]]
    await after(world, 1)
    assert [len(each.changed_by) for each in await world.findings()] == ([1] if shows_later else [])
    assert cloud.looks == [["a"], ["a"]] and await waiting(world) == []


async def test_an_old_write_needs_no_second_look(world):
    cloud = await indexed(world)
    await send(world, "sg-a", at=world.clock.now() - timedelta(minutes=1))
    await after(world, 1)
    assert cloud.looks == [["a"]] and await waiting(world) == []


@pytest.mark.slow
@pytest.mark.parametrize("error", [BackendError("no credentials"), Postponed("it is locked")])
async def test_a_look_that_fails_backs_off_on_every_server(world, error):
    cloud = await indexed(world)
    cloud.infra.live["a"], cloud.infra.plan_error = "2", error
    tried = []
    for _ in range(7):
        cloud.looks.clear()
        await hint(world, "a")
        await after(world, 10)
        tried.append(bool(cloud.looks))
    assert tried == [True, False, True, False, False, True, False]
    cloud.infra.plan_error = None
    await after(world, 50)
    assert await drifted(world) == ["a"] and await waiting(world) == []


async def test_a_scan_that_works_ends_the_back_off(world):
    cloud = await indexed(world)
    cloud.infra.plan_error = BackendError("no credentials")
    await hint(world, "a")
    await after(world, 600)
    cloud.infra.plan_error = None
    await world.scan()
    cloud.infra.live["b"] = "2"
    await hint(world, "b")
    await after(world, 1)
    assert await drifted(world) == ["b"]


async def test_two_servers_make_one_look(world):
    cloud = await indexed(world)
    await hint(world, "a")
    await after(world, 1, world.loops(), world.loops())
    assert cloud.looks == [["a"]]


async def test_a_server_leaves_the_looks_of_other_environments(world):
    cloud = await indexed(world)
    await hint(world, "a")
    server = world.loops(ServerRole(environments=frozenset({"staging"})))
    world.clock.advance(seconds=1)
    assert "network" not in (await server.start_waiting_work()).busy
    await after(world, 0)
    assert cloud.looks == [["a"]]


async def test_a_look_that_is_cut_short_is_made_by_the_next_server(world):
    cloud, server, planning = await indexed(world), world.loops(), asyncio.Event()

    async def hang():
        planning.set()
        await asyncio.Event().wait()

    cloud.infra.live["a"], cloud.meanwhile = "2", hang
    await send(world, "sg-a")
    world.clock.advance(seconds=1)
    await server.start_waiting_work()
    await planning.wait()
    await server.scans.cancel_all()
    assert await drifted(world) == []
    await after(world, 1)
    assert await drifted(world) == ["a"] and await waiting(world) == []


@pytest.mark.slow
async def test_a_run_goes_first_and_its_own_writes_start_no_fix(world):
    cloud = await indexed(world)
    await world.drift()
    await world.ok(ANA, "approve 1")
    await hint(world, "b")
    world.clock.advance(seconds=1)
    async with world.running():
        await send(world, "sg-a")
    assert ["a", "b"] not in cloud.looks and await world.states() == ["verified"]
    cloud.looks.clear()
    for seconds in (1, 30, 600):
        await after(world, seconds)
    assert cloud.looks == [["a", "b"], ["a"]] and await world.states() == ["verified"]


@pytest.mark.slow
async def test_a_look_goes_before_a_scheduled_scan(make_world):
    world = await make_world(network='every = "5m"')
    cloud, server = await indexed(world), world.loops()
    await hint(world, "a")
    world.clock.advance(seconds=1)
    for _ in range(2):
        await server.tick()
        await server.scans.finished()
    assert cloud.looks == [["a"], WHOLE]


async def test_a_look_takes_the_next_free_slot(world):
    cloud, order = await indexed(world), []
    world.ctx = replace(world.ctx, scan_slots=Slots(1))
    server = world.loops()

    async def scan():
        async with world.ctx.scan_slots:
            order.extend([*cloud.looks, "scan"])

    await hint(world, "a")
    world.clock.advance(seconds=1)
    async with world.ctx.scan_slots:
        queued = asyncio.create_task(scan())
        await server.start_waiting_work()
        await asyncio.sleep(0)
    await asyncio.gather(queued, server.scans.finished())
    assert order == [["a"], "scan"]


@pytest.mark.slow
@pytest.mark.parametrize("trouble", ["undone", "stubborn", "fails"])
async def test_fixes_and_their_events_do_not_go_round_for_ever(make_world, trouble):
    world = await make_world(prod=GRANT)
    infra = (await indexed(world)).infra
    infra.stubborn = {"a"} if trouble == "stubborn" else set()
    infra.fails_at = "a" if trouble == "fails" else None
    for _ in range(8):
        infra.live["a"] = "2"
        await hint(world, "a")
        await after(world, 10)
        await after(world, 1)
    assert 1 <= len(infra.applies) <= (3 if trouble == "undone" else 1)
    assert await drifted(world) == ["a"]


@pytest.mark.parametrize("database", ["sqlite"])
async def test_an_idle_round_reads_no_hint_that_has_had_its_look(world):
    asked = []

    def note(_connection, _cursor, statement, *_):
        if "FROM hints" in statement:
            asked.append(statement)

    sa.event.listen(sa.Engine, "before_cursor_execute", note)
    try:
        await world.loops().start_waiting_work()
    finally:
        sa.event.remove(sa.Engine, "before_cursor_execute", note)
    (query,) = asked
    assert "COVERING INDEX hints_waiting" in str(await world.sql(f"EXPLAIN QUERY PLAN {query}"))
