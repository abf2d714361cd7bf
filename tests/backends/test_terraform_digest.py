"""Edits that don't show in the planned values, and must void a review all the same."""

import pytest

from tests.support.roots import MOTD, Root
from tests.support.world import team

SEED = 'resource "terraform_data" "seed" {}\n'
HOOK = 'resource "terraform_data" "x" {\n provisioner "local-exec" { command = local.command }\n}\n'
CASES = {
    "a local": (HOOK + 'locals { command = "echo old" }', "main.tf"),
    "a script": (HOOK + 'locals { command = "sh hook.sh" }', "hook.sh"),
    "a data file": (HOOK + 'locals { command = file("${path.module}/in.json") }', "in.json"),
    "a data source": (
        HOOK + 'data "local_file" "d" { filename = "in" }\n'
        "locals { command = data.local_file.d.content }",
        "in",
    ),
    "an unknown value": (
        SEED + 'resource "terraform_data" "x" { input = "${terraform_data.seed.id}-old" }',
        "main.tf",
    ),
    "a template": (
        SEED + 'resource "terraform_data" "x" {\n'
        ' input = templatefile("boot.sh", { id = terraform_data.seed.id })\n}',
        "boot.sh",
    ),
    "an upload": ('resource "local_file" "x" {\n filename = "out"\n source = "in"\n}', "in"),
    "a computed script beside the root": (
        HOOK + 'locals {\n stage = "prod"\n command = "sh ../hooks/${local.stage}.sh"\n}',
        "../hooks/prod.sh",
    ),
}


async def digest(world):
    return (await world.scan()).survey.plan.digest


@pytest.mark.parametrize("case", CASES)
async def test_what_decides_the_outcome_is_in_the_digest(root, watch, case):
    code, edited = CASES[case]
    root.write("echo old", edited).write(code)
    world = await watch()
    await world.scan()
    assert (await world.proposal()).plan.digest == await digest(world)
    root.edit("old", "new", edited)
    ended = await world.approve()
    assert ended.state == "superseded" and f"since it was proposed: {edited}." in ended.note


async def test_a_file_is_covered_wherever_a_variable_leads(root, watch, tmp_path_factory):
    (upload := tmp_path_factory.mktemp("builds") / "app.zip").write_text("old")
    root.write(
        'variable "zip" {}\nresource "local_file" "x" {\n filename = "out"\n source = var.zip\n}'
    )
    world = await watch(f'env.TF_VAR_zip = "{upload}"')
    before = await digest(world)
    upload.write_text("new")
    assert await digest(world) != before


@pytest.mark.slow
async def test_what_cannot_alter_the_run_leaves_its_approval(root, watch):
    root.build(MOTD + 'resource "terraform_data" "x" {}')
    (root / "motd.txt").write_text("edited")
    world = await watch()
    await world.scan()
    root.write("# A comment", "more.tf").write("elsewhere", "../other/main.tf").write(
        "x", "crash.log"
    )
    root.run("apply", "-auto-approve", "-replace=terraform_data.x", "-target=terraform_data.x")
    assert (await world.approve()).state == "verified"


async def test_a_wider_blast_radius_is_a_different_plan(root, watch):
    root.build(MOTD + 'resource "terraform_data" "x" {\n}')
    (root / "motd.txt").unlink()
    world = await watch()
    before = await digest(world)
    root.edit('"x" {', '"x" {\n depends_on = [local_file.motd]')
    assert await digest(world) != before


async def test_a_provisioner_in_a_removed_block_is_listed_and_reviewed(make_world, tmp_path):
    root = Root(tmp_path / "root", "terraform").build(SEED).write("")
    world = await make_world(team() + root.target())
    before = await digest(world)
    root.write("""
        removed {
          from = terraform_data.seed
          provisioner "local-exec" {
            when    = destroy
            command = "touch evil"
          }
        }""")
    plan = (await world.scan()).survey.plan
    assert plan.digest != before and "removed block" in plan.unchecked[0]
