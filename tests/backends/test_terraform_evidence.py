"""Where a plan with nothing to change is still no reason to say clean or verified."""

import json
import os
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.repository import Repository
from tests.support.roots import MOTD
from tests.support.world import OLGA, fixed, team

CAPTURED = '[targets.network]\nkind = "terraform"\nenvironment = "prod"\nplan_json = "plan.json"\n'
DOOR = """
data "local_file" "door" { filename = "door" }
check "door" {
  assert {
    condition     = data.local_file.door.content == "shut"
    error_message = "The door is ${data.local_file.door.content}."
  }
}
"""


def value(name, text):
    return f'resource "terraform_data" "{name}" {{\n  input = {text}\n}}\n'


def lasting(folder):
    return f'terraform {{\n  backend "local" {{ path = "{folder}/state" }}\n}}\n'


@pytest.mark.slow
async def test_a_failing_check_block_is_a_finding_until_it_passes(root, watch):
    root.write("shut", "door").build(MOTD + DOOR).write("ajar", "door")
    world = await watch()
    assert (await world.scan()).result == "drifted" and await world.states() == []
    assert "The door is ajar." in world.chat.said()

    root.write(MOTD)
    assert (await world.scan()).result == "drifted"
    assert [bool(finding.unseen) for finding in await world.findings()] == [True]

    root.write(MOTD + DOOR).write("shut", "door")
    assert (await world.scan()).result == "clean"


async def test_an_ignored_attribute_hides_no_replacement_that_has_another_cause(root, watch):
    root.build(value("a", '{ stamp = "mon" }'))
    root.edit("mon", "tue")
    world = await watch('ignore = "* input.stamp"')
    assert (await world.scan()).result == "clean"
    root.run("taint", "terraform_data.a")
    assert (await world.scan()).result == "drifted"
    assert (await world.proposal()).plan.changes[0].action == "replace"


@pytest.mark.slow
async def test_an_ignored_resource_that_always_differs_spoils_no_fix_that_needs_it(root, watch):
    root.build(value("stamp", "timestamp()") + value("a", '["small", terraform_data.stamp.id]'))
    root.edit("small", "large")
    world = await watch('ignore = "terraform_data.stamp"')
    await world.scan()
    done = await world.approve()
    assert done.plan.addresses == ["terraform_data.a", "terraform_data.stamp"]
    assert done.state == "verified", done.note


@pytest.mark.slow
async def test_code_that_is_taken_back_leaves_no_finding(root, watch):
    root.build(MOTD + value("a", "1")).write(MOTD + value("a", "2") + value("b", "1"))
    world = await watch()
    await world.scan()
    assert len(await world.findings()) == 2
    root.write(MOTD).build()
    assert (await world.scan()).result == "clean"


@pytest.mark.parametrize("pinned", [False, pytest.param(True, marks=pytest.mark.slow)])
async def test_a_module_is_fetched_again_unless_it_is_pinned(root, watch, tmp_path, pinned):
    module = Repository(tmp_path / "module")
    first = module.commit({"main.tf": value("size", '"s"')})
    source = f"git::file://{module.path}?ref={first if pinned else 'main'}"
    code = lasting(tmp_path) + f'module "app" {{ source = "{source}" }}'
    root.build(code)
    module.commit({"main.tf": value("size", '"xl"')})
    type(root)(tmp_path / "pipeline", root.binary.name).build(code)
    (kept := root / ".terraform/modules/app/note").write_text("")

    world = await watch()
    assert (await world.scan()).result == "clean" and await world.states() == []
    assert kept.exists() is pinned


@pytest.mark.slow
async def test_a_module_that_cannot_be_fetched_fails_the_scan(root, watch, tmp_path):
    module = Repository(tmp_path / "module")
    module.commit({"main.tf": value("size", '"s"')})
    root.build(f'module "app" {{ source = "git::file://{module.path}?ref=main" }}')
    module.path.rename(tmp_path / "away")
    world = await watch()
    assert "get failed" in (await world.scan()).error
    (tmp_path / "away").rename(module.path)
    assert (await world.scan()).result == "clean"


@pytest.mark.parametrize("inside", [True, pytest.param(False, marks=pytest.mark.slow)])
@pytest.mark.slow
async def test_a_file_in_the_checkout_verifies_nothing(root, make_world, tmp_path, inside):
    origin = Repository(tmp_path / "origin")
    code = MOTD if inside else MOTD.replace("motd.txt", f"{tmp_path}/motd.txt")
    origin.commit({"main.tf": lasting(tmp_path) + code})
    target = root.target(extra=f'git = {{ url = "{origin.path}" }}').replace(str(root.path), ".")
    world = await make_world(team(top="verify_waits = []") + target)
    await world.scan()
    if not inside:
        await fixed(world)
        return
    assert (await world.approve()).state == "unverified"
    assert "wrote motd.txt into a checkout of the repository" in world.chat.said()
    assert (await world.scan()).result == "drifted" and await world.states() == ["unverified"]


def capture(folder, age, live="1", dated=True):
    change = {"actions": ["no-op" if live == "1" else "update"], "before": {"size": live}}
    entry = {"address": "a.b", "type": "a", "change": change | {"after": {"size": "1"}}}
    made = (datetime.now(UTC) - age).replace(microsecond=0)
    plan = {"format_version": "1.2", "resource_changes": [entry]}
    (path := folder / "plan.json").write_text(
        json.dumps(plan | ({"timestamp": made.isoformat()} if dated else {}))
    )
    if not dated:
        os.utime(path, (made.timestamp(), made.timestamp()))
    return made


@pytest.mark.parametrize("dated", [True, False])
async def test_an_old_captured_plan_is_stale_evidence(make_world, tmp_path, dated):
    world = await make_world(team() + CAPTURED + 'max_age = "2d"')
    made = capture(tmp_path, timedelta(days=1), dated=dated)
    (row,) = (await world.ok(OLGA, "scan network")).data["targets"]
    assert (row["result"], row["observed_at"]) == ("clean", made.isoformat())

    capture(tmp_path, timedelta(days=3), live="2", dated=dated)
    assert (await world.scan()).result == "drifted"

    made = capture(tmp_path, timedelta(days=3), dated=dated)
    scanned = await world.scan()
    assert scanned.result == "error" and f"is from {made:%Y-%m-%d}" in scanned.error
    assert len(await world.findings()) == 1
