"""The command line waits for every run that one command starts."""

import pytest

from tests.support.processes import ME, cli
from tests.support.roots import MOTD, Root

pytestmark = pytest.mark.slow


@pytest.fixture
async def scanned(tmp_path):
    config = f'[roles]\napprovers = ["{ME}"]\n'
    for name in ("east", "west"):
        target = Root(tmp_path / name).write(MOTD).target(environment="default")
        config += target.replace("targets.network", f"targets.{name}")
    (tmp_path / "driftgate.toml").write_text(config)
    assert (await cli(tmp_path, "scan")).code == 3
    return tmp_path


async def test_one_refusal_fails_the_command_but_the_others_run(scanned):
    answer = await cli(scanned, "approve", "1,", "9", "2", "--json")
    first, unknown, second = answer.json["results"]
    assert (answer.code, unknown["id"], unknown["ok"]) == (1, 9, False)
    assert [each["proposal"]["state"] for each in (first, second)] == ["verified"] * 2


async def test_a_rollout_runs_with_no_server(scanned):
    token = (await cli(scanned, "approve", "1", "--alike", "--json")).json["confirm"]
    assert f"--confirm {token}" in (await cli(scanned, "approve", "1", "--alike")).out
    answer = await cli(scanned, "approve", "1", "--alike", "--confirm", token)
    assert (answer.code, answer.out.count(" verified")) == (0, 3), answer.out
