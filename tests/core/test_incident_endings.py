"""An incident doesn't end, or stop escalating, while it still needs a person."""

import asyncio
from dataclasses import replace

import pytest

from driftgate_core.model.symptom import Health, Reading
from tests.support.alerting import TRIM, alert, probe, send
from tests.support.fakes import FakeSession
from tests.support.on_call import critical, later, on_call, pings, to_sink
from tests.support.world import ANA, BOB, OLGA

pytestmark = pytest.mark.slow
SRE = ("slack-group:SSRE",)
BROKEN_UNDO = 'undo = [{ run = ["false"] }]\n'
RESTART = """
[runbooks.bounce]
description = "Stop it and start it"
targets = ["api"]
reversibility = "lossless"
impact = "one"
steps = [{ run = ["true"] }, { run = ["test", "!", "-e", "broken"] }]
verify = [{ run = ["false"] }]
"""


async def incidents(world):
    return (await world.ok(ANA, "status")).data["incidents"]


def mentioned(world):
    return [ping for _, ping in pings(world)]


async def test_a_critical_alert_pages_again_when_its_snooze_ends(make_world):
    night = await on_call(make_world)
    await send(night, critical())
    await night.ok(OLGA, "snooze F1 1h")
    await later(night, minutes=30)
    await later(night, minutes=30)
    await night.triage()
    assert mentioned(night) == [SRE, SRE]
    await later(night, minutes=20)
    assert len(await to_sink(night)) == 1


async def test_security_drift_with_no_fix_pages_again_when_its_snooze_ends(make_world, monkeypatch):
    night = await on_call(make_world, network='mode = "observe"')
    look = FakeSession.look

    async def weakened(self, only=()):
        survey = await look(self, only)
        changes = [replace(each, weakens=("port 22 is open",)) for each in survey.changes]
        return replace(survey, plan=replace(survey.plan, changes=changes))

    monkeypatch.setattr(FakeSession, "look", weakened)
    await night.drift()
    await night.ok(OLGA, "snooze F1 1h")
    await later(night, minutes=30)
    await night.scan()
    assert mentioned(night) == [SRE]
    await later(night, minutes=30)
    for _ in range(2):
        await night.scan()
    assert mentioned(night) == [SRE, SRE]


async def test_a_critical_alert_escalates_though_its_fix_is_approved_for_later(make_world):
    night = await on_call(make_world, more=TRIM)
    await send(night, alert(severity="warning"))
    await night.ok(ANA, "approve 1 in 2d")
    await send(night, alert(severity="critical"))
    await later(night, minutes=10)
    assert mentioned(night) == [SRE, (ANA,)]


async def test_a_snooze_does_not_show_a_half_applied_target_right(make_world):
    night = await on_call(make_world)
    night.network.fails_at = "b"
    await night.drift(a="2", b="2")
    await night.approve()
    await night.ok(OLGA, "snooze F2 1h")
    await night.scan()
    assert [each["damaged"] for each in await incidents(night)] == [True]


async def test_checks_from_before_a_failure_do_not_show_the_target_right(make_world, tmp_path):
    night = await on_call(make_world, more=RESTART)
    (tmp_path / "broken").touch()
    reading, go_on = asyncio.Event(), asyncio.Event()

    async def slow_once():
        if not reading.is_set():
            reading.set()
            await go_on.wait()
        return [Reading("home", Health.WORKING, "200")]

    night.use("api", probe=slow_once)
    scanning = asyncio.create_task(night.scan("api"))
    await reading.wait()
    night.clock.advance(seconds=5)
    assert (await night.run("run bounce api")).state == "failed"
    go_on.set()
    await scanning
    assert len(await incidents(night)) == 1
    await night.scan("api")
    assert await incidents(night) == []


async def test_an_undo_that_fails_pages(make_world):
    night = await on_call(make_world, more=RESTART + BROKEN_UNDO)
    assert (await night.run("run bounce api")).state == "unverified"
    ((push, _),) = pings(night)
    assert push.endswith("may be partly undone")


async def test_a_half_undone_target_needs_a_person_after_its_alert_clears(make_world):
    night = await on_call(make_world, more=TRIM + BROKEN_UNDO)
    await send(night, alert())
    await night.approve()
    await send(night, alert(status="resolved"))
    assert [each["damaged"] for each in await incidents(night)] == [True]


async def test_a_run_that_began_earlier_does_not_end_a_failures_incident(make_world, tmp_path):
    runbook = TRIM.replace("steps = [", 'steps = [{ run = ["test", "!", "-e", "broken"] }, ')
    night = await on_call(make_world, more=runbook.replace('"1s"', '"4s"\nclear_for = "2s"'))
    await send(night, alert())
    await night.ok(ANA, "approve 1")
    pauses = []

    async def sleep(_):
        pauses.append(None)
        if len(pauses) == 1:
            await send(night, alert(status="resolved"))
        elif len(pauses) == 2:
            (tmp_path / "broken").touch()
            night.clock.advance(seconds=1)
            await night.run("run trim api name=web")

    night.clock.sleep = sleep
    await night.work()
    assert await night.states() == ["verified", "failed"]
    assert [each["proposal"] for each in await incidents(night)] == [2]


async def test_checks_that_have_long_given_no_answer_page(make_world):
    night = await on_call(make_world)
    probe(night, "api", home=lambda: "unknown")
    await night.scan("api")
    night.clock.advance(hours=1)
    await night.scan("api")
    assert pings(night) == [("api (prod): scans have failed for 1h", SRE)]


async def test_a_service_with_no_checks_pages_nobody(make_world):
    night = await on_call(make_world)
    await night.scan("api")
    night.clock.advance(hours=1)
    await night.scan("api")
    assert pings(night) == []


async def test_what_is_passed_on_escalates_until_it_is_taken_again(make_world):
    night = await on_call(make_world)
    await send(night, critical())
    await night.ok(OLGA, "take F1")
    await night.ok(OLGA, "assign F1 bob")
    await night.flush()
    await later(night, minutes=10)
    assert mentioned(night)[-1] == (ANA,)


async def test_passing_on_an_approved_fix_starts_no_escalation(make_world):
    night = await on_call(make_world, more=TRIM)
    await send(night, alert(severity="critical"))
    await night.ok(ANA, "take 1")
    await night.ok(ANA, "approve 1 in 2h")
    await night.ok(ANA, "assign 1 bob")
    await later(night, minutes=30)
    assert [ping[0] for ping in mentioned(night)] == [*SRE, BOB]


async def test_an_approved_fix_that_never_ran_escalates_though_it_was_taken(make_world):
    night = await on_call(make_world, more=TRIM)
    await send(night, alert(severity="critical"))
    await night.ok(ANA, "take 1")
    await night.ok(ANA, "approve 1")
    await later(night, hours=4)
    assert await night.states() == ["expired"]
    await later(night, minutes=10)
    assert mentioned(night) == [SRE, (ANA,)]


async def test_a_vote_for_later_is_not_dropped_in_silence(make_world):
    night = await on_call(make_world, prod="approvals = 2")
    await night.drift()
    await night.ok(ANA, "approve 1 in 2d")
    await later(night, hours=4)
    assert pings(night) == [("network (prod): #1 was skipped, nothing was applied", (ANA,))]
