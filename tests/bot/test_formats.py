"""What each release stored still opens, whole.

A folder in tests/formats has a database as a release left it, and what that release said about it.
Never rewrite one.
"""

import json
import sqlite3
from contextlib import closing, nullcontext
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from driftgate_adapters.clock import SystemClock
from driftgate_adapters.store.copying import back_up
from driftgate_adapters.store.forms import stored
from driftgate_adapters.store.location import open_store
from driftgate_adapters.store.schema import SCHEMA
from driftgate_core.errors import Refusal
from driftgate_core.messages.message import Message
from driftgate_core.model.calendar import FreezeState
from driftgate_core.model.finding import Finding
from driftgate_core.model.incident import Incident
from driftgate_core.model.proposal import Proposal, State
from driftgate_core.model.suppression import Suppression
from driftgate_core.workflows.runtime.presence import HEARTBEAT
from tests.support.processes import cli
from tests.support.world import ANA

FORMATS = Path(__file__).parents[1] / "formats"
RELEASED = [str(each + 1) for each in range(int(SCHEMA))]
DUMPED_AT = datetime(2025, 1, 7, 9, 28, tzinfo=UTC)


def restore(folder, version):
    (path := folder / ".driftgate" / "state.db").parent.mkdir()
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript((FORMATS / version / "database.sql").read_text())
    (folder / "driftgate.toml").write_text((FORMATS / version / "driftgate.toml").read_text())
    if (key := FORMATS / version / "digest.key").exists():
        path.with_name(key.name).write_text(key.read_text())
    return path


def has(new, old):
    """Whether `new` has everything in `old`. A later release may add keys."""
    if isinstance(old, dict):
        return all(key in new and has(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(has, new, old))
    return new == old


@pytest.mark.parametrize("moved", [False, True], ids=["in place", "moved to PostgreSQL"])
@pytest.mark.parametrize("version", RELEASED)
async def test_it_says_the_same_and_carries_on(request, tmp_path, make_world, version, moved):
    path = restore(tmp_path, version)
    if moved:
        request.getfixturevalue("on_postgres")
        ran = await cli(tmp_path, "database", "import", str(path))
        assert ran.code == 0 and not path.exists(), ran.err
        with pytest.raises(Refusal, match="was moved to PostgreSQL"):
            await open_store(path).__aenter__()
    world = await make_world((tmp_path / "driftgate.toml").read_text())
    world.fake_backends()
    world.clock.time = DUMPED_AT
    assert set(await world.states()) == set(State)
    for command, answer in json.loads((FORMATS / version / "answers.json").read_text()).items():
        reply = await world.ok("cli:ana", command, page_size=None)
        assert has(json.loads(json.dumps(reply.envelope)), answer), command
    head = await world.verify_audit()

    world.clock.advance(minutes=2)
    world.infra["cache"].live["a"] = "2"
    await world.work()
    assert (await world.states())[-2:] == ["verified", "interrupted"]
    assert await world.sql("SELECT id FROM messages WHERE owed") == []
    assert await world.refused(ANA, "unlock cache") == "wrong_state"
    world.infra["cache"].live["b"] = "9"
    await world.scan("cache")
    assert (await world.proposals())[-1].id == 17 and (await world.findings())[-1].id == 12
    await world.verify_audit(head.hash)


@pytest.mark.parametrize("version", RELEASED)
@pytest.mark.slow
async def test_the_proposals_that_were_waiting_can_be_approved(tmp_path, make_world, version):
    restore(tmp_path, version)
    world = await make_world((tmp_path / "driftgate.toml").read_text())
    world.fake_backends()
    # The freeze on staging is over by then.
    world.clock.time = DUMPED_AT + timedelta(hours=2)
    world.infra["sandbox"].live["a"] = "2"

    async def approved(number):
        await world.ok("cli:ana", f"approve {number}")
        await world.work()
        return await world.proposal(number)

    paused, alerted, fix = await world.proposals(State.PENDING)
    assert (await approved(fix.id)).state == "verified"
    # A runbook's digest covers its folder, which is another here, so each is asked for again.
    # Nothing clears the alert.
    for old, outcome in ((paused, "verified"), (alerted, "unverified")):
        superseded = await approved(old.id)
        assert superseded.state == "superseded"
        new = await approved(superseded.replaced_by)
        assert (new.state, new.plan.order) == (outcome, old.plan.order)
    assert (tmp_path / "trimmed").read_text() == "web\n"


@pytest.mark.slow
async def test_a_move_that_is_refused_loses_nothing(tmp_path, postgres, on_postgres):
    path = restore(tmp_path, "1")
    on_sqlite = {"DRIFTGATE_DATABASE": f"sqlite:///{path}"}

    async def refused(file=path, **how):
        ran = await cli(tmp_path, "database", "import", str(file), **how)
        assert ran.code and path.exists()
        return ran.err

    assert "no database of driftgate's" in await refused("nowhere.db")
    with closing(sqlite3.connect(other := tmp_path / "other.db")) as connection:
        connection.execute("CREATE TABLE notes (text)")
    before = other.read_bytes()
    assert "no database of driftgate's" in await refused(other) and other.read_bytes() == before
    assert "Set DRIFTGATE_DATABASE" in await refused(env=on_sqlite)
    async with open_store(path):
        assert "Stop it first" in await refused()
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("UPDATE audit SET actor = 'someone' WHERE seq = 5")
    assert "event 5" in await refused()
    assert postgres.sql(on_postgres, "SELECT count(*) FROM proposals") == "0"
    await cli(tmp_path, "approve", "1")
    assert "in use already" in await refused()


@pytest.mark.parametrize("version", ["1", "2"])
async def test_a_declined_plan_is_still_known_though_its_digest_is_new(tmp_path, version):
    with closing(sqlite3.connect(path := restore(tmp_path, version))) as connection, connection:
        query = "SELECT json_extract(plan, '$.digest') FROM proposals WHERE state = 'declined'"
        connection.execute(f"UPDATE targets SET declined = ({query} ORDER BY id)")
    async with open_store(path) as store, store.read() as reader:
        declined = min(
            await reader.proposals.in_state(State.DECLINED), key=lambda record: record.id
        )
        status = await reader.statuses.get(declined.target)
    assert replace(declined.plan, digest="new").is_known_as(status.declined)


def heartbeat_sql(version):
    """Return the SQL for the heartbeat of a server of that format."""
    now = datetime.now(UTC)
    if version == "1":
        return f"UPDATE installation SET server_seen = '{now:%F %T.%f}'"
    until = f"{now + 3 * HEARTBEAT:%F %T.%f}"
    return f"REPLACE INTO servers (name, duties, until) VALUES ('old', '[]', '{until}')"


@pytest.mark.parametrize("alive", [True, False])
@pytest.mark.parametrize("version", RELEASED[:-1])
async def test_an_older_server_keeps_its_format_and_so_does_a_backup(
    tmp_path, monkeypatch, version, alive
):
    path = restore(tmp_path, version)

    def sql(file, statement):
        with closing(sqlite3.connect(file)) as connection, connection:
            return connection.execute(statement).fetchall()

    async def beat(*_, times=alive):
        if times:
            sql(path, heartbeat_sql(version))

    await beat(times=True)
    await back_up(path, copy := tmp_path / "copy.db")
    monkeypatch.setattr(SystemClock, "sleep", beat)
    with pytest.raises(Refusal, match="earlier release") if alive else nullcontext():
        async with open_store(path):
            pass
    formats = [sql(each, "SELECT * FROM alembic_version") for each in (path, copy)]
    assert formats == [[(version if alive else SCHEMA,)], [(version,)]]


@pytest.mark.parametrize("version", RELEASED)
def test_no_stored_value_is_lost_when_it_is_read_and_written_again(tmp_path, version):
    """A key that no field reads would be dropped in silence."""
    with closing(sqlite3.connect(restore(tmp_path, version))) as connection:
        connection.row_factory = sqlite3.Row

        def rows(table):
            return connection.execute(f"SELECT * FROM {table}").fetchall()

        forms = [(Message, json.loads(row["body"])) for row in rows("messages")]
        forms += [(FreezeState, json.loads(row["body"])) for row in rows("freezes")]
        incidents = [
            (Incident, {"target": row["target"], **json.loads(row["body"])})
            for row in (rows("incidents") if int(version) >= 4 else ())
        ]
        for kind, table in ((Proposal, "proposals"), (Finding, "findings"), (Suppression, "holds")):
            for row in map(dict, rows(table)):
                columns = {key: row[key] for key in ("id", "target", "environment") if key in row}
                if kind is Proposal:
                    columns["plan"] = json.loads(row["plan"])
                forms.append((kind, columns | json.loads(row["body"])))
    assert {kind for kind, _ in forms} == {Message, FreezeState, Proposal, Finding, Suppression}
    forms += incidents
    for kind, old in forms:
        new = stored(kind).dump_python(stored(kind).validate_python(old), mode="json")
        assert has(new, old), old
