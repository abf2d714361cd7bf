"""Plans decide which edits a patch keeps, in this target and in those that share its files."""

import pytest

from tests.support.repository import Repository
from tests.support.roots import Root
from tests.support.units import Layout
from tests.support.world import OLGA, team

pytestmark = pytest.mark.slow

SIZED = 'variable "size" {}\nresource "terraform_data" "it" { input = var.size }\n'


async def accept(world, what):
    return (await world.ok(OLGA, f"accept {what}")).data["patch"]


def changed_lines(patch):
    lines = patch["diff"].splitlines()
    return [line for line in lines if line[0] in "+-" and not line.startswith("---")]


async def test_an_edit_that_fails_its_proof_costs_only_itself(tmp_path, make_world):
    def code(good, shared, hidden):
        return f"""
locals {{
  shared = "one"
}}
module "good" {{
  source = "git::file://{tmp_path}/module?ref={commit}"
  size   = "{good}"
}}
resource "terraform_data" "shared" {{ input = {shared} }}
resource "terraform_data" "bystander" {{ input = sha1(local.shared) }}

resource "terraform_data" "beside_a_secret" {{
  input            = "{hidden}"
  triggers_replace = sensitive("hidden-SECRET")
}}
"""

    module = Repository(tmp_path / "module")
    module.commit({"main.tf": SIZED})
    commit = module.git("rev-parse", "HEAD").strip()
    root = Root(tmp_path / "root").build(code("live", '"two"', "live"))
    root.write(code("old", "local.shared", "old"))
    world = await make_world(team() + root.target())
    await world.scan()
    patch = await accept(world, "F1 F2 F3")
    assert changed_lines(patch) == ["+++ b/root/main.tf", '-  size   = "old"', '+  size   = "live"']
    assert patch["proved"] and patch["left"]["terraform_data.shared"] == (
        "an edit at main.tf:3 was tried, but it would also change terraform_data.bystander"
    )
    assert "would show a secret" in patch["left"]["terraform_data.beside_a_secret"]
    assert b"hidden-SECRET" not in world.stored_bytes()


@pytest.mark.parametrize("from_git", [False, True])
async def test_a_file_that_another_target_reads_is_planned_there_too(
    tmp_path, make_world, from_git
):
    repository, targets = Repository(tmp_path / "repo"), ""
    files = {"all.tfvars": 'size = "old"\n', "a/own.tfvars": "# Only a.\n"}
    for name, size, own in (("a", "live", ["a/own.tfvars"]), ("b", "old", [])):
        backend = f'terraform {{\nbackend "local" {{ path = "{tmp_path}/{name}.state" }}\n}}\n'
        root = Root(repository.path / name).build(backend + SIZED, f"-var=size={size}")
        top = "" if from_git else f"{repository.path}/"
        extra = f"var_files = {[top + each for each in ('all.tfvars', *own)]}\n"
        extra += f'git = {{ url = "{repository.path}" }}' if from_git else ""
        targets += root.target(name, extra=extra).replace(f"{repository.path}/", top)
    repository.commit({**files, ".gitignore": ".terraform\n"})
    world = await make_world(team() + targets)
    await world.ok(OLGA, "scan a")
    patch = await accept(world, "F1")
    assert changed_lines(patch) == ["+++ b/a/own.tfvars", '+size = "live"']


async def test_terragrunt_inputs_are_edited_where_no_other_unit_moves(tmp_path, make_world):
    repository, layout = Repository(tmp_path / "repo"), Layout(tmp_path / "repo")
    shared = """
        locals {
          env = read_terragrunt_config(find_in_parent_folders("env.hcl"))
        }
        inputs = { value = local.env.locals.size }
    """
    layout.write("common.hcl", shared)
    for name, size in (("prod/a", "live"), ("prod/b", "old"), ("test/a", "live")):
        layout.unit(name, 'include "common" { path = find_in_parent_folders("common.hcl") }')
        settings = f"live/{name[:4]}/env.hcl"
        layout.write(settings, f'locals {{\n  size = "{size}" # agreed\n}}\n')
        layout.apply(name)
        layout.write(settings, 'locals {\n  size = "old" # agreed\n}\n')
    repository.commit({})
    world = await make_world(team() + layout.target("live/*/*"))
    await world.ok(OLGA, "scan network/test/a")
    assert changed_lines(await accept(world, "F1")) == [
        "+++ b/live/test/env.hcl",
        '-  size = "old" # agreed',
        '+  size = "live" # agreed',
    ]
    await world.ok(OLGA, "scan network/prod/a")
    assert changed_lines(await accept(world, "F2")) == [
        "+++ b/live/prod/a/terragrunt.hcl",
        "+inputs = {",
        '+  value = "live"',
        "+}",
    ]


async def test_an_edit_that_spoils_another_is_the_one_left_out(tmp_path, make_world):
    def code(shared, own, first):
        return f"""
locals {{ shared = "{shared}" }}
resource "terraform_data" "a" {{ input = {first} }}
resource "terraform_data" "b" {{ input = {{ own = "{own}", hash = sha1(local.shared) }} }}
"""

    root = Root(tmp_path / "root").build(code("one", "live", '"two"'))
    root.write(code("one", "old", "local.shared"))
    world = await make_world(team() + root.target())
    await world.scan()
    patch = await accept(world, "F1 F2")
    assert list(patch["done"]) == ["terraform_data.b"] and '"live"' in patch["diff"]
    assert list(patch["left"]) == ["terraform_data.a"]
