from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from driftgate_core.errors import BackendError
from driftgate_core.model.plan import CANT_FIX, Action, Cause, Change, Diff
from driftgate_core.model.target import Target, TargetStatus
from driftgate_core.policy.schedule import next_scan
from driftgate_core.workflows.runtime.slots import Slots
from tests.support.fakes import FakeSession, words
from tests.support.world import ANA, OLGA, fake_estate


async def test_the_same_drift_over_ten_scans_and_a_restart_is_one_card(make_world):
    world = await make_world()
    for _ in range(10):
        await world.drift(a="2", b="2")
    assert len(world.chat.top()) == 1 and len(await world.findings()) == 2
    restarted = await make_world()
    await restarted.drift(a="2", b="2")
    assert restarted.chat.messages == {} and await restarted.states() == ["pending"]


async def test_a_changed_plan_supersedes_in_the_same_thread_with_votes_cleared(make_world):
    world = await make_world(prod="approvals = 2")
    await world.drift()
    await world.ok(ANA, "approve 1")
    await world.drift(b="2")
    await world.drift(b="3")
    assert await world.states() == ["superseded", "superseded", "pending"]
    assert (await world.proposal(3)).votes == ()
    assert {each.thread for each in world.chat.messages.values()} == {None, "1"}
    assert await world.refused(ANA, "approve", thread="1") == "ambiguous"
    assert (await world.ok(ANA, "show", thread="1")).data["proposal"]["id"] == 3


async def test_drift_that_goes_away_closes_its_proposal(world):
    await world.drift()
    assert (await world.drift(a="1")).result == "clean"
    assert await world.states() == ["noop"] and await world.findings() == []


async def test_a_declined_plan_stays_away_until_it_changes_or_is_asked_for(world):
    await world.drift()
    await world.ok(ANA, "decline 1 we meant that")
    await world.scan()
    assert await world.states() == ["declined"]
    assert "we meant that" in words(world.chat.top()[0])
    await world.ok(OLGA, "fix F1")
    await world.scan()
    assert await world.states() == ["declined", "pending"]
    await world.ok(ANA, "decline 2")
    await world.drift(a="3")
    assert await world.states() == ["declined", "declined", "pending"]


async def test_declined_drift_that_goes_and_returns_is_news_again(world):
    await world.drift()
    await world.ok(ANA, "decline 1")
    await world.drift(a="1")
    await world.drift(a="2")
    assert await world.states() == ["declined", "pending"]


async def test_asking_twice_for_one_fix_gives_one_proposal(world):
    await world.drift(a="2", b="2")
    numbers = [
        (await world.ok(OLGA, it)).data["proposal"]["id"] for it in ("fix a", "fix 1", "fix 1 2")
    ]
    assert numbers == [2, 2, 1]


async def test_a_fix_is_for_one_target(world):
    world.infra["sandbox"].live["a"] = "2"
    await world.drift()
    await world.scan("sandbox")
    assert await world.refused("cli:ana", "fix a") == "ambiguous"


async def test_a_diff_that_comes_back_is_unverified_once_and_never_loops(world):
    world.network.stubborn = {"a"}
    await world.drift()
    assert (await world.approve()).state == "unverified"
    assert "ignore a" in world.chat.said()
    await world.drift(a="5")
    assert await world.states() == ["unverified"]
    await world.drift(b="2")
    assert (await world.approve(2)).state == "verified"
    world.network.declared["a"] = "7"
    await world.scan()
    assert await world.states() == ["unverified", "verified", "pending"]


async def test_a_recurring_change_that_someone_asks_for_survives_the_next_scan(world):
    world.network.stubborn = {"a"}
    await world.drift()
    await world.approve()
    await world.ok(OLGA, "fix network")
    await world.scan()
    assert await world.states() == ["unverified", "pending"]


async def test_a_target_that_cannot_be_scanned_is_reported_once_and_on_recovery(world):
    await world.drift()
    world.network.plan_error = BackendError("no credentials")
    assert [(await world.scan()).result for _ in range(3)] == ["error"] * 3
    assert await world.states() == ["pending"] and len(await world.findings()) == 1
    assert "no credentials" in words((await world.ok(ANA, "status")).message)
    world.network.plan_error = None
    await world.scan()
    await world.scan()
    _, failed, recovered = world.chat.top()
    assert "no credentials" in words(failed) and "scanned again" in words(recovered)


async def test_a_scan_that_raises_lets_the_waiting_one_run_and_tells_no_secret(world):
    world.ctx = replace(world.ctx, scan_slots=Slots(1))
    world.network.plan_error = KeyError("hunter2")
    reply = await world.ok("cli:ana", "scan")
    assert [each["result"] for each in reply.data["targets"]] == ["error", "clean"]
    assert reply.failed and "hunter2" not in str(reply.data)


async def test_a_scan_that_covers_nothing_is_not_clean(world):
    world.network.declared = {}
    assert "covered nothing" in (await world.scan()).error


async def test_an_observed_target_is_reported_once_with_nothing_to_approve(make_world):
    world = await make_world(network='mode = "observe"')
    assert [(await world.drift()).result for _ in range(2)] == ["drifted"] * 2
    (card,) = world.chat.top()
    assert all(it.form_only for it in card.buttons) and 'mode = "observe"' in words(card)
    assert await world.states() == []
    await world.drift(a="1")
    assert "matches its code again" in world.chat.said()


async def test_a_channel_added_later_gets_the_pending_card(make_world):
    world = await make_world(channels=[])
    await world.drift()
    world.reconfigure(fake_estate())
    await world.scan()
    assert len(world.chat.top()) == 1


async def test_scans_are_bounded(world, monkeypatch):
    running, most, plan = 0, 0, FakeSession.look

    async def counted(self, only=()):
        nonlocal running, most
        running += 1
        await world.events()
        most = max(most, running)
        running -= 1
        return await plan(self, only)

    monkeypatch.setattr(FakeSession, "look", counted)
    world.ctx = replace(world.ctx, scan_slots=Slots(1))
    await world.ok("cli:ana", "scan")
    assert most == 1


async def test_the_server_scans_what_is_due_and_nothing_else(make_world):
    world = await make_world(network='every = "30m"')
    loops = world.loops()

    async def last_scans():
        await loops.tick()
        await loops.scans.finished()
        return [it["scanned_at"] for it in (await world.ok("cli:ana", "targets")).data["targets"]]

    first = await last_scans()
    assert first == [world.clock.now().isoformat(), None]
    world.clock.advance(minutes=29)
    assert await last_scans() == first
    world.clock.advance(minutes=1)
    assert await last_scans() == [world.clock.now().isoformat(), None]


@pytest.mark.parametrize(
    ("last", "due"),
    [
        (None, datetime(2030, 7, 2, 5, tzinfo=UTC)),
        (timedelta(days=9), datetime(2030, 6, 23, 5, tzinfo=UTC)),
    ],
)
def test_cron_follows_the_targets_time_zone(last, due):
    now = datetime(2030, 7, 1, 12, tzinfo=UTC)
    target = Target("t", "terraform", "prod", cron="0 6 * * *", timezone="Europe/Lisbon")
    assert next_scan(target, TargetStatus("t", scanned_at=last and now - last), now) == due


async def test_a_plan_that_differs_at_every_scan_stops_filling_the_channel(world):
    for value in range(2, 9):
        await world.drift(a=str(value))
    assert len(world.chat.top()) == 3 and "It keeps changing" in words(world.chat.top()[-1])
    world.network.declared["b"] = None
    await world.scan()
    assert "DESTROY b" in words(world.chat.top()[-1])


async def test_a_proposal_close_to_expiry_reminds_its_thread_once(world):
    await world.drift()
    for minutes, reminders in ((179, 0), (1, 1), (30, 1), (30, 1)):
        world.clock.advance(minutes=minutes)
        await world.work()
        assert world.chat.said().count("still needs 1 approval") == reminders
    assert await world.states() == ["expired"] and len(world.chat.top()) == 1


async def test_ignored_drift_that_has_no_fix_is_shown_nowhere(make_world, monkeypatch):
    async def with_unmanaged(self, only=(), look=FakeSession.look):
        survey, diffs = await look(self, only), (Diff("size", "1", "2"),)
        found = [Change(name, Action.UPDATE, Cause.OUTSIDE, name, diffs) for name in names]
        return replace(survey, seen=survey.seen | names, unmanaged=tuple(found))

    names = {"noisy", "stray"}
    world = await make_world(network='ignore = ["noisy"]')
    monkeypatch.setattr(FakeSession, "look", with_unmanaged)
    await world.drift()
    reply = await world.ok(OLGA, "scan network")
    for shown in (words(reply.message), world.chat.said()):
        assert "stray" in shown and "noisy" not in shown
    assert "1 more with nothing to apply" in words(reply.brief)
    assert "Nothing to approve" not in words(reply.message)


@pytest.mark.parametrize(("ignore", "is_named"), [("[]", True), ('["a size"]', False)])
async def test_a_verified_fix_names_the_drift_it_left_unless_that_is_ignored(
    make_world, monkeypatch, ignore, is_named
):
    async def with_blocked(self, only=(), look=FakeSession.look):
        survey = await look(self, only)
        blocked = Change("a", Action.UPDATE, Cause.OUTSIDE, "a", (Diff("size", "1", "2"),))
        left = () if survey.plan else (replace(blocked, verb=CANT_FIX),)
        return replace(survey, unmanaged=left)

    world = await make_world(network=f"ignore = {ignore}")
    monkeypatch.setattr(FakeSession, "look", with_blocked)
    await world.drift()
    done = await world.approve()
    assert done.state == "verified"
    assert ("drift that it can't fix" in done.note) is is_named
