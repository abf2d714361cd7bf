"""The commands for the audit log and the database."""

import csv
import io

import pytest

from driftgate_bot.config.load import load
from driftgate_core.errors import Refusal
from tests.support.postgres import PASSWORD
from tests.support.processes import cli, free_port
from tests.support.world import ANA, fake_estate


@pytest.mark.slow
async def test_no_cell_of_the_csv_is_a_formula(world, tmp_path):
    reasons = ["=cmd|'/c calc'!A1", "+1", "@SUM(A1)", "-2+3", "ok;=1+1", 'a", "=1', "\t=1", "é, b"]
    for number, reason in enumerate(reasons, 1):
        await world.drift(a=f"v{number}")
        await world.ok(ANA, f"decline {number}", answers={"reason": reason})
    ran = await cli(tmp_path, "audit", "export", "--format", "CSV")
    rows = list(csv.DictReader(io.StringIO(ran.out)))
    assert [int(row["seq"]) for row in rows] == [*range(1, len(await world.events()) + 1)]
    notes = [row["note"] for row in rows if row["event"] == "declined"]
    assert [note.replace("'", "") for note in notes] == [
        reason.strip().replace("'", "") for reason in reasons
    ]
    assert notes[-1] == "é, b"
    for delimiter in ",;":
        cells = [
            cell for row in csv.reader(io.StringIO(ran.out), delimiter=delimiter) for cell in row
        ]
        assert not [cell for cell in cells if cell.strip().startswith(tuple("=+-@"))]


@pytest.mark.slow
async def test_a_backup_taken_during_a_run_opens_and_overwrites_nothing(world, tmp_path):
    await world.drift()
    await world.ok(ANA, "approve 1")
    async with world.running():
        ran = await cli(tmp_path, "database", "backup", "copy.db", "--json")
    copy = {"DRIFTGATE_DATABASE": "sqlite:///copy.db"}
    assert sorted(path.name for path in tmp_path.glob("*copy*")) == ["copy.db"]
    assert (tmp_path / "copy.db").stat().st_mode & 0o077 == 0
    await world.verify_audit(ran.json["head"])
    assert (await cli(tmp_path, "audit", "verify", "--json", env=copy)).json["head"] == ran.json[
        "head"
    ]
    later = await cli(
        tmp_path, "audit", "verify", "--expect", (await world.verify_audit()).hash, env=copy
    )
    assert later.code == 1 and "restored to an earlier time" in later.err
    assert "never overwritten" in (await cli(tmp_path, "database", "backup", "copy.db")).err


@pytest.mark.parametrize("fault", ["port", "password", "name", "parameter"])
async def test_a_server_that_cannot_be_used_is_named_without_its_password(
    tmp_path, postgres, fault
):
    (tmp_path / "driftgate.toml").write_text(fake_estate())
    url, expected = {
        "port": (postgres.url("a").replace(str(postgres.port), str(free_port())), "Connect call"),
        "password": (postgres.url("a", "admin2"), "password authentication failed"),
        "parameter": ("postgresql:///a?host=127.0.0.1&port=abc", "wrong host or port"),
        "name": (postgres.url("nowhere"), '"nowhere" does not exist'),
    }[fault]
    ran = await cli(tmp_path, "status", "--json", env={"DRIFTGATE_DATABASE": url})
    assert ran.json["error"]["code"] == "store_error" and expected in ran.json["error"]["message"]
    assert "SECRET" not in ran.out + ran.err


@pytest.mark.parametrize("password", ["p@SECRET", "SECRET/x", "SECRET#x", "SECRET?x", "12/SECRET"])
def test_a_password_that_is_not_escaped_is_refused_and_not_quoted(tmp_path, password):
    top = f'database = "postgres://app:{password}@127.0.0.1/db"'
    (tmp_path / "driftgate.toml").write_text(fake_estate(top=top))
    with pytest.raises(Refusal, match="%40") as refusal:
        load(tmp_path / "driftgate.toml")
    assert "SECRET" not in str(refusal.value).replace(str(tmp_path), "")


def test_the_databases_password_is_a_secret(tmp_path, on_postgres):
    (tmp_path / "driftgate.toml").write_text(fake_estate())
    config = load(tmp_path / "driftgate.toml")
    assert PASSWORD in config.provisions.secrets and "SECRET" not in repr(config)
    assert config.state_dir == tmp_path / ".driftgate"
