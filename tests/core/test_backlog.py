"""Many targets: what a round costs, how servers share scans, and what goes first in a backlog."""

import asyncio
from collections import Counter
from contextlib import asynccontextmanager
from dataclasses import replace
from datetime import timedelta

import pytest

from driftgate_adapters.store.leases import Leases
from driftgate_adapters.store.queries import Sql
from driftgate_bot.server import metrics
from driftgate_core.errors import DatabaseBusy
from driftgate_core.model.target import ScanResult, TargetStatus
from driftgate_core.workflows.drift.scan import request_scan
from driftgate_core.workflows.runtime.lease import leased
from tests.support.fakes import busy, words
from tests.support.hinting import indexed, send
from tests.support.world import ANA, fake_estate

TARGET = '[targets.t{}]\nkind = "terraform"\nenvironment = "prod"\npath = "."\nevery = "1h"\n'
CHECKED = """
[targets.{}]
kind = "service"
environment = "prod"
check_every = "1m"
checks.up.http = "http://127.0.0.1:1/"
"""


class Noted:
    """A backend that notes when its session opens, and can then be kept waiting."""

    def __init__(self, name, backend, world):
        self.name, self.backend, self.world = name, backend, world

    @asynccontextmanager
    async def session(self):
        self.world.order.append(self.name)
        self.world.opened.set()
        if self.name.startswith("t"):
            await self.world.may_scan.wait()
        async with self.backend.session() as session:
            yield session


@pytest.fixture
def make_estate(make_world):
    async def make(size, concurrency=1):
        """`t0` is due in an hour, `t1` a second before it, and so on."""
        text = fake_estate(top=f"concurrency = {concurrency}")
        world = await make_world(text + "".join(map(TARGET.format, range(size))))
        world.fake_backends()
        world.order, world.opened, world.may_scan = [], asyncio.Event(), asyncio.Event()
        world.may_scan.set()
        for name, infra in world.infra.items():
            world.use(name, backend=Noted(name, infra, world))
        async with world.ctx.store.write() as tx:
            for number in range(size):
                at = world.clock.now() - timedelta(seconds=number)
                status = TargetStatus(f"t{number}", ScanResult.CLEAN, at, observed_at=at)
                await tx.statuses.save(status)
        return world

    return make


async def settle(*servers):
    await asyncio.gather(*(server.tick() for server in servers))
    for server in servers:
        await server.scans.finished()


class CountedTargets(dict):
    walks = 0

    def _walk(self, view):
        self.walks += 1
        return view

    def __iter__(self):
        return self._walk(super().__iter__())

    def items(self):
        return self._walk(super().items())

    def values(self):
        return self._walk(super().values())


async def test_a_round_and_a_scan_cost_the_same_whatever_the_number_of_targets(
    make_estate, monkeypatch
):
    cost, costs, execute, rows = Counter(), [], Sql.execute, Sql.rows

    async def counted_execute(*args):
        cost["statements"] += 1
        return await execute(*args)

    async def counted_rows(*args):
        found = await rows(*args)
        cost["rows"] += len(found)
        return found

    monkeypatch.setattr(Sql, "execute", counted_execute)
    monkeypatch.setattr(Sql, "rows", counted_rows)
    for size in (3, 30):
        world = await make_estate(size)
        await world.sql("DELETE FROM servers")
        await world.sql("DELETE FROM leases")
        estate = replace(world.ctx.estate, targets=CountedTargets(world.ctx.estate.targets))
        world.ctx = replace(world.ctx, estate=estate)
        server = world.loops()
        await settle(server)
        # The hourly tasks aren't due yet, and only the last target is.
        world.clock.advance(seconds=3600 - size)
        await settle(server)
        cost.clear()
        estate.targets.walks = 0
        world.clock.advance(seconds=1)
        await settle(server)
        await settle(server)
        assert world.order == [f"t{size - 1}"] and estate.targets.walks == 0
        costs.append(dict(cost))
    assert costs[0] == costs[1]


@pytest.mark.parametrize("waiting", [None, "run", "look", "scan"])
async def test_the_end_of_a_scan_wakes_servers_only_if_something_waits_for_the_target(
    world, waiting
):
    await indexed(world)
    wakes = []
    if waiting == "run":
        await world.drift()
    async with leased(world.ctx, "network"):
        if waiting == "run":
            await world.ok(ANA, "approve 1")
        elif waiting == "look":
            await send(world, "sg-a")
        elif waiting == "scan":
            await request_scan(world.ctx, ["network"])
        world.app.store.on_work.append(lambda: wakes.append(1))
    assert bool(wakes) is bool(waiting)


async def test_replicas_share_scans_without_asking_for_the_same_one(make_estate, monkeypatch):
    world, asked, take = await make_estate(9), [], Leases.take
    servers = [world.loops() for _ in range(3)]
    world.clock.advance(hours=1)
    await world.sql("UPDATE targets SET scanned_at = (SELECT max(scanned_at) FROM targets)")
    for server in servers:
        await server.announce()
    monkeypatch.setattr(Leases, "take", lambda *args: asked.append(args[1]) or take(*args))
    await settle(*servers)
    names = [f"t{number}" for number in range(9)]
    assert sorted(world.order) == sorted(name for name in asked if name in names) == names


async def test_a_server_takes_over_the_scans_of_those_that_do_not_make_them(make_estate):
    world = await make_estate(4)
    world.clock.advance(hours=1)
    for _ in range(5):
        await world.loops().announce()
    server = world.loops()
    await settle(server)
    world.clock.advance(seconds=5)
    await settle(server)
    assert sorted(world.order) == ["t0", "t1", "t2", "t3"]


async def test_the_longest_overdue_goes_first_and_a_stop_does_not_wait_for_the_rest(make_estate):
    world = await make_estate(30, concurrency=2)
    world.clock.advance(hours=2)
    world.may_scan.clear()
    await (server := world.loops()).tick()
    await world.opened.wait()
    server.stop_accepting()
    world.may_scan.set()
    await server.scans.finished()
    assert sorted(world.order) == ["t28", "t29"]


async def test_a_request_does_not_wait_for_the_backlog(make_estate):
    world = await make_estate(5)
    world.clock.advance(hours=2)
    await request_scan(world.ctx, ["sandbox"])
    await settle(world.loops())
    assert "sandbox" in world.order[:2]
    assert [name for name in world.order if name != "sandbox"] == ["t4", "t3", "t2", "t1", "t0"]


async def test_a_scan_that_meets_a_busy_database_is_made_later(make_estate, monkeypatch, caplog):
    world = await make_estate(1)
    await settle(server := world.loops())
    world.clock.advance(hours=1)
    with monkeypatch.context() as patch:
        patch.setattr(world.app.store, "claim", busy)
        await settle(server)
    assert not world.order and f"the scan of t0 failed: {DatabaseBusy()}" in caplog.text
    world.clock.advance(seconds=5)
    await settle(server)
    assert world.order == ["t0"]


async def test_in_a_backlog_a_run_goes_first_then_a_look_a_person_and_the_schedule(make_estate):
    world = await make_estate(3)
    cloud = await indexed(world, target="sandbox")
    world.use("sandbox", backend=Noted("look", cloud, world))
    world.use("t0", backend=Noted("person", world.infra["t0"], world))
    await world.drift()
    world.clock.advance(hours=1)
    world.order.clear()
    server, slots = world.loops(), world.ctx.scan_slots

    async def queued(queue):
        while not queue.waiters:  # noqa: ASYNC110 - the queue has no event
            await asyncio.sleep(0.001)

    async with asyncio.timeout(60), slots:
        await server.tick()
        await queued(slots._background)
        person = asyncio.create_task(world.ok(ANA, "scan t0"))
        await queued(slots._ordinary)
        await send(world, "sg-a")
        await world.ok(ANA, "approve 1")
        world.clock.advance(seconds=1)
        await server.tick()
        await queued(slots._urgent)
        await server.runs.finished()
        assert await world.states() == ["verified"]
    await asyncio.gather(person, server.scans.finished(), server.deliveries.finished())
    assert list(dict.fromkeys(world.order)) == ["network", "look", "person", "t2", "t1"]


async def overdue(world, server):
    """Return what the metric counts, what `status` lists, and its text."""
    await server.announce()
    families = await metrics.collect(world.ctx, world.app.store)
    (gauge,) = (each for each in families if each.name == "driftgate_scans_overdue")
    counts = {each.labels["environment"]: each.value for each in gauge.samples}
    reply = await world.ok(ANA, "status")
    late = [each["name"] for each in reply.data["targets"] if each["overdue"]]
    return counts["prod"], late, words(reply.message)


async def test_a_first_scan_is_late_from_when_a_worker_could_have_made_it(make_world):
    world = await make_world(network='every = "1h"')
    world.clock.advance(days=1)
    server = world.loops()
    assert (await overdue(world, server))[:2] == (0, [])
    world.clock.advance(minutes=16)
    number, late, text = await overdue(world, server)
    assert (number, late) == (1, ["network"]) and "is behind on 1 scan, by up to 16m" in text
    listed = words((await world.ok(ANA, "targets network")).message)
    assert "overdue for a scan, never scanned" in listed


async def test_an_overdue_target_does_not_read_as_clean(make_estate):
    world = await make_estate(2)
    server = world.loops()
    world.clock.advance(minutes=74)
    # A request has no due time, so it makes nothing late.
    await request_scan(world.ctx, ["t0", "network"])
    number, late, text = await overdue(world, server)
    assert (number, late) == (0, []) and "2 clean" in text and "behind" not in text
    world.clock.advance(minutes=1)
    number, late, text = await overdue(world, server)
    assert (number, late) == (1, ["t1"]) and "1 clean" in text and "1 overdue" in text
    assert "is behind on 1 scan, by up to 15m: t1." in text
    assert "overdue for a scan, was clean" in words((await world.ok(ANA, "targets t1")).message)


async def test_slow_checks_do_not_hold_up_another_targets(make_world):
    names = [f"s{number:02}" for number in range(33)]
    world = await make_world(fake_estate() + "".join(map(CHECKED.format, names)))
    world.fake_backends()
    begun, answer = asyncio.Queue(), asyncio.Event()

    async def slow():
        begun.put_nowait(None)
        await answer.wait()
        return []

    for name in names:
        world.use(name, probe=slow)
    await (server := world.loops()).tick()
    for _ in range(32):
        await begun.get()
    await server.tick()
    assert begun.empty()
    world.clock.advance(seconds=1)
    await server.tick()
    await begun.get()
    answer.set()
    await server.scans.finished()
