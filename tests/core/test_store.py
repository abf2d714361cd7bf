import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from driftgate_adapters.store import database, tables
from driftgate_adapters.store.outbox import Outbox
from driftgate_core.errors import Refusal
from driftgate_core.model.proposal import State
from driftgate_core.workflows import audit
from tests.support.world import ANA


def sql(world, statement):
    with closing(sqlite3.connect(world.app.config.database)) as connection, connection:
        return connection.execute(statement).fetchall()


async def test_the_migrations_build_the_schema_that_the_code_expects(world):
    async with world.ctx.store.read() as tx:
        differences = await tx.connection.run_sync(
            lambda it: compare_metadata(MigrationContext.configure(it), tables.metadata)
        )
    assert differences == []
    assert sql(world, "SELECT * FROM alembic_version") == [(database.SCHEMA,)]
    assert world.app.config.database.stat().st_mode & 0o077 == 0


async def test_a_database_from_a_newer_release_is_refused(world, make_world):
    sql(world, "UPDATE alembic_version SET version_num = '999'")
    with pytest.raises(Refusal, match="newer driftgate"):
        await make_world()


async def test_a_file_that_is_no_database_is_named_and_left_alone(tmp_path, make_world):
    path = tmp_path / "notes.txt"
    path.write_text("my notes, " * 100)
    with pytest.raises(Refusal, match="not a database"):
        await make_world(top='database = "sqlite:///notes.txt"')
    assert path.read_text() == "my notes, " * 100


async def test_a_change_its_event_and_its_messages_commit_together(world, monkeypatch):
    await world.drift()
    before = await world.events()

    async def broken(*_):
        raise OSError

    monkeypatch.setattr(Outbox, "send", broken)
    assert await world.refused(ANA, "approve 1") == "internal_error"
    assert (await world.proposal()).votes == () and await world.events() == before


async def test_the_database_itself_allows_one_run_on_a_target(world):
    await world.drift(a="2", b="2")
    await world.ok(ANA, "fix a")
    with pytest.raises(sa.exc.IntegrityError):
        async with world.ctx.store.write() as tx:
            for proposal in await tx.proposals(State.PENDING):
                await tx.save_proposal(replace(proposal, state=State.RUNNING), was=State.PENDING)


@pytest.mark.parametrize(
    ("tampering", "said"),
    [
        ("UPDATE audit SET actor = 'slack:UBOB' WHERE seq = 3", "event 3 isn't"),
        ("UPDATE audit SET detail = 'oops' WHERE seq = 2", "event 2 isn't"),
        ("DELETE FROM audit WHERE seq = 3", "event 3 is missing"),
        ("UPDATE audit SET seq = 99 WHERE seq = 1", "event 1 is missing"),
        ("DELETE FROM audit WHERE seq > 4", "ends at event 4"),
        ("DELETE FROM audit", "ends at event 0"),
    ],
)
async def test_tampering_with_the_audit_log_shows(world, tampering, said):
    await world.drift()
    await world.approve()
    assert (await audit.verify(world.ctx.store)).seq == len(await world.events())
    sql(world, tampering)
    with pytest.raises(Refusal, match=said):
        await audit.verify(world.ctx.store)
