"""Terragrunt units, with the real programs."""

import subprocess
import sys

import pytest

from driftgate_adapters.events.push import Push, Webhook
from driftgate_adapters.git.settings import host_and_path
from driftgate_bot.setup.doctor import doctor
from driftgate_core.workflows.drift.scan import scan_if_due
from tests.support.programs import program
from tests.support.repository import Repository
from tests.support.units import Layout
from tests.support.world import ANA, team

pytestmark = pytest.mark.slow
FILE = """
variable "value" {}
variable "path" { default = "relative.txt" }
resource "local_file" "it" {
  filename = var.path
  content  = var.value
}
"""
HOLD_LOCK = """
import fcntl, sys
fcntl.lockf(state := open(sys.argv[1], "r+"), fcntl.LOCK_EX)
print(flush=True)
sys.stdin.read()
"""
NEEDS_DB = """
dependency "db" {
  config_path  = "../db"
  mock_outputs = { value = "mock" }
}
inputs = { value = dependency.db.outputs.value }
"""


@pytest.fixture
def layout(tmp_path):
    return Layout(tmp_path / "infra")


def hook(kind, command, script):
    lines = f'commands = ["{command}"]\nexecute = ["sh", "-c", "{script}"]'
    return f'{kind}_hook "{command}" {{\n{lines}\n}}\n'


async def test_a_unit_waits_for_its_dependency_and_never_applies_mocks(layout, make_world):
    layout.unit("db", 'inputs = { value = "real" }')
    layout.unit("app", NEEDS_DB)
    world = await make_world(team() + layout.target())

    waiting = await world.scan("network/app")
    assert waiting.result == "error" and "Apply ../db first" in waiting.error
    assert "Can't scan network/app" in world.chat.said()
    assert await world.proposals() == []
    assert "Apply ../db first" in str((await world.ok(ANA, "status")).data)
    (read,) = waiting.survey.links.reads
    assert read.outputs == ("value",) and read.state.endswith("live/db")

    layout.apply("db")
    await world.scan("network/app")
    assert "real" in [
        diff.after.strip('"') for diff in (await world.proposal()).plan.changes[0].diffs
    ]

    (layout.states / "live/db/terraform.tfstate").unlink()
    ended = await world.approve()
    assert ended.state == "failed" and "Apply ../db first" in world.chat.said()
    assert not (layout.states / "live/app/terraform.tfstate").exists()


async def test_mocks_that_fill_a_gap_count_only_if_they_are_used(layout, make_world):
    layout.unit("db", 'inputs = { value = "real" }')
    layout.apply("db")
    merged = 'value = "mock", port = 1 }\nmock_outputs_merge_strategy_with_state = "shallow"'
    layout.unit("app", NEEDS_DB.replace('value = "mock" }', merged))
    world = await make_world(team() + layout.target("live/app"))
    assert (await world.scan()).result == "drifted"

    layout.edit("live/app/terragrunt.hcl", "outputs.value", "outputs.port")
    assert "../db has no output port yet" in (await world.scan()).error


async def test_mocks_in_a_file_that_the_unit_only_reads_count_too(layout, make_world):
    layout.unit("db", 'inputs = { value = "real" }')
    layout.apply("db")
    merged = 'port = 1 }\nmock_outputs_merge_strategy_with_state = "shallow"'
    shared = NEEDS_DB.replace('value = "mock" }', merged).replace("outputs.value", "outputs.port")
    layout.write("live/shared.hcl", shared.replace("../db", "db"))
    read = 'read_terragrunt_config("../shared.hcl")'
    layout.unit("app", f"locals {{ shared = {read} }}\ninputs = local.shared.inputs")
    world = await make_world(team() + layout.target("live/app"))
    assert "../db has no output port yet" in (await world.scan()).error

    layout.unit("app", f"inputs = {read}.inputs")
    assert "../shared.hcl has a dependency" in (await world.scan()).error


async def test_a_scan_takes_no_lock_whatever_the_unit_asks_for(layout, make_world):
    locking = 'extra_arguments "x" {\ncommands = ["plan"]\narguments = ["-lock=true"]\n}'
    layout.unit("app", 'inputs = { value = "1" }', terraform=locking)
    layout.apply("app")
    world = await make_world(team() + layout.target("live/app"))
    # A colleague's plan holds it. That takes another process, as closing a file drops one's own.
    folder = layout.states / "live/app"
    (folder / ".terraform.tfstate.lock.info").write_text('{"Operation": "OperationTypePlan"}')
    argv = [sys.executable, "-c", HOLD_LOCK, folder / "terraform.tfstate"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:  # noqa: ASYNC220
        holder.stdout.readline()
        assert (await world.scan()).result == "clean"


async def test_a_broken_dependency_is_not_called_unapplied(layout, make_world):
    layout.unit("db", 'inputs = { value = "real" }')
    layout.write("../states/live/db/terraform.tfstate", "not JSON")
    layout.unit("app", NEEDS_DB)
    world = await make_world(team() + layout.target("live/app"))
    error = (await world.scan()).error
    assert "in a dependency" in error and "Unsupported state file format" in error
    assert "Apply" not in error and "x1b" not in error


async def test_a_dependency_without_mocks_is_named_too(layout, make_world):
    layout.unit("db", 'inputs = { value = "real" }')
    layout.unit("app", NEEDS_DB.replace('mock_outputs = { value = "mock" }', ""))
    world = await make_world(team() + layout.target("live/app"))
    assert "Apply ../db first" in (await world.scan()).error


async def test_a_fix_runs_its_hooks_and_leaves_the_folder_as_it_was(layout, make_world, tmp_path):
    log, motd = tmp_path / "hooks.log", tmp_path / "motd"
    layout.write("modules/file/main.tf", FILE)
    layout.write("scripts/notify.sh", f"echo applied >> {log}")
    hooks = hook("after", "apply", "sh ${get_terragrunt_dir()}/../../scripts/notify.sh")
    hooks += hook("before", "show", "echo not JSON")
    layout.unit("app", f'inputs = {{ value = "hi", path = "{motd}" }}', "file", hooks)
    world = await make_world(team() + layout.target("live/app"))
    await world.scan()
    assert "Runs without a preview" in world.chat.said() and "after_hook apply" in world.chat.said()

    layout.write("scripts/notify.sh", f"echo done >> {log}")
    before = layout.files()
    assert (await world.approve()).state == "superseded" and not motd.exists()
    assert (await world.approve(2)).state == "verified"
    assert (motd.read_text(), log.read_text()) == ("hi", "done\n")
    assert layout.files() == before
    assert not list(world.app.config.state_dir.rglob("*.tf"))


async def test_a_file_written_into_the_working_copy_is_not_verified(layout, make_world):
    layout.write("modules/file/main.tf", FILE)
    layout.unit("app", 'inputs = { value = "hi" }', "file")
    world = await make_world(team(top="verify_waits = []") + layout.target("live/app"))
    await world.scan()
    assert (await world.approve()).state == "unverified"


async def test_the_digest_follows_a_remote_module_and_nothing_else(layout, make_world, tmp_path):
    modules = Repository(tmp_path / "modules")
    code = 'resource "terraform_data" "it" {\nprovisioner "local-exec" { command = "sh run.sh" }\n}'
    modules.commit({"job/main.tf": code, "job/run.sh": "true"})
    layout.unit("app", "", f"git::file://{modules.path}//job?ref=main")
    layout.unit("other", 'inputs = { value = "1" }')
    world = await make_world(team() + layout.target("live/app"))

    async def digest():
        async with world.session() as session:
            return (await session.plan()).plan.digest

    first = await digest()
    layout.edit("live/other/terragrunt.hcl", '"1"', '"2"')
    assert await digest() == first
    modules.commit({"job/run.sh": "false"})
    assert await digest() != first


async def test_secrets_from_outputs_and_sops_stay_hidden(layout, make_world, tmp_path, monkeypatch):
    output, encrypted, key = "otter-plum-4471", "heron-fig-9923", tmp_path / "age.key"
    subprocess.run([program("age-keygen"), "-o", key], check=True, capture_output=True)  # noqa: ASYNC221
    recipient = key.read_text().partition("public key: ")[2].split()[0]
    layout.write("values.yaml", f"word: {encrypted}\n")
    encrypt = [program("sops"), "--encrypt", "--in-place", "--age", recipient, "values.yaml"]
    subprocess.run(encrypt, cwd=layout.path, check=True)  # noqa: ASYNC221
    monkeypatch.setenv("SOPS_AGE_KEY_FILE", str(key))
    layout.write(
        "modules/db/main.tf", f'output "value" {{\nvalue = "{output}"\nsensitive = true\n}}'
    )
    layout.unit("db", "", "db")
    layout.apply("db")
    value = '"a ${dependency.db.outputs.value} b ${local.values.word} c"'
    decrypt = 'locals { values = yamldecode(sops_decrypt_file("../../values.yaml")) }'
    body = NEEDS_DB.replace("dependency.db.outputs.value", value) + decrypt
    layout.unit("app", body, terraform=hook("before", "apply", f"echo {value[1:-1]}"))
    world = await make_world(team() + layout.target("live/app"))
    await world.scan()
    assert (await world.approve()).state == "verified"
    everything = world.chat.said() + world.stored_bytes().decode("latin-1")
    assert output not in everything and encrypted not in everything


@pytest.mark.parametrize(
    ("body", "terraform", "why"),
    [
        (
            "",
            'extra_arguments "x" {\ncommands = ["plan"]\narguments = ["-refresh=false"]\n}',
            "give the plan -refresh",
        ),
        ('exclude {\nif = true\nno_run = true\nactions = ["plan"]\n}', "", "didn't run plan"),
        ('terraform_binary = "terraform"', "", "terraform_binary is terraform"),
        ('remote_state {\nbackend = "local"\nconfig = {}\n}', "", "state in Terragrunt's cache"),
        ('locals { a = "hunter2-x" + nonsense }', "", "terragrunt.hcl line 7"),
    ],
)
async def test_a_unit_that_cannot_be_compared_says_why(layout, make_world, body, terraform, why):
    layout.unit("app", f'inputs = {{ value = "1" }}\n{body}', terraform=terraform)
    if "remote_state" in body:
        layout.write("root.hcl", "locals {}")
        layout.write("modules/value/backend.tf", 'terraform {\nbackend "local" {}\n}')
    world = await make_world(team() + layout.target("live/app"))
    scanned = await world.scan()
    assert scanned.result == "error" and why in scanned.error and "hunter2" not in scanned.error


async def test_doctor_checks_the_program(layout, tmp_path):
    layout.unit("app", "")
    (old := tmp_path / "old").write_text("#!/bin/sh\necho terragrunt version v0.72.1")
    old.chmod(0o700)
    tables = [
        layout.target("live/app", name).replace(str(program("terragrunt")), str(path))
        for name, path in {"new": program("terragrunt"), "old": old, "gone": "nowhere"}.items()
    ]
    (tmp_path / "driftgate.toml").write_text(team() + "".join(tables))
    checks = (await doctor(tmp_path / "driftgate.toml")).data["checks"]
    said = {check["name"]: check["detail"] for check in checks}
    assert "terragrunt version" in said["target new"] and "OpenTofu" in said["target new"]
    assert "1.0 or later" in said["target old"] and "isn't on PATH" in said["target gone"]


async def test_a_fix_scans_the_unit_that_waited_for_it(layout, make_world):
    layout.unit("db", 'inputs = { value = "real" }')
    layout.unit("app", NEEDS_DB)
    world = await make_world(team() + layout.target())
    await world.scan("network/app")
    await world.scan("network/db")
    assert (await world.proposal()).dependent_targets == ("network/app",)
    assert (await world.approve()).state == "verified"
    app = world.ctx.estate.targets["network/app"]
    assert (await scan_if_due(world.ctx, app, world.clock.now())).result == "drifted"


async def test_an_apply_is_never_retried_nor_its_error_ignored(layout, make_world, tmp_path):
    log = tmp_path / "tries"
    run = f'provisioner "local-exec" {{ command = "echo try >> {log}; exit 1" }}'
    layout.write("modules/job/main.tf", f'resource "terraform_data" "it" {{\n{run}\n}}')
    retry = 'retry "all" {\nretryable_errors = [".*"]\nmax_attempts = 2\nsleep_interval_sec = 0\n}'
    layout.unit("app", f"errors {{\n{retry}\n}}", "job")
    world = await make_world(team() + layout.target("live/app"))
    await world.scan()
    assert (await world.approve()).state == "failed"
    assert log.read_text() == "try\n"


@pytest.mark.parametrize(
    "binary", ["tofu", pytest.param("terraform", marks=pytest.mark.second_tool)]
)
async def test_from_git_a_push_rescans_the_units_that_read_it(make_world, tmp_path, binary):
    layout = Layout(tmp_path / "infra", binary)
    layout.write("shared/app.hcl", 'inputs = { value = "1" }')
    layout.unit("app", 'include "app" { path = "${get_repo_root()}/shared/app.hcl" }')
    layout.edit("live/app/terragrunt.hcl", "../../modules", "${get_repo_root()}/modules")
    layout.write("live/own/terragrunt.hcl", 'include { path = find_in_parent_folders("root.hcl") }')
    layout.write("live/own/main.tf", 'resource "terraform_data" "it" {}')
    Repository(layout.path).commit()
    world = await make_world(team() + layout.target(extra='git = { url = "infra" }'))
    webhook = Webhook(world.ctx, "hush", world.app.config.file.targets, world.app.provisions)

    async def touched(file):
        push = Push({host_and_path("infra")}, {"HEAD"}, {file}, is_tag=False)
        names = world.ctx.estate.targets
        return [name[8:] for name in names if await webhook._touches(push, name)]

    assert await touched("README.md") == ["app", "own"]
    await world.scan("network/app")
    await world.scan("network/own")
    assert await touched("README.md") == []
    assert await touched("root.hcl") == ["app", "own"]
    assert await touched("shared/app.hcl") == await touched("modules/value/main.tf") == ["app"]
    assert (await world.approve()).state == "verified"
