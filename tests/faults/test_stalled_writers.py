"""A process that stops halfway through a statement, where no timeout of PostgreSQL's runs."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from driftgate_adapters.store import postgres as postgres_store
from driftgate_adapters.store.postgres import open_postgres
from driftgate_core.errors import Refusal

pytestmark = pytest.mark.second_tool


@pytest.fixture
async def stores(postgres, on_postgres, monkeypatch):
    monkeypatch.setattr(postgres_store, "_STALLED_SECONDS", 0.2)
    monkeypatch.setattr(postgres_store, "_PING_EVERY", 0.01)
    url = postgres.url(on_postgres)
    async with open_postgres(url) as stalled, open_postgres(url) as other:
        listening = asyncio.create_task(other.listen())
        yield stalled, other
        assert listening.cancel()
        await asyncio.gather(listening, return_exceptions=True)


async def stop_after_preparing(tx):
    """Return the driver's connection."""
    driver = (await tx.sql.connection.get_raw_connection()).driver_connection
    await driver.execute("SET LOCAL idle_in_transaction_session_timeout = '1s'")
    # The driver closes unused statements after preparing one, which would start that timeout.
    _kept = [await driver.prepare("SELECT 'never run'") for _ in range(2)]
    return driver


async def take(tx, worker, now):
    return await tx.leases.take("network", worker, now, now)


@asynccontextmanager
async def ended_by_another(transaction):
    with pytest.raises(Refusal, match="database"):
        async with transaction as tx:
            yield tx


@pytest.mark.parametrize("kind", ["write", "claim"])
async def test_it_loses_its_locks_and_its_changes(stores, kind):
    stalled, other = stores
    closed = asyncio.Event()
    async with ended_by_another(getattr(stalled, kind)()) as tx:
        assert await take(tx, "stalled", stalled.clock.now())
        driver = await stop_after_preparing(tx)
        driver.add_termination_listener(lambda _: closed.set())
        await asyncio.wait_for(closed.wait(), 20)
    async with other.write() as tx:
        assert not await tx.leases.is_held_by("network", "stalled")
        assert await take(tx, "other", other.clock.now())


async def test_a_reader_and_a_slow_statement_are_left_alone(stores):
    stalled, other = stores
    async with stalled.read() as reader, other.write() as tx:
        driver = await stop_after_preparing(reader)
        await tx.sql.connection.exec_driver_sql("SELECT pg_sleep(1)")
        assert await driver.fetchval("SELECT 1") == 1
