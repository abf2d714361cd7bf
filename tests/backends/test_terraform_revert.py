"""From a finished fix to a patch that brings back what it overwrote."""

import pytest

from tests.support.github import TOKEN, open_github
from tests.support.repository import Repository
from tests.support.roots import MOTD, Root
from tests.support.world import OLGA, fixed, team

pytestmark = pytest.mark.slow
POOL = """
variable "size" {}
variable "key" { sensitive = true }
resource "terraform_data" "pool" {
  input = { size = var.size, tier = "gold" }
}
resource "terraform_data" "login" {
  input = var.key
}
resource "local_file" "gone" {
  filename = "gone.txt"
  content  = "back"
}
"""


async def revert(world, number=1):
    return (await world.ok(OLGA, f"revert {number}")).data


async def refusal(world):
    reply = await world.say(OLGA, "revert 1")
    assert "patch" not in reply.data
    return str(reply.message)


async def test_earlier_values_come_back_through_the_code(tmp_path, make_world):
    repository, root = Repository(tmp_path / "repo"), Root(tmp_path / "repo/infra")
    root.write("size = 5 # agreed\n", "terraform.tfvars")
    root.write('key = "declared-SECRET"\n', "key.auto.tfvars").write("size = 9\n", "old.tfvars")
    root.build(MOTD + POOL, "-var-file=old.tfvars", "-var=key=earlier-SECRET")
    (root / "motd.txt").write_text("hold ${the} line")
    (root / "gone.txt").unlink()
    world = await make_world(team() + root.target())
    await world.scan()
    await fixed(world)
    state = root.state()

    form = (await world.ok(OLGA, "revert 1", clicked=True)).form
    assert "merged and applied" in str(form.blocks)
    patch = (await revert(world))["patch"]
    assert set(patch["done"]) == {"terraform_data.pool", "local_file.motd", "local_file.gone"}
    assert list(patch["left"]) == ["terraform_data.login"]
    assert "secret" in patch["left"]["terraform_data.login"]
    assert patch["proved"] and "merged and applied" in patch["proof"]
    assert "DESTROY" in patch["proof"] and root.state() == state
    assert b"earlier-SECRET" not in world.stored_bytes()

    repository.apply(patch["diff"])
    assert (root / "terraform.tfvars").read_text() == "size = 9 # agreed\n"
    root.run("apply", "-auto-approve")
    assert (root / "motd.txt").read_text() == "hold ${the} line"
    assert not (root / "gone.txt").exists()
    assert "already has the earlier value" in await refusal(world)


async def test_what_has_changed_since_the_fix_is_not_reverted(root, watch):
    root.build(MOTD)
    (root / "motd.txt").write_text("by hand")
    world = await watch()
    await world.scan()
    await fixed(world)
    root.edit("welcome", "hello")
    assert "differs from its code now" in await refusal(world)
    root.run("apply", "-auto-approve")
    assert "content has changed since the fix" in await refusal(world)


async def test_a_fix_of_only_secrets_offers_no_revert(root, watch):
    code = 'resource "terraform_data" "login" { input = sensitive("%s-SECRET") }'
    root.build(code % "earlier").write(code % "declared")
    world = await watch()
    await world.scan()
    assert (await fixed(world)).receipt.inverse is None
    assert "these are lost: input of terraform_data.login" in await refusal(world)


async def test_a_revert_is_delivered_as_a_pull_request(tmp_path, make_world):
    file, state = tmp_path / "motd.txt", tmp_path / "state"
    code = f'terraform {{\n  backend "local" {{ path = "{state}" }}\n}}\n'
    code += MOTD.replace("motd.txt", str(file))
    root, repository = Root(tmp_path / "first").build(code), Repository(tmp_path / "origin")
    repository.commit({"net/main.tf": code})
    (tmp_path / ".env").write_text(f"GITHUB_TOKEN={TOKEN}")
    async with open_github(repository) as hub:
        target = root.target(extra=f'{hub.git_table()}\ndelivery = "github"')
        world = await make_world(team() + target.replace(str(root.path), "net"))
        file.write_text("by hand")
        await world.scan()
        await fixed(world)
        assert (await revert(world))["sent"] == (await revert(world))["sent"]
        (pull,) = hub.pulls
        assert "Revert" in pull["title"] and file.read_text() == "welcome"
        hub.merge(1)
    assert '"by hand"' in (repository.path / "net/main.tf").read_text()
