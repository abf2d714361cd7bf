"""Leases that are renewed at the same moment share a transaction."""

import asyncio
import itertools
from contextlib import asynccontextmanager
from datetime import timedelta

import pytest

from driftgate_core.errors import DatabaseBusy

NAMES = [f"t{number}" for number in range(20)]


@pytest.fixture
async def renew(world):
    """Take a lease on each name, let most of it pass, and return a way to renew one."""
    ctx = world.ctx
    async with ctx.store.claim() as tx:
        now = ctx.clock.now()
        for name in NAMES:
            await tx.leases.take(name, f"for-{name}", now, now + timedelta(seconds=10))
    world.clock.advance(seconds=9)

    def renew(name, worker=None, length=timedelta(seconds=10)):
        return ctx.renewals.renew(ctx.store, ctx.clock, length, name, worker or f"for-{name}")

    return renew


async def still_held(world):
    world.clock.advance(seconds=2)
    async with world.ctx.store.read() as reader:
        return set(await reader.leases.workers(world.clock.now()))


async def test_twenty_renewals_take_two_transactions(world, renew, monkeypatch):
    claim, claims = world.ctx.store.claim, []

    def counted():
        claims.append(1)
        return claim()

    monkeypatch.setattr(world.ctx.store, "claim", counted)
    assert all(await asyncio.gather(*map(renew, NAMES)))
    assert len(claims) == 2
    assert await still_held(world) == set(NAMES)


async def test_a_lost_lease_is_not_renewed_with_the_others(world, renew):
    renewed = await asyncio.gather(renew("t0"), renew("t1", "replaced"), renew("t2"))
    assert renewed == [True, False, True]
    assert await still_held(world) == {"t0", "t2"}


async def test_nothing_counts_as_renewed_when_the_commit_fails(world, renew, monkeypatch):
    claim = world.ctx.store.claim

    @asynccontextmanager
    async def failing():
        async with claim() as tx:
            yield tx
            raise DatabaseBusy

    monkeypatch.setattr(world.ctx.store, "claim", failing)
    answers = await asyncio.gather(*map(renew, NAMES), return_exceptions=True)
    assert True not in answers
    assert await still_held(world) == set()


@pytest.mark.parametrize(("dead", "answers"), [(1, [True, True]), (2, [True, False])])
async def test_a_connection_that_never_answers_keeps_no_other_renewal_waiting(
    world, renew, monkeypatch, dead, answers
):
    claim, numbers = world.ctx.store.claim, itertools.count(1)

    @asynccontextmanager
    async def sometimes_dead():
        if next(numbers) == dead:
            await asyncio.Event().wait()
        async with claim() as tx:
            yield tx

    monkeypatch.setattr(world.ctx.store, "claim", sometimes_dead)
    # The first writes alone, and the second for itself and the third.
    lengths = [timedelta(seconds=each) for each in (60, 0.1, 60 if dead == 1 else 0.1)]
    tasks = [asyncio.create_task(renew(NAMES[n], length=lengths[n])) for n in range(3)]
    stuck = tasks.pop(dead - 1)
    assert await asyncio.wait_for(asyncio.gather(*tasks), 20) == answers
    assert stuck.cancel()


@pytest.mark.second_tool
@pytest.mark.parametrize("database", ["postgres"], indirect=True)
async def test_a_locked_row_does_not_hold_up_the_others(world, renew, database):
    async with world.ctx.store.claim() as tx:
        await tx.leases.renew("t1", "for-t1", world.clock.now())
        assert await asyncio.gather(renew("t0"), renew("t1"), renew("t2")) == [True, False, True]


async def test_a_late_batch_does_not_shorten_a_lease(world, renew):
    assert await renew("t0")
    assert await renew("t0", length=timedelta(seconds=1))
    assert await still_held(world) == {"t0"}
