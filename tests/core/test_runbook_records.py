"""A runbook's record of autonomy belongs to the way it was written when it ran."""

import pytest

from tests.support.alerting import alert, alerting, send
from tests.support.world import ANA

GRANT = 'autonomy = { runbooks = "trim", after_verified = 1 }'
RUNBOOK = """
[runbooks.trim]
description = "Trim the logs"
targets = "api"
reversibility = "lossless"
impact = "one"
params.name = { pattern = "[a-z]+", from_label = "service" }
on = { alertname = "DiskFull" }
steps = [{ run = ["true"] }, { run = ["sh", "trim.sh", "{name}"] }]
verify = [{ run = ["test", "-d", "."] }]
undo = [{ run = ["echo", "undo"] }]
"""


@pytest.fixture
async def earned(make_world, tmp_path):
    (tmp_path / "trim.sh").write_text('echo "$1" >> trimmed; test ! -e broken\n')
    world = await alerting(make_world, RUNBOOK, prod=GRANT)
    assert (await world.run("run trim api name=other")).state == "verified"
    return world


async def autonomy_record(make_world, runbook=RUNBOOK):
    """What `autonomy` counts, and why the alert's proposal then waits."""
    world = await alerting(make_world, runbook, prod=GRANT)
    (record,) = (await world.ok(ANA, "autonomy")).data["autonomy"]
    await send(world, alert())
    return record["verified"], (await world.proposals())[-1].brake


LOST = (0, "it has 0 of the 1 verified run by people that it needs, since it was rewritten")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('["true"]', '["true", "now"]'),
        ('"-d"', '"-e"'),
        ('"undo"]', '"back"]'),
        ("[a-z]+", "[a-z.]+"),
        ("[a-z]+", "web"),
        ('"one"', '"service"'),
    ],
    ids=["step", "verify", "undo", "wider parameter", "narrower parameter", "envelope"],
)
@pytest.mark.slow
async def test_a_rewrite_loses_the_record(earned, make_world, old, new):
    assert await autonomy_record(make_world, RUNBOOK.replace(old, new)) == LOST


async def test_an_edited_script_loses_the_record(earned, make_world, tmp_path):
    (tmp_path / "trim.sh").write_text("echo something else\n")
    assert await autonomy_record(make_world) == LOST


async def test_words_for_people_other_values_and_other_files_lose_nothing(
    earned, make_world, tmp_path
):
    (tmp_path / "README.md").write_text("Ask Ana.")
    reworded = RUNBOOK.replace("Trim the logs", "Trim them").replace(
        '{ run = ["true"] }', '{ name = "Begin", run = ["true"], timeout = "1m" }'
    )
    assert await autonomy_record(make_world, f"{reworded}# Checked in May.\n") == (1, "")


async def test_a_rewrite_ends_no_suspension_and_a_resumed_run_counts(earned, make_world, tmp_path):
    (tmp_path / "broken").touch()
    await earned.run("run trim api name=other")
    rewritten = await alerting(make_world, RUNBOOK.replace('"-d"', '"-e"'), prod=GRANT)
    (record,) = (await rewritten.ok(ANA, "autonomy")).data["autonomy"]
    assert record["standing"] == "suspended"
    (tmp_path / "broken").unlink()
    await earned.approve((await earned.run("resume 2")).id)
    assert await autonomy_record(make_world) == (2, "")
