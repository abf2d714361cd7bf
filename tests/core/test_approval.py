import asyncio

import pytest

from driftgate_core.model.envelope import Impact
from driftgate_core.workflows.run.attempt import Attempt
from driftgate_core.workflows.run.execute import execute
from tests.support.fakes import words
from tests.support.world import ANA, BOB, CY, OLGA, STAGING, fake_estate


async def test_an_approved_plan_is_applied_verified_and_recorded(world):
    await world.drift()
    proposal = await world.approve()
    assert proposal.state == "verified"
    assert world.network.live["a"] == "1"
    assert proposal.receipt.snapshot == {"a": "2"}
    assert [each.event for each in await world.events(1)] == [
        *("proposed", "vote", "approved", "running", "applying", "verifying", "verified")
    ]
    assert await world.findings() == []
    (card,) = world.chat.top()
    assert "Fixed and verified" in card.title and not card.buttons


async def test_a_changed_plan_is_never_applied(world):
    await world.drift()
    world.network.declared["a"] = "3"
    old = await world.approve()
    new = await world.proposal(2)
    assert (old.state, old.replaced_by, new.state, new.votes) == ("superseded", 2, "pending", ())
    assert world.network.applies == []
    assert [card.title[:2] for card in world.chat.top()] == ["#1", "#2"]
    assert "#2" in str((await world.say(ANA, "approve 1")).refusal)


async def test_drift_that_went_away_before_the_run_is_a_noop(world):
    await world.drift()
    world.network.live["a"] = "1"
    assert (await world.approve()).state == "noop"
    assert world.network.applies == [] and await world.findings() == []


async def test_twenty_clicks_and_three_workers_make_one_run(world):
    await world.drift()
    replies = await asyncio.gather(*(world.say(it, "approve 1") for it in [ANA, BOB] * 10))
    assert sum(reply.refusal is None for reply in replies) == 1
    proposal = await world.proposal()
    attempts = await asyncio.gather(*(execute(world.ctx, proposal) for _ in range(3)))
    assert attempts.count(Attempt.RAN) == 1
    assert len(world.network.applies) == 1


@pytest.mark.parametrize(
    "command", ["decline 1", "cancel 1", "approve 1", "break-glass 1 --reason x"]
)
async def test_a_finished_proposal_keeps_its_record(world, command):
    await world.drift()
    before = await world.approve()
    assert await world.refused(BOB, command) == "wrong_state"
    assert await world.proposal() == before
    assert (await world.events(1))[-1].event == "refused"


async def test_an_expired_proposal_cannot_be_approved_and_the_next_scan_offers_it_again(world):
    await world.drift()
    world.clock.advance(hours=4)
    assert await world.refused(ANA, "approve 1") == "wrong_state"
    await world.scan()
    assert await world.states() == ["expired", "pending"]


async def test_an_approval_that_no_worker_took_in_time_expires(world):
    await world.drift()
    await world.ok(ANA, "approve 1")
    world.clock.advance(hours=5)
    assert await execute(world.ctx, await world.proposal()) is Attempt.NOT_STARTED
    await world.work()
    assert await world.states() == ["expired"] and world.network.applies == []


async def test_a_button_for_another_plan_with_the_same_number_is_refused(world):
    await world.drift()
    assert await world.refused(ANA, "approve 1 --plan 0123456789ab") == "wrong_plan"
    await world.ok(ANA, world.chat.top()[0].buttons[0].command)


async def test_a_routine_plan_takes_one_approval_whatever_the_quorum(make_world):
    world = await make_world(prod='approvals = 2\nbound.recoverable = "service"')
    await world.drift()
    assert (await world.proposal()).tier == "routine"
    assert (await world.approve()).state == "verified"


async def test_a_quorum_raised_while_a_run_waits_sends_it_back(world):
    await world.drift()
    await world.ok(ANA, "approve 1")
    world.reconfigure(fake_estate(prod="approvals = 2"))
    await world.work()
    assert await world.states() == ["pending"] and world.network.applies == []
    await world.ok(BOB, "approve 1")
    await world.work()
    assert await world.states() == ["verified"]


async def test_a_target_made_observe_only_runs_nothing(world):
    await world.drift()
    world.reconfigure(fake_estate(network='mode = "observe"'))
    assert await world.refused(ANA, "approve 1") == "target_changed"
    assert await world.refused(ANA, "fix network") == "observe_only"
    await world.scan()
    assert await world.states() == ["expired"]


class TestBreakGlass:
    @pytest.fixture
    async def world(self, make_world):
        world = await make_world(channels=["slack:CPROD", "slack:CSEC"])
        world.network.declared["a"] = None
        await world.scan()
        return world

    @pytest.mark.parametrize(
        ("who", "command", "code"),
        [
            (ANA, "approve 1", "break_glass_required"),
            (CY, "break-glass 1 --reason x --confirm network", "forbidden"),
            (ANA, "break-glass 1 --confirm network", "reason_required"),
            (ANA, 'break-glass 1 --reason " " --confirm network', "reason_required"),
            (ANA, "break-glass 1 --reason x", "confirmation_required"),
            (ANA, "break-glass 1 --reason x --confirm sandbox", "confirmation_required"),
        ],
    )
    async def test_each_missing_piece_is_refused(self, world, who, command, code):
        assert await world.refused(who, command) == code
        assert await world.work() == []

    async def test_it_runs_and_is_announced_and_marked(self, world):
        await world.ok(ANA, "break-glass 1 --reason it's on fire --confirm Network")
        await world.work()
        assert await world.states() == ["verified"]
        for channel in ("slack:CPROD", "slack:CSEC"):
            assert "Why: it's on fire" in words(world.chat.top(channel)[1])
        assert all(each.detail["break_glass"] for each in (await world.events(1))[1:])

    async def test_it_never_skips_the_digest_check(self, world):
        await world.ok(ANA, "break-glass 1 --reason x --confirm network")
        world.network.declared["b"] = None
        await world.work()
        assert await world.states() == ["superseded", "pending"]

    async def test_the_two_person_rule_counts_people(self, world):
        world.reconfigure(fake_estate(prod="break_glass_approvals = 2"))
        command = "break-glass 1 --reason x --confirm network"
        await world.ok(ANA, command)
        assert await world.refused("cli:ana", command) == "already_voted"
        assert await world.work() == []
        await world.ok(BOB, command)
        assert await world.work() == [True]

    async def test_the_card_offers_the_safe_changes_alone(self, world):
        await world.drift(b="2")
        buttons = world.chat.top()[-1].buttons
        assert not any(button.command.startswith("approve") for button in buttons)
        await world.ok(OLGA, buttons[0].command)
        await world.scan()
        assert (await world.approve(3)).state == "verified"
        assert world.network.live == {"a": "1", "b": "1"}
        (left,) = await world.proposals("pending")
        assert [change.address for change in left.plan.changes] == ["a"]


async def test_no_bound_makes_a_wide_plan_routine(make_world):
    world = await make_world(prod='bound.recoverable = "fleet"')
    world.network.impact = Impact.NODE
    await world.drift()
    assert await world.refused(ANA, "approve 1") == "break_glass_required"


async def test_break_glass_skips_a_missing_quorum_with_only_a_reason(make_world):
    world = await make_world(prod="approvals = 3")
    await world.drift()
    await world.ok(ANA, "break-glass 1 --reason nobody is awake")
    assert await world.work() == [True]
    assert "nobody is awake" in world.chat.said() and not world.chat.said(STAGING)
