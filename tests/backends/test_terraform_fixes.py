"""From drift to a verified fix, with both real programs."""

import asyncio
import sys
from subprocess import PIPE

import pytest

from tests.support.fakes import words
from tests.support.programs import program
from tests.support.roots import MOTD, Root
from tests.support.world import ANA, STAGING, team

CHAIN = """
resource "local_file" "b" {
  filename = "b.txt"
  content  = "b"
}
resource "local_file" "a" {
  filename = "a.txt"
  content  = "after ${local_file.b.filename}"
}
resource "local_file" "c" {
  filename = "c.txt"
  content  = "c"
}
"""


def actions(proposal):
    return {change.address: change.action for change in proposal.plan.changes}


@pytest.mark.both_tools
async def test_a_hand_edit_is_put_back(root, watch, tmp_path):
    root.build(MOTD)
    world = await watch()
    assert (await world.scan()).result == "clean"
    (root / "motd.txt").write_text("edited")
    await world.scan()
    await world.scan()
    assert "1 changed outside" in words(world.chat.top()[0])
    assert (await world.approve()).state == "verified"
    assert (root / "motd.txt").read_text() == "welcome"
    assert await world.states() == ["verified"] and not list((tmp_path / "tmp").iterdir())


async def test_a_declared_value_changed_after_review_is_not_applied(root, watch):
    root.write(MOTD)
    world = await watch()
    await world.scan()
    root.edit("welcome", "unreviewed")
    assert (await world.approve()).state == "superseded"
    assert not (root / "motd.txt").exists() and "unreviewed" in words(world.chat.top()[1])


@pytest.mark.slow
async def test_an_edit_that_changes_nothing_keeps_the_approval(root, watch):
    root.write(MOTD + 'resource "terraform_data" "at" { input = plantimestamp() }')
    world = await watch()
    await world.scan()
    root.write("# a comment", "notes.tf")
    assert (await world.approve()).receipt.phase == "verifying"
    assert (root / "motd.txt").exists()


@pytest.mark.slow
async def test_approving_staging_leaves_prod_alone(root, watch, tmp_path):
    staging = Root(tmp_path / "staging", root.binary.name).write(MOTD)
    root.write(MOTD)
    world = await watch(others=staging.target("sandbox", "staging"))
    await world.scan("sandbox")
    await world.scan()
    assert len({each.plan.digest for each in await world.proposals()}) == 2
    await world.ok(ANA, "approve 1", channel=STAGING)
    await world.work()
    assert (staging / "motd.txt").exists() and not (root / "motd.txt").exists()
    assert [each.target for each in await world.findings()] == ["network"]


@pytest.mark.slow
async def test_fixing_one_finding_shows_the_dependency_it_pulls_in(root, watch):
    root.build(CHAIN)
    for name in "abc":
        (root / f"{name}.txt").unlink()
    world = await watch()
    await world.scan()
    assert "pulls in local_file.b" in words((await world.ok(ANA, "fix local_file.a")).message)
    assert (await world.approve(2)).state == "verified"
    assert [(root / f"{name}.txt").exists() for name in "abc"] == [True, True, False]
    assert actions(await world.proposal(3)) == {"local_file.c": "create"}


@pytest.mark.slow
async def test_a_replacement_is_a_destroy_and_the_safe_changes_can_go_alone(root, watch):
    root.build(
        MOTD
        + """
        resource "terraform_data" "db" { triggers_replace = { engine = "14" } }
        resource "terraform_data" "app" { input = terraform_data.db.id }"""
    )
    (root / "motd.txt").unlink()
    root.edit('"14"', '"15"')
    world = await watch()
    await world.scan()
    card = words(world.chat.top()[0])
    assert "DESTROY and recreate terraform_data.db" in card and "Cannot be undone" in card
    assert 'triggers_replace.engine (forces replacement): "14" → "15"' in card
    assert "1 following from another change" in card
    assert await world.refused(ANA, "approve 1") == "break_glass_required"
    await world.ok(ANA, "fix network --safe")
    assert actions(await world.approve(2)) == {"local_file.motd": "create"}
    await world.ok(ANA, "break-glass 3 --reason upgrade --confirm network")
    await world.work()
    assert await world.states() == ["superseded", "verified", "verified"]


@pytest.mark.slow
async def test_a_replaceable_type_needs_only_an_approval(root, watch):
    root.build(MOTD).edit("welcome", "hello")
    world = await watch('replaceable = ["local_file"]')
    await world.scan()
    proposal = await world.approve()
    assert (actions(proposal), proposal.state) == ({"local_file.motd": "replace"}, "verified")


@pytest.mark.slow
async def test_destroying_the_last_resource_is_verified(root, watch):
    root.build(MOTD).write("")
    world = await watch('replaceable = ["local_file"]')
    await world.scan()
    assert (await world.approve()).state == "verified" and await world.findings() == []


@pytest.mark.both_tools
@pytest.mark.slow
async def test_an_apply_that_fails_halfway_says_what_did_change(root, watch):
    root.write(
        MOTD
        + """
        resource "terraform_data" "hook" {
          depends_on = [local_file.motd]
          provisioner "local-exec" { command = "echo disk is full; false" }
        }
        resource "terraform_data" "last" { depends_on = [terraform_data.hook] }"""
    )
    world = await watch()
    await world.scan()
    assert (await world.approve()).state == "failed"
    card = words(world.chat.top()[0])
    assert "Changed: local_file.motd" in card and "partly changed: terraform_data.hook" in card
    assert "Not started: terraform_data.last" in card and "disk is full" in card


async def test_a_diff_that_always_comes_back_is_offered_once(root, watch):
    root.build('resource "terraform_data" "now" { input = timestamp() }')
    world = await watch()
    await world.scan()
    assert (await world.approve()).state == "unverified"
    assert "ignore_changes = [input]" in world.chat.said()
    assert (await world.scan()).result == "drifted" and await world.states() == ["unverified"]


async def test_someone_elses_lock_is_reported_and_never_forced(root, watch):
    root.build(MOTD)
    (root / "motd.txt").unlink()
    world = await watch('lock_timeout = "0s"')
    await world.scan()
    # In another process, as a process loses its own lock whenever it closes the file.
    hold = "import fcntl; fcntl.lockf(f := open('terraform.tfstate', 'r+'), fcntl.LOCK_EX)"
    argv = [sys.executable, "-uc", f"{hold}; print(); open(0).read(1)"]
    holder = await asyncio.create_subprocess_exec(*argv, cwd=root.path, stdin=PIPE, stdout=PIPE)
    try:
        await holder.stdout.readline()
        proposal = await world.approve()
    finally:
        await holder.communicate(b"done")
    assert proposal.state == "failed" and "state is locked" in proposal.receipt.error
    assert not (root / "motd.txt").exists() and "-lock=false" not in world.chat.said()


@pytest.mark.slow
async def test_workspace_var_files_and_environment_reach_the_tool(
    root, watch, tmp_path, monkeypatch
):
    root.write("""
        variable "a" {}
        variable "b" {}
        variable "c" {}
        resource "local_file" "out" {
          filename = "out.txt"
          content  = join("/", [terraform.workspace, var.a, var.b, var.c])
          provisioner "local-exec" { command = "env > env.txt" }
        }""")
    root.run("workspace", "new", "blue")
    root.run("workspace", "select", "default")
    (tmp_path / "blue.tfvars").write_text('a = "file"')
    (tmp_path / ".env").write_text("THIRD=dotenv\n")
    monkeypatch.setenv("SLACK_BOT_TOKEN", "xoxb-ours")
    monkeypatch.setenv("TF_CLI_ARGS_plan", "-destroy")
    settings = 'var_files = ["blue.tfvars"]\nenv.TF_VAR_b = "env"\nenv_from.TF_VAR_c = "THIRD"'
    world = await watch(f'workspace = "blue"\n{settings}')
    await world.scan()
    assert (await world.approve()).state == "verified"
    assert (root / "out.txt").read_text() == "blue/file/env/dotenv"
    assert "xoxb-ours" not in (root / "env.txt").read_text() and "dotenv" not in world.chat.said()


async def test_a_mistyped_workspace_is_not_created(root, watch):
    root.build(MOTD).run("workspace", "new", "blue")
    world = await watch('workspace = "bleu"')
    assert "Did you mean “blue”?" in (await world.scan()).error
    assert not (root / "terraform.tfstate.d" / "bleu").exists()


@pytest.mark.slow
async def test_two_backends_on_one_root_stay_apart(root, watch, tmp_path):
    root.write('terraform {\n backend "local" {}\n}\nresource "terraform_data" "x" {}')
    for name in ("one", "two"):
        (tmp_path / f"{name}.hcl").write_text(f'path = "{name}.tfstate"')
    other = root.target("sandbox", "staging", 'backend_config = ["two.hcl"]')
    world = await watch('backend_config = ["one.hcl"]', other)
    await world.scan()
    assert (await world.approve()).state == "verified"
    assert (await world.scan("sandbox")).result == "drifted"
    assert (await world.scan()).result == "clean"


async def test_the_teams_lock_file_is_never_rewritten(root, watch):
    root.build(MOTD)
    before = (root / ".terraform.lock.hcl").read_text()
    root.write('resource "random_id" "x" { byte_length = 1 }', "more.tf")
    assert (await (await watch()).scan()).result == "error"
    assert (root / ".terraform.lock.hcl").read_text() == before


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("", "covered nothing"),
        ("resource {", "main.tf line 1"),
        ('variable "v" {}', "No value for"),
    ],
)
async def test_a_root_that_cannot_be_read_is_an_error(root, watch, code, said):
    root.write(code)
    assert said in (await (await watch()).scan()).error


@pytest.mark.parametrize(
    ("installed", "said"), [(["tofu", "terraform"], "Both tofu and"), ([], "isn't on PATH")]
)
async def test_the_program_is_never_guessed(make_world, tmp_path, monkeypatch, installed, said):
    for name in installed:
        (tmp_path / name).symlink_to(program(name))
    monkeypatch.setenv("PATH", str(tmp_path))
    world = await make_world(team() + '[targets.network]\nkind = "terraform"\npath = "."')
    assert said in (await world.scan()).error


async def test_what_a_destroy_feeds_through_a_module_is_not_offered_as_safe(root, watch):
    root.build('resource "terraform_data" "db" { triggers_replace = 1 }').edit("= 1", "= 2")
    root.write('variable "v" {}\nresource "terraform_data" "x" { input = var.v }', "m/main.tf")
    root.write(MOTD + 'module "m" {\n source = "./m"\n v = terraform_data.db.id\n}', "more.tf")
    (root / ".terraform.lock.hcl").unlink(missing_ok=True)
    world = await watch()
    assert (await world.scan()).survey.plan.safe == ("local_file.motd",)
    assert "+ input: (known after apply)" in world.chat.said()


@pytest.mark.slow
async def test_an_ephemeral_variable_reaches_the_apply(root, watch, tmp_path):
    root.write(MOTD + 'variable "session" { ephemeral = true }')
    (tmp_path / "a.tfvars").write_text('session = "x"')
    world = await watch('var_files = ["a.tfvars"]')
    await world.scan()
    assert (await world.approve()).state == "verified"


@pytest.mark.slow
async def test_an_encrypted_state_whose_key_is_a_variable(make_world, tmp_path):
    root = Root(tmp_path / "root").write(
        MOTD
        + """
        variable "phrase" { sensitive = true }
        terraform {
          encryption {
            key_provider "pbkdf2" "k" { passphrase = var.phrase }
            method "aes_gcm" "m" { keys = key_provider.pbkdf2.k }
            state { method = method.aes_gcm.m }
            plan { method = method.aes_gcm.m }
          }
        }"""
    )
    (tmp_path / "a.tfvars").write_text('phrase = "sixteen characters or more"')
    world = await make_world(team() + root.target(extra='var_files = ["a.tfvars"]'))
    await world.scan()
    assert (await world.approve()).state == "verified"
