"""An undo goes before any scan, and the findings are brought up to date after it."""

import asyncio
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest

from driftgate_core.workflows.runtime.lease import leased
from tests.core.test_waits import waiting
from tests.support.alerting import alert, probe, send
from tests.support.fakes import FakeSession
from tests.support.world import ANA, OLGA, fake_estate

RUNBOOK = """
[runbooks.trim]
description = "Trim the logs"
targets = ["network"]
reversibility = "lossless"
impact = "one"
on = { alertname = "DiskFull" }
steps = [{ run = ["sh", "-c", "echo steps >> log"] }]
undo = [{ run = ["sh", "-c", "echo undo >> log"] }]
verify = [{ run = ["sh", "-c", "! test -e fails"] }]
verify_timeout = "10ms"
clear_timeout = "2s"
clear_for = "1s"
"""


class Logged:
    """The real runbook backend on the fake network, whose scans go in the steps' log."""

    def __init__(self, world, runbooks):
        self.infra, self.runbooks, self.path = world.network, runbooks, world.path.with_name("log")
        self.hangs, self.scanning = False, asyncio.Event()

    def log(self):
        return self.path.read_text().split() if self.path.exists() else []

    async def plan(self, only=()):
        self.path.write_text("\n".join([*self.log(), "scan", ""]))
        if self.hangs:
            self.hangs = False
            self.scanning.set()
            await asyncio.Event().wait()
        return await FakeSession(self.infra).plan(only)

    @asynccontextmanager
    async def session(self):
        async with self.runbooks.session() as session:
            yield replace(session, plan=self.plan)


@pytest.fixture
def runbook():
    return RUNBOOK


@pytest.fixture
async def world(make_world, runbook):
    world = await make_world(fake_estate('alerts = { team = "api" }') + runbook)
    runbooks = world.ctx.tools["network"].actions["trim"]
    world.fake_backends()
    world.backend = Logged(world, runbooks)
    world.use("network", backend=world.backend, actions={"trim": world.backend})
    world.network.live["a"] = "left by the steps"
    return world


@pytest.fixture
async def alerted(world):
    await send(world, alert())
    await world.ok(ANA, "approve 1")
    return world


async def check_undone_then_scanned(world, before=()):
    assert world.backend.log() == ["steps", *before, "undo", "scan"]
    assert (await world.proposal()).receipt.undone
    assert "a" in [finding.address for finding in await world.findings()]


async def test_after_a_failed_verification_it_waits_for_no_check_either(world):
    world.path.with_name("fails").touch()
    probe(world, "network", web=lambda: "down" if world.backend.log() else "working")
    await world.run("run trim network")
    await check_undone_then_scanned(world)
    assert not world.clock.slept


async def test_after_a_health_check_got_worse(world):
    probe(world, "network", web=lambda: "down" if "steps" in world.backend.log() else "working")
    await world.run("run trim network")
    await check_undone_then_scanned(world)


async def test_a_run_that_is_not_undone_still_updates_the_findings(world):
    assert (await world.run("run trim network")).state == "verified"
    assert [finding.address for finding in await world.findings()] == ["a"]


async def test_after_an_alert_did_not_clear(alerted):
    await alerted.work()
    await check_undone_then_scanned(alerted)


async def test_a_scan_that_has_the_target_is_stopped_for_it(alerted):
    async with waiting(alerted):
        alerted.backend.hangs = True
        scan = asyncio.create_task(alerted.scan())
        await alerted.backend.scanning.wait()
    await check_undone_then_scanned(alerted, before=["scan"])
    assert "The scan was stopped" in (await scan).error


async def test_a_scan_is_stopped_when_the_alert_clears_and_a_check_fails(alerted):
    probe(alerted, "network", web=lambda: "down" if "steps" in alerted.backend.log() else "working")
    async with waiting(alerted):
        await send(alerted, alert(status="resolved"))
        alerted.backend.hangs = True
        scan = asyncio.create_task(alerted.scan())
        await alerted.backend.scanning.wait()
    await check_undone_then_scanned(alerted, before=["scan"])
    assert "The scan was stopped" in (await scan).error


@pytest.mark.parametrize("runbook", [RUNBOOK.replace("echo undo >> log", "exit 1")], ids=[""])
async def test_no_clean_scan_ends_the_incident_of_a_failed_undo_before_it_pages(world):
    world.network.live["a"] = "1"
    world.path.with_name("fails").touch()
    assert "may be partly undone" in (await world.run("run trim network")).note
    await world.flush()
    async with world.ctx.store.read() as reader:
        assert [each.damaged for each in await reader.incidents.all()] == [True]
    assert any("partly undone" in each.push for each in world.chat.top())


@pytest.mark.parametrize("holder", ["a run", "a scan during a freeze"])
async def test_the_target_is_not_taken_from_a_run_or_for_an_undo_that_cannot_run(alerted, holder):
    world, busy, released = alerted, asyncio.Event(), asyncio.Event()

    async def sleep(seconds):
        if sum(world.clock.slept) >= 2:
            busy.set()
            await released.wait()
        world.clock.slept.append(seconds)

    async def hold():
        async with leased(world.ctx, "network", run=9 if holder == "a run" else None) as lease:
            held.set()
            await busy.wait()
            async with world.ctx.store.read() as reader:
                kept = await reader.leases.is_held_by("network", lease.worker)
        released.set()
        return kept

    async with waiting(world):
        if holder != "a run":
            await world.ok(OLGA, "freeze prod 1h the launch")
        held, world.clock.sleep = asyncio.Event(), sleep
        holding = asyncio.create_task(hold())
        await held.wait()
    assert await holding
    assert ("undo" in world.backend.log()) is (holder == "a run")
