import ast
import asyncio
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import pytest

from driftgate_core.errors import BackendError
from tests.support.fakes import words
from tests.support.world import ANA, BOB, OLGA, STAGING


@pytest.fixture
async def running(world):
    """A run that is stuck in the middle of its apply."""
    world.ctx = replace(world.ctx, lease=timedelta(seconds=0.2))
    await world.drift(a="2", b="2")
    await world.ok(ANA, "approve 1")
    world.network.may_finish.clear()
    task = asyncio.create_task(world.work())
    await world.network.applying.wait()
    yield task
    world.network.may_finish.set()
    await task


async def test_an_apply_that_fails_halfway_says_what_did_change(world):
    world.network.declared["c"] = "1"
    world.network.fails_at = "b"
    await world.drift(a="2", b="2")
    assert (await world.approve()).state == "failed"
    card = words(world.chat.top()[0])
    for line in ("Changed: a", "partly changed: b", "Not started: c", "the cloud refused b"):
        assert line in card
    assert (await world.events(1))[-1].event == "failed"
    assert await world.work() == [] and len(world.network.applies) == 1


async def test_a_plan_that_cannot_be_made_again_changes_nothing(world):
    await world.drift()
    world.network.plan_error = BackendError("no credentials")
    assert (await world.approve()).state == "failed"
    assert "nothing was changed" in world.chat.said()


async def test_a_slow_cloud_is_given_time(world):
    await world.drift()
    world.network.stale_looks = 2
    assert (await world.approve()).state == "verified"
    assert world.clock.slept == [1, 3]


async def test_a_verified_fix_names_the_drift_that_appeared_while_it_ran(world):
    await world.drift(a="2")
    world.network.may_finish.clear()
    approving = asyncio.create_task(world.approve())
    await world.network.applying.wait()
    world.network.live["b"] = "2"
    world.network.may_finish.set()
    fix = await approving
    assert fix.state == "verified"
    assert fix.note.endswith("That scan also found new drift in b.")


async def test_a_scan_that_misses_an_address_is_not_verification(world):
    await world.drift()
    world.network.unseen = {"a"}
    assert (await world.approve()).state == "unverified"
    assert "didn't cover a" in world.chat.said()


async def test_a_scan_that_fails_is_not_verification(world, running):
    world.network.plan_error = BackendError("throttled")
    world.network.may_finish.set()
    await running
    assert await world.states() == ["unverified"] and "throttled" in world.chat.said()


async def test_cancel_interrupts_a_run(world, running):
    await world.ok(OLGA, "cancel 1")
    await running
    proposal = await world.proposal()
    assert (proposal.state, proposal.stopped_by) == ("failed", OLGA)
    assert "partly changed: a" in world.chat.said()


async def test_cancel_before_the_run_means_no_run(world):
    await world.drift()
    await world.ok(ANA, "approve 1")
    await world.ok(OLGA, "cancel 1")
    await world.scan()
    assert await world.work() == [] and await world.states() == ["declined"]


async def test_a_shutdown_interrupts_a_run_and_says_so(world, running):
    world.ctx.halt.set()
    await running
    assert await world.states() == ["failed"] and "told to stop" in world.chat.said()


async def test_a_silent_worker_leaves_the_target_held_until_unlock(world, running):
    while await world.states() == ["running"]:
        # With the clock moved instead, the worker might notice first and end the run itself.
        await world.sql("UPDATE leases SET until = '2020-01-01 00:00:00'")
        await world.ok(ANA, "status")
    await running
    assert await world.states() == ["interrupted"]
    assert world.network.live["a"] == "2", "the worker that lost its lease went on"
    world.network.may_finish.set()
    await world.scan()
    assert await world.refused(ANA, "approve 2") == "target_held"
    assert (await world.ok(ANA, "status")).data["held"] == ["network"]
    await world.ok(BOB, "unlock network")
    assert await world.refused(BOB, "unlock network") == "wrong_state"
    assert (await world.approve(2)).state == "verified"
    assert (await world.proposal(1)).state == "interrupted"


async def test_a_run_keeps_its_target_to_itself_and_no_other(world, running):
    assert "#1 is running" in (await world.scan()).error
    assert await world.refused(ANA, "unlock network") == "target_busy"
    world.infra["sandbox"].live["a"] = "2"
    await world.scan("sandbox")
    await world.ok(ANA, "approve 2", channel=STAGING)
    await world.work()
    assert await world.states() == ["running", "verified"]
    assert "Can't scan" not in world.chat.said()


async def test_a_long_run_shows_progress_in_one_edited_message(world):
    await world.drift(a="2", b="2")
    await world.ok(ANA, "approve 1")
    world.network.may_finish.clear()
    task = asyncio.create_task(world.work())
    await world.network.applying.wait()
    world.clock.advance(seconds=12)
    while "12s in. Applying: 0 of 2 done. Now: a." not in world.chat.said():
        await world.flush()
    world.network.may_finish.set()
    await task
    assert " in. " not in world.chat.said() and "ended after 12s" in world.chat.said()


def _uses_apply(node):
    """Whether it reaches for an `apply`, other than to hand that, uncalled, to a `Prepared`."""
    if isinstance(node, ast.keyword) and node.arg == "apply":
        calls = (each for each in ast.walk(node) if isinstance(each, ast.Call))
        return any(_uses_apply(call.func) for call in calls)
    # One apply may hand over to another.
    if isinstance(node, ast.AsyncFunctionDef | ast.FunctionDef) and node.name == "apply":
        return False
    if isinstance(node, ast.Attribute) and node.attr == "apply":
        return True
    return any(map(_uses_apply, ast.iter_child_nodes(node)))


def test_only_the_execution_workflow_applies():
    root = Path(__file__).parents[2]
    callers = {
        path.relative_to(root).as_posix()
        for folder in ("core", "adapters", "bot")
        for path in (root / folder).rglob("*.py")
        if _uses_apply(ast.parse(path.read_text(encoding="utf-8")))
    }
    # A runbook's own apply runs its steps, and a cutover's runs its parts.
    inside_an_apply = {
        "adapters/driftgate_adapters/backends/runbooks/steps.py",
        "adapters/driftgate_adapters/backends/service/cutover/sequence.py",
    }
    assert callers == {"core/driftgate_core/workflows/run/execute.py", *inside_an_apply}
