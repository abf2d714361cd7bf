"""New code that is left to a pipeline, for a while or for good."""

from contextlib import asynccontextmanager
from dataclasses import replace

import pytest

from driftgate_core.errors import Refusal
from driftgate_core.model.plan import Cause
from driftgate_core.ports.backend import Session
from driftgate_core.workflows.drift.scan import scan_if_due
from driftgate_core.workflows.upkeep import recover
from tests.support.fakes import FakeInfra, FakeSession, words
from tests.support.world import ANA, fake_estate, fixed, team

GRACE, REPORT = 'grace = "20m"', 'unapplied_code = "report"'


class Piped(FakeInfra):
    cause = Cause.CODE

    @asynccontextmanager
    async def session(self):
        yield Session(PipedSession(self).plan)


class PipedSession(FakeSession):
    """A declared value other than "1" is new code."""

    async def look(self, only=()):
        survey, infra = await super().look(only), self.infra
        changes = tuple(
            each if infra.declared[each.address] == "1" else replace(each, cause=infra.cause)
            for each in survey.changes
        )
        return replace(survey, plan=survey.plan and replace(survey.plan, changes=changes))


def estate(keys):
    return (
        team() + f'[targets.network]\nkind = "terraform"\nenvironment = "prod"\npath = "."\n{keys}'
    )


@pytest.fixture
def piped(make_world):
    async def make(keys):
        world = await make_world(estate(keys))
        world.network = Piped("network")
        world.use("network", backend=world.network)
        world.network.declared["b"] = "2"
        return world

    return make


async def scans_itself(world, **later):
    world.clock.advance(**later)
    await recover.sweep(world.ctx)
    scanned = await scan_if_due(world.ctx, world.ctx.estate.targets["network"], world.clock.now())
    await world.flush()
    return scanned is not None


async def test_nothing_is_said_until_the_grace_ends_and_then_one_scan_comes(piped):
    world = await piped(GRACE)
    reply = await world.ok(ANA, "scan network")
    assert "its pipeline has until 03:20 UTC" in words(reply.message)
    assert not await scans_itself(world, minutes=19)
    assert not (await world.findings() or await world.proposals() or world.chat.said())
    assert await scans_itself(world, minutes=1)
    assert await world.states() == ["pending"]
    assert not await scans_itself(world, minutes=1)


async def test_a_scan_that_fails_as_the_grace_ends_is_not_repeated(piped):
    world = await piped(GRACE)
    await world.scan()
    world.network.plan_error = RuntimeError("down")
    assert await scans_itself(world, minutes=20)
    assert not await scans_itself(world, minutes=1)


async def test_code_that_is_applied_in_time_is_never_mentioned(piped):
    world = await piped(GRACE)
    await world.scan()
    world.network.live["b"] = "2"
    assert await scans_itself(world, minutes=20)
    assert not world.chat.said()
    world.network.declared["b"] = "3"
    world.clock.advance(hours=5)
    await world.scan()
    assert not await world.findings()


async def test_newer_code_restarts_the_grace_but_not_for_ever(piped):
    world = await piped(GRACE)
    for version in range(3, 7):
        world.network.declared["b"] = str(version)
        await world.scan()
        assert not await world.proposals()
        world.clock.advance(minutes=15)
    world.network.declared["b"] = "7"
    await world.scan()
    assert await world.states() == ["pending"]


async def test_drift_is_fixed_at_once_and_a_person_may_ask_for_the_code(piped):
    world = await piped(GRACE)
    await world.drift()
    assert (await fixed(world)).plan.addresses == ["a"]
    await world.ok(ANA, "fix network")
    await world.scan()
    assert (await fixed(world, 2)).plan.addresses == ["b"]


@pytest.mark.parametrize("cause", [Cause.BOTH, Cause.UNKNOWN])
async def test_what_may_be_both_is_reported_at_once_and_never_proposed(piped, cause):
    world = await piped(f"{GRACE}\n{REPORT}")
    world.network.cause = cause
    assert (await world.scan()).result == "drifted"
    assert "Nothing to approve" in world.chat.said() and not await world.proposals()


async def test_code_that_was_proposed_before_the_setting_never_runs(piped):
    world = await piped("")
    await world.scan()
    world.reconfigure(estate(REPORT))
    proposal = await world.approve()
    assert proposal.state == "noop" and "Run its pipeline" in proposal.note
    assert not world.network.applies


@pytest.mark.parametrize("key", [GRACE, REPORT])
async def test_a_kind_that_cannot_tell_code_from_drift_refuses_the_keys(make_world, key):
    with pytest.raises(Refusal, match="can't tell new code from drift"):
        await make_world(fake_estate(network=key))
