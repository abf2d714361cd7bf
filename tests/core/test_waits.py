"""A runbook that waits for its alert to clear leaves its target free, and outlasts its process."""

import asyncio
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest

from driftgate_bot.config.load import load
from driftgate_bot.wiring import open_app
from driftgate_core.model.survey import Survey
from driftgate_core.model.symptom import Symptom
from driftgate_core.ports.backend import PlanResult
from driftgate_core.workflows.run.follow import wait_or_run
from tests.support.alerting import SERVICE, alert, alerting, send
from tests.support.fakes import words
from tests.support.world import ANA, OLGA, fake_estate

pytestmark = pytest.mark.slow

RUNBOOKS = """
[runbooks.trim]
description = "Trim the logs"
targets = ["api"]
reversibility = "lossless"
impact = "one"
on = { alertname = "DiskFull" }
steps = [{ name = "Trim", run = ["sh", "-c", "echo trim >> ran; date +%N > data"] }]
undo = [{ run = ["sh", "undo.sh"] }]
clear_timeout = "4s"
clear_for = "2s"

[runbooks.urgent]
description = "Another fix"
targets = ["api"]
reversibility = "lossless"
impact = "one"
steps = [{ run = ["sh", "-c", "echo urgent >> ran"] }]
verify = [{ run = ["true"] }]
"""
RESOLVED = alert(status="resolved")


@pytest.fixture
async def world(make_world, tmp_path):
    (tmp_path / "undo.sh").write_text("echo undo >> ran\n")
    made = await alerting(make_world, RUNBOOKS)
    await send(made, alert())
    await made.ok(ANA, "approve 1")
    return made


def ran(world):
    return (world.path.parent / "ran").read_text().split()


async def said(world, command, **extra):
    return words((await world.ok(ANA, command, **extra)).message)


@asynccontextmanager
async def waiting(world, pauses=1):
    """Run #1 until that many pauses of its wait have begun, and let it go on after the block."""
    paused, go_on, left = asyncio.Event(), asyncio.Event(), pauses

    async def sleep(_):
        nonlocal left
        if (left := left - 1) == 0:
            del world.clock.sleep
            paused.set()
            await go_on.wait()

    world.clock.sleep = sleep
    working = asyncio.create_task(world.work())
    await paused.wait()
    try:
        yield
    finally:
        go_on.set()
        await working


async def stop_during_the_wait(world, pauses=1):
    async with waiting(world, pauses):
        world.ctx.halt.set()
    world.ctx = replace(world.ctx, halt=asyncio.Event())
    world.clock.slept.clear()


async def restart_with(world, text):
    world.reconfigure(fake_estate() + text)
    async with open_app(load(world.path), chat=False) as app:
        world.ctx = replace(world.ctx, tools=app.ctx.tools)
        await world.work()
    return await world.proposal()


async def test_with_nothing_in_the_way_it_is_undone_once(world):
    async with waiting(world):
        assert "Other fixes can run on api meanwhile" in await said(world, "show 1")
        assert "Waiting for the alert DiskFull to clear" in await said(world, "status")
    await world.work()
    assert ran(world) == ["trim", "undo"] and (await world.proposal()).receipt.undone


async def test_another_fix_runs_meanwhile_and_is_not_wrecked_by_the_undo(world):
    async with waiting(world):
        assert (await world.run("run urgent api")).state == "verified"
        assert "#2 changed api since, so it won't be undone" in await said(world, "show 1")
    first = await world.proposal()
    assert first.state == "unverified" and "It wasn't undone: #2 changed api" in first.note
    assert ran(world) == ["trim", "urgent"]
    await world.run("revert 1")
    assert ran(world) == ["trim", "urgent", "undo"]


async def test_it_takes_no_credit_for_what_cleared_after_another_fix(world):
    async with waiting(world):
        await world.run("run urgent api")
        await send(world, RESOLVED)
    first = await world.proposal()
    assert first.state == "unverified" and "But #2 changed api before that" in first.note


async def test_it_keeps_the_credit_for_what_cleared_before_another_fix(world):
    await stop_during_the_wait(world)
    await send(world, RESOLVED)
    async with waiting(world):
        await world.run("run urgent api")
    assert (await world.proposal()).state == "verified"


async def test_the_same_runbook_again_is_undone_only_once(world):
    async with waiting(world):
        await world.run("run trim api")
    assert ran(world) == ["trim", "trim", "undo"]
    assert [each.receipt.undone for each in await world.proposals()] == [False, True]


async def test_a_freeze_names_it_and_stops_its_undo(world):
    async with waiting(world):
        reply = await world.ok(OLGA, "freeze prod 1h the launch")
        await world.flush()
    assert reply.data["running"] == [1]
    for text in (words(reply.message), world.chat.said()):
        assert "isn't undone during the freeze. To stop it: cancel 1" in text
    assert ran(world) == ["trim"] and "prod is frozen" in (await world.proposal()).note


async def test_cancel_ends_it_at_once_and_says_what_stays(world):
    async with waiting(world):
        form = await said(world, "cancel 1", clicked=True)
        reply = await world.ok(ANA, "cancel 1")
        assert reply.data["proposal"]["state"] == "unverified"
    for text in (form, words(reply.brief), words(reply.message)):
        assert "Stays done: 1. Trim" in text
    assert "“revert 1” proposes the undo" in form and ran(world) == ["trim"]


async def test_the_next_process_undoes_it_though_the_steps_wrote_files(world):
    await stop_during_the_wait(world)
    assert "nothing is watching" in await said(world, "status")
    world.clock.advance(minutes=5)
    await world.work()
    assert ran(world) == ["trim", "undo"]
    assert "5m for which nothing watched it didn't count" in (await world.proposal()).note


async def test_time_that_nothing_watched_is_not_time_seen_clear(world):
    await stop_during_the_wait(world)
    await send(world, RESOLVED)
    await stop_during_the_wait(world, pauses=3)
    world.clock.advance(minutes=30)
    await world.work()
    assert (await world.proposal()).state == "verified"
    assert sum(world.clock.slept) == pytest.approx(2)


async def test_after_hours_unwatched_a_person_decides_on_the_undo(world):
    await stop_during_the_wait(world)
    world.clock.advance(hours=5)
    await world.work()
    assert ran(world) == ["trim"] and "nothing watched it for 5h" in (await world.proposal()).note


async def test_an_edited_undo_script_is_not_run(world):
    await stop_during_the_wait(world)
    (world.path.parent / "undo.sh").write_text("echo edited >> ran\n")
    await world.work()
    assert ran(world) == ["trim"] and "changed after the review" in (await world.proposal()).note


@pytest.mark.parametrize(
    ("old", "new", "why"),
    [
        ('["sh", "undo.sh"]', '["sh", "undo.sh", "--all"]', "changed after the review"),
        ("runbooks.trim", "runbooks.prune", "no longer has the runbook trim"),
        (SERVICE + RUNBOOKS, "", "Its target was removed"),
    ],
    ids=["steps", "renamed runbook", "removed target"],
)
async def test_an_edit_to_the_configuration_never_changes_the_undo(world, old, new, why):
    await stop_during_the_wait(world)
    proposal = await restart_with(world, (SERVICE + RUNBOOKS).replace(old, new))
    assert proposal.state == "unverified" and why in proposal.note and ran(world) == ["trim"]


async def test_it_follows_a_renamed_target(world):
    await stop_during_the_wait(world)
    text = (SERVICE + RUNBOOKS).replace("targets.api", "targets.web").replace('["api"]', '["web"]')
    proposal = await restart_with(world, text)
    assert proposal.target == "web" and ran(world) == ["trim", "undo"]


async def test_the_command_line_goes_on_with_it(world):
    await stop_during_the_wait(world)
    assert (await world.ok(ANA, "resume 1")).started == (1,)
    assert (await wait_or_run(world.ctx, 1, lambda _: None)).receipt.undone


class Crashing:
    """A real runbook backend, on a target whose one pod crashes until told otherwise."""

    def __init__(self, runbooks):
        self.runbooks, self.symptoms = runbooks, (Symptom("deployment/web", "crash loop", ()),)

    async def plan(self, _only=()):
        seen = frozenset({"deployment/web"})
        return PlanResult(Survey(None, seen, symptoms=self.symptoms, health_seen=seen))

    @asynccontextmanager
    async def session(self):
        async with self.runbooks.session() as session:
            yield replace(session, plan=self.plan)


async def test_a_scan_runs_during_the_wait_for_a_symptom(make_world, tmp_path):
    (tmp_path / "undo.sh").touch()
    text = RUNBOOKS.replace('"api"', '"network"').replace(
        'alertname = "DiskFull"', 'symptom = "crash loop"'
    )
    world = await make_world(fake_estate() + text)
    cluster = Crashing(world.ctx.tools["network"].actions["trim"])
    world.use("network", backend=cluster, actions={"trim": cluster})
    await world.scan()
    await world.ok(ANA, "approve 1")
    async with waiting(world):
        assert (await world.scan()).error is None and await world.states() == ["running"]
        cluster.symptoms = ()
    assert await world.states() == ["verified"]
