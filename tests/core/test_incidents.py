"""What wakes somebody, who is woken next, and what ends it."""

from dataclasses import replace

import pytest

from driftgate_core.errors import BackendError, Refusal
from driftgate_core.messages.message import Tone
from driftgate_core.model.proposal import Receipt, State
from driftgate_core.workflows.runtime.ledger import Ledger
from tests.support.alerting import TRIM, alert, send
from tests.support.fakes import FakeSession, words
from tests.support.on_call import ON_CALL, critical, later, on_call, pings, to_sink
from tests.support.world import ANA, BOB, NOBODY, OLGA

SRE = ("slack-group:SSRE",)


@pytest.fixture
async def night(make_world):
    return await on_call(make_world)


async def test_routine_drift_and_warnings_ping_nobody(night):
    await night.drift()
    await send(night, alert("Slow", severity="warning"))
    await later(night, minutes=30)
    await night.approve()
    assert len(night.chat.top()) == 2 and pings(night) == []


async def test_a_destroy_pings_once_on_its_own_card(night):
    night.network.declared["b"] = None
    for value in "234":
        await night.drift(a=value)
    assert pings(night) == [("network (prod): #1 would destroy b", SRE)]
    night.network.declared["a"] = None
    await night.scan()
    assert pings(night)[-1] == ("network (prod): #4 would destroy a, b", SRE)
    assert [each.thread for each in night.chat.messages.values() if each.card_of == 4] == [None]


async def test_a_failed_run_gets_a_new_message_that_stands_alone(night):
    night.network.fails_at = "b"
    await night.drift(a="2", b="2")
    await night.approve()
    assert pings(night) == [("network (prod): #1 failed, may be partly changed", SRE)]
    card, notice = night.chat.top()
    assert card.title.startswith("#1 Failed") and "the cloud refused b" in words(notice)


async def test_a_half_applied_target_needs_a_person_until_a_scan_shows_it_right(night):
    async def needs_a_person():
        return "may be partly changed" in words((await night.ok(ANA, "status")).message)

    night.network.fails_at = "b"
    await night.drift(a="2", b="2")
    await night.approve()
    await night.ok(ANA, "take 1")
    await night.scan()
    assert await needs_a_person()
    night.network.live["b"], night.network.plan_error = "1", BackendError("no credentials")
    await night.scan()
    assert await needs_a_person()
    night.network.plan_error = None
    await night.scan()
    assert not await needs_a_person()
    assert any(each.title.startswith("Over: network") for each in night.chat.top())


async def test_a_person_can_let_a_failed_run_go(night):
    night.network.fails_at = "a"
    await night.drift()
    await night.approve()
    assert await night.refused(NOBODY, "dismiss #1") == "forbidden"
    await night.ok(OLGA, "dismiss #1 put right by hand")
    assert (await night.ok(ANA, "status")).data["incidents"] == []
    assert len(await night.findings()) == 1


async def test_a_critical_alert_is_never_folded_into_a_storm(night):
    await send(night, *(alert(f"Noise{n}", severity="warning") for n in range(12)))
    before = len(night.chat.top())
    await send(night, critical())
    assert len(night.chat.top()) == before + 1
    assert pings(night) == [("api (prod): PaymentsDown is critical. The disk is full", SRE)]
    await send(night, critical(), critical(instance="b"))
    assert len(night.chat.top()) == before + 1
    night.clock.advance(minutes=2)
    await send(night, critical(instance="c"))
    assert len(night.chat.top()) == before + 2


async def test_a_critical_alert_that_comes_back_pings_again(night):
    await send(night, critical())
    await send(night, critical(status="resolved"))
    await later(night, minutes=1)
    await send(night, critical(began="03:01"))
    cleared, again = night.chat.top()
    assert (cleared.tone, again.ping) == (Tone.GOOD, SRE)


async def test_folding_ends_when_the_storm_does(night):
    storm = [alert(f"Noise{n}", severity="warning", instance=f"h{n}") for n in range(12)]
    await send(night, *storm)
    await send(night, *({**each, "status": "resolved"} for each in storm))
    night.clock.advance(minutes=1)
    await send(night, alert("Slow", severity="warning", instance="db"))
    assert "Slow on api" in night.chat.top()[-1].title


async def test_an_urgent_message_goes_before_the_backlog(night):
    flush = night.flush

    async def hold():
        pass

    night.flush = hold
    await night.drift()
    await send(night, critical())
    await flush()
    assert "PaymentsDown" in night.chat.top()[0].title


async def test_the_steps_follow_until_somebody_takes_it(night):
    await send(night, critical())
    await later(night, minutes=9)
    assert len(pings(night)) == 1
    await later(night, minutes=1)
    await later(night, minutes=1)
    assert [ping for _, ping in pings(night)] == [SRE, (ANA,)]
    assert "escalation has stopped" in words((await night.ok(OLGA, "take F1")).message)
    await later(night, hours=1)
    assert len(pings(night)) == 2 and await to_sink(night) == []
    assert not any(button.label == "Take it" for it in night.chat.top() for button in it.buttons)


async def test_a_pager_is_told_of_the_end_under_the_same_key(night):
    await send(night, critical())
    await later(night, minutes=25)
    assert [ping for _, ping in pings(night)] == [SRE, (ANA,)]
    await send(night, critical(status="resolved"))
    await later(night, seconds=1)
    opened, resolved = (message["incident"] for message in await to_sink(night))
    assert words(night.chat.top()[-1]).endswith("It has cleared.")
    assert (opened["resolved"], resolved) == (False, {**opened, "resolved": True})


@pytest.mark.parametrize("answer", ["snooze F1 1h", "mute F1"])
async def test_muting_it_ends_the_escalation(night, answer):
    await send(night, critical())
    await night.ok(OLGA, answer)
    await later(night, minutes=25)
    assert (await night.ok(ANA, "status")).data["incidents"] == [] == await to_sink(night)


async def test_assigning_notifies_but_only_taking_stops_the_escalation(night):
    await send(night, critical())
    assert (await night.ok(OLGA, "assign F1 Bob")).data["finding"]["owner"] == BOB
    await night.flush()
    await later(night, minutes=10)
    assert [ping[0] for _, ping in pings(night)] == [*SRE, BOB, ANA]
    assert "bob hasn't answered" in words(night.chat.top()[-1])


async def test_a_missing_second_approval_escalates_though_it_was_taken(make_world):
    runbook = TRIM.replace("lossless", "recoverable")
    night = await on_call(make_world, more=runbook, prod=ON_CALL + "approvals = 2")
    await send(night, alert(severity="critical"))
    await night.ok(ANA, "take 1")
    await later(night, minutes=30)
    assert len(pings(night)) == 1
    await night.ok(ANA, "approve 1")
    await later(night, minutes=10)
    assert "#1 needs: 1 more approval from bob" in words(night.chat.top()[-1])


async def test_an_alerts_fix_that_did_not_work_pings(make_world):
    night = await on_call(make_world, more=TRIM)
    await send(night, alert(severity="warning"))
    assert (await night.approve()).state == "unverified"
    assert pings(night) == [("api (prod): #1 wasn't seen to fix DiskFull", SRE)]
    await send(night, alert(severity="warning", status="resolved"))
    assert (await night.ok(ANA, "status")).data["incidents"] == []


async def test_scans_that_have_long_failed_ping_once(night):
    night.network.plan_error = BackendError("no credentials")
    for _ in range(2):
        await night.scan()
        night.clock.advance(minutes=30)
    assert pings(night) == []
    for _ in range(2):
        await night.scan()
    assert pings(night) == [("network (prod): scans have failed for 1h", SRE)]
    await night.ok(OLGA, "take network")
    night.network.plan_error = None
    await night.scan()
    assert (await night.ok(ANA, "status")).data["incidents"] == []


@pytest.mark.parametrize("mode", ["fix", "observe"])
async def test_security_drift_pings_once(make_world, monkeypatch, mode):
    night = await on_call(make_world, network=f'mode = "{mode}"')
    look = FakeSession.look

    async def weakened(self, only=()):
        survey = await look(self, only)
        changes = [replace(each, weakens=("port 22 is open",)) for each in survey.changes]
        return replace(survey, plan=replace(survey.plan, changes=changes))

    monkeypatch.setattr(FakeSession, "look", weakened)
    await night.drift()
    await night.scan()
    ((push, ping),) = pings(night)
    assert "security drift" in push and "port 22 is open" in push and ping == SRE
    assert len(night.chat.top()) == 1


@pytest.mark.parametrize(
    ("steps", "problem"),
    [
        ('{ after = "5m", to = ["anna"] }', "Did you mean “ana”"),
        ('{ after = "5m", to = ["sink:pagr"] }', "no [sinks.pagr]"),
        ('{ after = "5m", to = ["discord:12"] }', "no “discord:” channel"),
        ('{ after = "5m", to = ["ana"] }, { after = "1m", to = ["bob"] }', "shortest first"),
    ],
)
async def test_a_step_that_would_wake_nobody_stops_the_start(make_world, steps, problem):
    with pytest.raises(Refusal) as error:
        await on_call(make_world, prod=f"escalate = [{steps}]")
    assert problem in str(error.value)


async def test_an_interrupted_runs_notice_stops_asking_for_an_unlock(night):
    await night.drift()
    await night.ok(ANA, "approve 1")
    async with night.ctx.store.write() as tx:
        ledger = Ledger(night.ctx, tx)
        started = replace(await tx.proposals.get(1), receipt=Receipt(ledger.now))
        await ledger.move(await ledger.move(started, State.RUNNING), State.INTERRUPTED)
    await night.flush()
    (notice,) = (ref for ref, each in night.chat.messages.items() if each.message.push)
    assert "unlock network" in words(night.chat.messages[notice].message)
    await night.ok(ANA, "unlock network")
    await night.flush()
    assert "ana has unlocked" in words(night.chat.messages[notice].message)
