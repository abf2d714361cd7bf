"""Every shape of plan, made by both real programs."""

import json

import pytest

from tests.support.fakes import words
from tests.support.roots import MOTD
from tests.support.world import team


async def fixed(world):
    """Apply and verify what a scan proposes, and return its changes."""
    await world.scan()
    proposal = await world.approve()
    assert proposal.state == "verified", proposal.note
    return [(change.address, change.action, change.note) for change in proposal.plan.changes]


@pytest.mark.both_tools
@pytest.mark.slow
async def test_a_move_an_import_and_a_forget(root, watch):
    root.build(
        MOTD + 'resource "terraform_data" "old" {}\nresource "random_id" "x" { byte_length = 1 }'
    )
    root.write("""
        resource "random_id" "x" { byte_length = 1 }
        resource "terraform_data" "new" {}
        moved {
          from = terraform_data.old
          to   = terraform_data.new
        }
        resource "random_id" "adopted" { byte_length = 3 }
        import {
          to = random_id.adopted
          id = "AAAA"
        }
        removed {
          from = local_file.motd
          lifecycle { destroy = false }
        }""")
    forgotten, imported, moved = await fixed(await watch())
    assert forgotten[:2] == ("local_file.motd", "forget") and (root / "motd.txt").exists()
    assert imported == ("random_id.adopted", "import", 'imported from "AAAA"')
    assert moved == ("terraform_data.new", "move", "moved from terraform_data.old")


@pytest.mark.slow
async def test_only_an_output(root, watch):
    root.build(MOTD).write('output "name" { value = "x" }', "outputs.tf")
    assert await fixed(await watch()) == [("output.name", "create", "")]


async def test_a_deposed_object_beside_its_successor(root, watch):
    root.build("""
        resource "terraform_data" "x" {
          triggers_replace = 1
          lifecycle { create_before_destroy = true }
          provisioner "local-exec" { command = "test ! -e broken" }
        }""")
    root.edit("= 1", "= 2")
    (root / "broken").touch()
    root.run("apply", "-auto-approve", check=False)
    (root / "broken").unlink()
    deposed, current = await fixed(await watch('replaceable = ["terraform_data"]'))
    assert deposed[0].startswith("terraform_data.x (deposed ") and deposed[1] == "delete"
    assert current[:2] == ("terraform_data.x", "replace") and "made first" in current[2]


async def test_prevent_destroy_is_an_error_though_a_plan_is_written(root, watch):
    root.build(MOTD.replace("}", "lifecycle { prevent_destroy = true }\n}")).edit("welcome", "x")
    world = await watch()
    assert "prevent_destroy" in (await world.scan()).error and await world.states() == []


async def test_dependents_are_followed_through_locals_modules_and_instances(root, watch):
    root.write(
        'variable "of" {}\nresource "terraform_data" "inner" { input = var.of }', "m/main.tf"
    )
    root.build(
        MOTD
        + """
        locals { name = local_file.motd.filename }
        resource "terraform_data" "direct" {
          count = 2
          input = local.name
        }
        module "m" {
          source   = "./m"
          for_each = toset(["a"])
          of       = terraform_data.direct[0].input
        }
        resource "terraform_data" "unrelated" {}"""
    )
    (root / "motd.txt").unlink()
    plan = (await (await watch()).scan()).survey.plan
    assert plan.dependents == (
        'module.m["a"].terraform_data.inner',
        "terraform_data.direct[0]",
        "terraform_data.direct[1]",
    )
    assert (plan.envelope.reversibility, plan.envelope.impact) == ("recoverable", "service")


async def test_impact_grows_with_reach(root, watch):
    root.write('resource "terraform_data" "x" { count = 1 }')
    world = await watch()
    assert (await world.scan()).survey.plan.envelope.impact == "one"
    root.edit("1", "11")
    assert (await world.scan()).survey.plan.envelope.impact == "tenant"


async def test_hostile_keys_stay_text_on_the_way_to_target(root, watch):
    keys = ['a b"; -destroy $(x)', "<!channel>"]
    root.write(f'resource "terraform_data" "x" {{ for_each = toset({json.dumps(keys)}) }}')
    world = await watch()
    await world.scan()
    await world.ok("cli:ana", "fix 2")
    assert (await world.approve(2)).state == "verified"
    (instance,) = root.state()["resources"][0]["instances"]
    assert instance["index_key"] == keys[0]


async def test_a_captured_plan_is_observed_and_never_applied(root, make_world):
    root.write(MOTD).run("init")
    root.run("plan", "-out=plan")
    (root / "plan.json").write_text(root.run("show", "-json", "plan"))
    target = (
        '[targets.network]\nkind = "terraform"\nenvironment = "prod"\nplan_json = "root/plan.json"'
    )
    world = await make_world(team() + target)
    assert (await world.scan()).result == "drifted"
    (card,) = world.chat.top()
    assert "create local_file.motd" in words(card) and all(
        button.form_only for button in card.buttons
    )
    assert await world.refused("cli:ana", "fix network") == "observe_only"
