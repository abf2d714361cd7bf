"""A queued run says what it is behind, and freeze, cancel and unlock say what follows."""

import pytest

from driftgate_core.workflows.runtime.lease import leased
from driftgate_core.workflows.upkeep import recover
from tests.support.fakes import words
from tests.support.world import ANA, OLGA, STAGING

pytestmark = pytest.mark.slow


async def shown(world, number):
    """Return the status, and the proposal's card in the channel."""
    status = words((await world.ok(ANA, "status")).message)
    await world.flush()
    (card,) = (each for each in world.chat.top() if each.title.startswith(f"#{number} "))
    return status, words(card)


async def queue_a_second_run(world):
    await world.ok(OLGA, "run restart network workload=deployment/web")
    if (await world.proposal(2)).state == "pending":
        await world.ok(ANA, "approve 2")


async def test_behind_a_run_until_it_starts(world):
    await world.drift()
    await world.ok(ANA, "approve 1")
    async with world.running():
        await queue_a_second_run(world)
        assert all("Queued behind #1" in text for text in await shown(world, 2))
        data = (await world.ok(ANA, "show 2")).data["proposal"]
        assert data["behind"] == {"reason": "run", "proposal": 1}
    await world.work()
    assert not any("Queued" in text for text in await shown(world, 2))


async def test_behind_a_scan_but_not_behind_its_own_worker(world):
    await world.drift()
    await world.ok(ANA, "approve 1")
    async with leased(world.ctx, "network"):
        assert all("Queued behind a scan of network" in text for text in await shown(world, 1))
    async with leased(world.ctx, "network", run=1):
        assert not any("Queued" in text for text in await shown(world, 1))


async def test_with_no_worker(world):
    await world.drift()
    await world.ok(ANA, "approve 1")
    world.clock.advance(minutes=1)
    assert all("no server works on prod" in text for text in await shown(world, 1))
    await world.loops().announce()
    assert not any("Queued" in text for text in await shown(world, 1))


@pytest.fixture
async def held(world):
    """The fix #1 was interrupted, and #2 is approved behind it."""
    await world.drift()
    await world.ok(ANA, "approve 1")
    async with world.running():
        await queue_a_second_run(world)
        while (await world.proposal()).state == "running":
            await world.sql("UPDATE leases SET until = '2020-01-01 00:00:00'")
            await recover.sweep(world.ctx)


async def test_behind_a_held_target_and_unlock_scans_with_no_server(world, held):
    assert all("“unlock network” lets it start" in text for text in await shown(world, 2))
    world.network.live["b"] = "left over"
    reply = await world.ok(ANA, "unlock network")
    assert reply.data["scan"] == "drifted" and "A new scan shows" in words(reply.message)
    assert "b" in {finding.address for finding in await world.findings()}


async def test_unlock_asks_a_server_to_scan(world, held):
    await world.loops().announce()
    reply = await world.ok(ANA, "unlock network")
    assert reply.data["scan"] == "requested" and "A scan has been started" in words(reply.message)
    async with world.ctx.store.read() as reader:
        assert (await reader.statuses.get("network")).wanted


async def test_freeze_and_cancel_during_an_apply(world):
    await world.drift()
    await world.ok(ANA, "approve 1")
    assert (await world.ok(OLGA, "freeze staging 1h why", channel=STAGING)).data["running"] == []
    async with world.running():
        frozen = await world.ok(OLGA, "freeze prod 1h the launch")
        assert frozen.data["running"] == [1] and "To stop it: cancel 1" in words(frozen.message)
        cancelled = await world.ok(ANA, "cancel 1")
        assert "The apply is interrupted, and nothing is rolled back" in words(cancelled.brief)
