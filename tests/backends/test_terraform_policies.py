"""Policies on the plans of real roots, with conftest."""

import json

import pytest

from tests.support.aws import PROVIDER
from tests.support.policies import policy, results
from tests.support.processes import ME, cli
from tests.support.programs import program
from tests.support.roots import MOTD, Root
from tests.support.units import Layout
from tests.support.world import OLGA, fixed, team

pytestmark = pytest.mark.slow
PASSWORD = "correct-horse-battery"
OTHER = f"""
variable "phrase" {{
  default   = "{PASSWORD}"
  sensitive = true
}}
resource "local_file" "other" {{
  filename = "other.txt"
  content  = var.phrase
}}
"""
NO_NEW_OTHER = """package main
deny contains msg if {
  some each in input.resource_changes
  each.name == "other"
  "create" in each.change.actions
  msg := sprintf("%s would hold %s", [each.address, each.change.after.content])
}
"""
NEEDS_OTHER = """package main
names := {each.name | some each in input.planned_values.root_module.resources}
deny contains "other is missing" if not "other" in names
"""
NO_UPDATES = """package main
deny contains sprintf("%s changes", [each.type]) if {
  some each in input.resource_changes
  "update" in each.change.actions
}
"""


@pytest.fixture
def rules(tmp_path):
    def write(rego, effect="deny"):
        (tmp_path / "policy").mkdir(exist_ok=True)
        (tmp_path / "policy/rules.rego").write_text(rego)
        run = [str(program("conftest")), "test", "--policy", "policy", "--parser", "json", "-"]
        return policy(effect, run)

    return write


async def test_a_partial_fix_is_judged_by_its_own_plan(root, watch, rules):
    root.build(MOTD + OTHER)
    for name in ("motd.txt", "other.txt"):
        (root / name).unlink()
    world = await watch(others=rules(NO_NEW_OTHER))
    await world.scan()
    ((_, result, message),) = results(await world.proposal())
    assert result == "failed" and message.startswith("local_file.other would hold ")
    assert PASSWORD not in world.chat.said() and PASSWORD.encode() not in world.stored_bytes()
    await world.ok(OLGA, "fix local_file.motd")
    assert results(await fixed(world, 2)) == [("rules", "passed")]
    assert not (root / "other.txt").exists()


async def test_the_run_shows_a_policy_the_whole_root_again(root, watch, rules):
    root.build(MOTD + OTHER)
    (root / "motd.txt").unlink()
    world = await watch(others=rules(NEEDS_OTHER))
    await world.scan()
    assert (await world.proposal()).plan.narrow_digest
    await fixed(world)


async def test_a_policy_added_after_the_review_stops_the_command_line(tmp_path, rules):
    root = Root(tmp_path / "root").build(MOTD)
    (root / "motd.txt").unlink()
    text = f'[roles]\napprovers = ["{ME}"]\n' + root.target(environment="default")
    (tmp_path / "driftgate.toml").write_text(text)
    assert (await cli(tmp_path, "scan", "--json")).json["proposals"][0]["policies"] == []
    (tmp_path / "driftgate.toml").write_text(text + rules(NEEDS_OTHER))
    ran = await cli(tmp_path, "approve", "1")
    assert ran.code and "worse result" in ran.out and not (root / "motd.txt").exists()
    assert "other is missing" in (await cli(tmp_path, "show", "2")).out


async def test_a_captured_plan_is_checked_and_its_unmarked_secrets_stay_hidden(
    make_world, tmp_path
):
    root = Root(tmp_path / "root").write(MOTD)
    root.run("init")
    root.run("plan", "-out=plan")
    plan = json.loads(root.run("show", "-json", "plan"))
    provider = plan["configuration"]["provider_config"]["local"]
    provider["expressions"] = {"secret_key": {"constant_value": PASSWORD}}
    (tmp_path / "plan.json").write_text(json.dumps(plan), encoding="utf-16")
    target = '[targets.network]\nkind = "terraform"\nenvironment = "prod"\nplan_json = "plan.json"'
    run = ["sh", "-c", "grep -o 'correct-[a-z-]*' | sed 's/^/found /'; exit 1"]
    world = await make_world(team() + target + policy("warn", run))
    (found,) = (await world.ok(OLGA, "scan network")).data["targets"][0]["policies"]
    await world.flush()
    assert found["result"] == "failed" and found["messages"][0].startswith("found ")
    assert "Policy rules failed" in world.chat.said() and PASSWORD not in world.chat.said()


async def test_a_terragrunt_unit_gives_its_plan_too(make_world, tmp_path, rules):
    layout = Layout(tmp_path / "code")
    layout.unit("a", 'inputs = { value = "one" }')
    world = await make_world(
        team() + layout.target() + rules(NO_UPDATES.replace("update", "create"))
    )
    await world.scan("network/a")
    assert results(await world.proposal()) == [("rules", "failed", "terraform_data changes")]


@pytest.mark.aws
@pytest.mark.timeout(900)
async def test_the_plan_that_removes_an_addition_is_checked(aws, make_world, tmp_path, rules):
    code = 'resource "aws_security_group" "web" { name = "web" }'
    root = Root(tmp_path / "aws").build(PROVIDER + code)
    world = await make_world(team() + root.target() + rules(NO_UPDATES))
    await world.scan()
    aws.do('open_port("web", 22)')
    await world.scan()
    assert results(await world.proposal()) == [("rules", "failed", "aws_security_group changes")]
