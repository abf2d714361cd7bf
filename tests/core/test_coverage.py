"""A finding is closed only by a scan that shows it is gone, or by a person."""

from dataclasses import replace

import pytest

from driftgate_adapters.plugin import Session
from driftgate_core.model.survey import Gap
from driftgate_core.model.target import ScanResult, TargetStatus
from tests.support.alerting import alert, alerting, send
from tests.support.fakes import FakeSession, words
from tests.support.world import ANA, NOBODY, OLGA, fake_estate


@pytest.fixture
def gaps(monkeypatch):
    """What the fake backend says that it couldn't see."""
    listed, plan = [], FakeSession.look

    async def with_gaps(self, only=()):
        return replace(await plan(self, only), gaps=tuple(listed))

    monkeypatch.setattr(FakeSession, "look", with_gaps)
    return listed


async def drop_out(world):
    await world.drift(a="2")
    del world.network.declared["a"]
    return await world.scan()


async def test_a_finding_that_drops_out_of_a_scan_stays_open(world):
    assert (await drop_out(world)).result == "drifted"
    assert "Its finding stays open" in (await world.proposal()).note
    assert "Not checked: 1 open finding" in words((await world.ok(OLGA, "status")).message)
    listed = await world.ok(OLGA, "findings")
    assert listed.data["findings"][0]["unseen"] and "dismiss F1" in words(listed.message)

    world.network.declared["a"] = "1"
    await world.scan()
    assert [(it.id, it.unseen) for it in await world.findings()] == [(1, "")]
    assert (await world.drift(a="1")).result == "clean"


async def test_a_person_can_dismiss_only_what_no_scan_sees(world):
    await drop_out(world)
    await world.drift(b="2")
    assert await world.refused(OLGA, "dismiss F2") == "wrong_state"
    assert await world.refused(NOBODY, "dismiss F1") == "forbidden"
    (closed,) = (await world.ok(OLGA, "dismiss #F1 it was retired")).data["findings"]
    assert (closed["state"], closed["dismissed_by"]) == ("resolved", OLGA)
    assert [it.id for it in await world.findings()] == [2]
    (event,) = [it for it in await world.events() if it.event == "dismissed"]
    await world.flush()
    assert event.actor == OLGA and "dismissed a: it was retired" in world.chat.said()


async def test_ignoring_an_unseen_finding_closes_it(world, make_world):
    await drop_out(world)
    world.reconfigure(world.path.read_text().replace('path = "."', 'path = "."\nignore = "a"', 1))
    assert (await world.scan()).result == "clean"


async def test_clean_and_verified_name_their_gaps_and_the_age_of_the_evidence(world, gaps):
    gaps.append(Gap("the cron jobs"))
    await world.drift()
    assert (await world.approve()).note.endswith("Not checked: the cron jobs.")
    assert "Not checked: the cron jobs." in words((await world.ok(OLGA, "scan network")).message)
    seen_at = world.clock.now().isoformat()
    world.clock.advance(hours=3)
    for verb in ("status", "targets"):
        reply = await world.ok(OLGA, verb)
        assert "3h ago. Not checked: the cron jobs" in words(reply.message)
        (row,) = reply.data["targets"]
        assert (row["gaps"], row["observed_at"]) == (("the cron jobs",), seen_at)


@pytest.mark.parametrize("declared", ["1", None], ids=["update", "delete"])
async def test_a_gap_over_what_was_applied_verifies_nothing(world, gaps, declared):
    world.network.declared["a"] = declared
    await world.drift(a="2")
    await world.ok("slack:UANA", "break-glass 1 --reason needed --confirm network")
    async with world.running():
        gaps.append(Gap("a, which may not be read", "a"))
    proposal = await world.proposal()
    assert (proposal.state, proposal.receipt.error) == ("unverified", "a, which may not be read")
    assert len(await world.findings()) == 1


async def test_a_backend_that_implements_nothing_reports_no_success(world, monkeypatch):
    monkeypatch.setattr(FakeSession, "verify", Session.settle)
    await world.run("run restart network workload=deployment/web")
    monkeypatch.setattr(FakeSession, "apply", lambda self, _, journal: Session.apply(self, journal))
    await world.drift()
    await world.approve(2)
    assert await world.states() == ["unverified", "failed"]


async def test_a_target_is_not_clean_while_an_alert_fires(make_world):
    world = await alerting(make_world)
    async with world.ctx.store.write() as tx:
        await tx.statuses.save(TargetStatus("api", ScanResult.CLEAN, world.clock.now()))
    await send(world, alert())
    for verb in ("status", "targets"):
        results = {it["name"]: it["result"] for it in (await world.ok(OLGA, verb)).data["targets"]}
        assert results["api"] == "drifted"


async def test_a_declined_change_does_not_run_unattended_in_a_larger_plan(world):
    await world.drift(a="2")
    await world.ok(ANA, "decline 1")
    grant = 'bound.recoverable = "service"\nautonomy = { targets = "network", after_verified = 0 }'
    world.reconfigure(fake_estate(prod=grant))
    await world.drift(b="2")
    await world.work()
    assert (await world.proposal(2)).brake == "part of it was declined in #1"
    assert world.network.applies == []

    await world.drift(a="1", b="1")
    world.clock.advance(minutes=1)
    await world.drift(a="3")
    await world.work()
    assert (await world.proposal(3)).state == "verified"
