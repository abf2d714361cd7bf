"""Each brake, on an injected clock that starts at 03:00 UTC."""

import pytest

from tests.support.alerting import alert, alerting, send, work_until_it_clears
from tests.support.fakes import words
from tests.support.world import ANA, fake_estate


def granted(*lines, bound="service", after=0):
    own = ['targets = "network"', f"after_verified = {after}", *lines]
    return "\n".join([f'bound.recoverable = "{bound}"', *(f"autonomy.{it}" for it in own)])


async def drifts(world, **live):
    """The proposal for new drift, once whatever may run has run."""
    await world.drift(**live)
    await world.work()
    return (await world.proposals())[-1]


def handed_over(proposal, world, why):
    said = f"Not run unattended: {proposal.brake}"
    return proposal.state == "pending" and why in proposal.brake and said in world.chat.said()


async def test_it_is_off_by_default(make_world):
    world = await make_world(prod='bound.recoverable = "service"')
    proposal = await drifts(world)
    assert (proposal.state, proposal.brake) == ("pending", "")


async def test_an_unattended_run_gets_the_same_card_thread_and_receipt(make_world):
    world = await make_world(prod=granted())
    proposal = await drifts(world)
    assert proposal.state == "verified" and proposal.receipt.snapshot == {"a": "2"}
    (card,) = world.chat.top()
    assert (
        "Unattended:" in words(card)
        and "2 → 1" in words(card)
        and "#1 verified" in world.chat.said()
    )
    assert (await world.events(1))[-1].detail["unattended"]


async def test_only_within_the_bound(make_world):
    world = await make_world(prod=granted(bound="one"))
    assert handed_over(await drifts(world), world, "outside the bound")


async def test_it_has_to_be_earned_by_verified_runs_that_people_approved(make_world):
    world = await make_world(prod=granted(after=2))
    for done in range(2):
        proposal = await drifts(world)
        assert handed_over(proposal, world, f"it has {done} of the 2 verified runs")
        await world.approve(proposal.id)
    assert (await drifts(world)).unattended


async def test_it_is_suspended_until_a_persons_run_verifies(make_world):
    world = await make_world(prod=granted("max_repeats = 9"))
    world.network.fails_at = "a"
    assert (await drifts(world)).state == "failed"
    world.network.fails_at = None
    assert handed_over(await drifts(world), world, "suspended since #1")
    assert (await world.ok(ANA, "autonomy")).data["autonomy"][0]["standing"] == "suspended"
    await world.approve(2)
    assert (await drifts(world)).unattended


async def test_the_hourly_cap(make_world):
    world = await make_world(prod=granted("per_hour = 1"))
    assert (await drifts(world)).unattended
    world.clock.advance(minutes=59)
    assert handed_over(await drifts(world), world, "which is the cap")
    await world.approve(2)
    world.clock.advance(minutes=1)
    assert (await drifts(world)).unattended


async def test_quiet_hours(make_world):
    world = await make_world(
        prod=granted('quiet_hours = [{ from = "22:00", to = "05:00", timezone = "Europe/Paris" }]')
    )
    assert handed_over(await drifts(world), world, "quiet hours")
    await world.approve(1)
    world.clock.advance(hours=1)
    assert (await drifts(world)).unattended


async def test_too_many_objects(make_world):
    world = await make_world(prod=granted("max_objects = 1"))
    assert handed_over(await drifts(world, a="2", b="2"), world, "about 2 objects")


async def test_the_same_finding_on_many_targets_even_if_seen_only_after_it_was_cleared(make_world):
    world = await make_world(prod=granted("max_targets = 1"))
    await world.drift()
    world.infra["sandbox"].live["a"] = "2"
    await world.scan("sandbox")
    await world.work()
    assert handed_over(await world.proposal(1), world, "2 targets have the same finding")


@pytest.mark.slow
async def test_drift_that_keeps_coming_back(make_world):
    world = await make_world(prod=granted("max_repeats = 2"))
    for _ in range(2):
        assert (await drifts(world)).unattended
        world.clock.advance(hours=2)
    assert (await drifts(world, b="2")).unattended
    assert handed_over(await drifts(world), world, "keeps coming back")
    await world.approve(4)
    world.clock.advance(hours=24)
    assert (await drifts(world)).unattended


async def test_a_freeze(make_world):
    world = await make_world(prod=granted())
    await world.ok(ANA, "freeze prod 1h sale")
    assert handed_over(await drifts(world), world, "frozen")
    world.clock.advance(hours=1)
    assert (await drifts(world)).state == "pending"


@pytest.mark.parametrize("meanwhile", ["the grant goes", "the plan changes"])
async def test_what_was_cleared_is_not_a_blank_cheque(make_world, meanwhile):
    world = await make_world(prod=granted())
    await world.drift()
    if meanwhile == "the grant goes":
        world.reconfigure(fake_estate(prod='bound.recoverable = "service"'))
    else:
        world.network.declared["a"] = "3"
    for _ in range(2):
        await world.work()
    assert world.network.applies == [] and (await world.states())[-1] == "pending"


async def test_a_fix_that_a_person_proposed_waits_for_a_person(make_world):
    world = await make_world(prod=granted())
    world.network.live["a"] = "2"
    assert (await world.run("fix network")).state == "pending"


async def test_a_granted_runbook_runs_when_its_alert_fires(make_world):
    world = await alerting(make_world, prod='autonomy = { runbooks = "trim", after_verified = 0 }')
    await send(world, alert())
    await work_until_it_clears(world, alert())
    proposal = await world.proposal()
    assert proposal.state == "verified" and proposal.unattended


async def test_the_verb_names_what_has_a_good_enough_record(make_world):
    world = await make_world(prod="autonomy.after_verified = 1")
    await world.run("run restart network workload=deployment/web")
    await world.approve((await drifts(world)).id)
    reply = await world.ok(ANA, "autonomy")
    assert [(it["name"], it["standing"]) for it in reply.data["autonomy"]] == [
        ("restart", "candidate")
    ]
    assert "Nothing may run unattended" in words(reply.message)
