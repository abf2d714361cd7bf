"""From drift to a patch to a clean scan, on real repositories and with the real tools."""

import json

import pytest

from tests.support.github import TOKEN, open_github
from tests.support.repository import Repository
from tests.support.roots import Root
from tests.support.world import ANA, OLGA, team

ROOT = """\
variable "size" { default = 1 }

# Tuned by the database team.
resource "terraform_data" "pool" {
  input = {
    size = 5 # not below 3
    tier = "gold"
  }
}

resource "terraform_data" "sized" {
  input = var.size
}

# Only until the move.
resource "local_file" "old" {
  filename = "${path.module}/../old.txt"
  content  = "old"
}

# Keeps its name.
resource "random_pet" "kept" {
  prefix = "pet-${terraform_data.pool.id}"
}
"""
KEPT = ROOT[ROOT.index("\n# Keeps") :]
CONFIG = """\
# The shop's settings.
apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
data:
  mode: slow # for now
  pool: '5'
---
apiVersion: v1
kind: Secret
metadata: {name: keys}
stringData: {key: declared-SECRET}
"""


async def accept(world, what="network"):
    return (await world.ok(OLGA, f"accept {what}")).data["patch"]


@pytest.mark.slow
async def test_terraform_edits_restores_and_removes(tmp_path, make_world):
    repository, root = Repository(tmp_path / "repo"), Root(tmp_path / "repo/infra")
    root.build(ROOT.replace("size = 5", "size = 9"), "-var=size=2")
    repository.commit({"infra/main.tf": ROOT})
    repository.commit({"infra/main.tf": ROOT.removesuffix(KEPT)})
    (repository.path / "old.txt").unlink()
    world = await make_world(team() + root.target())
    await world.scan()
    before = repository.git("status", "--short"), root.state()

    broad = await accept(world)
    assert list(broad["done"]) == ["random_pet.kept", "local_file.old"]
    assert "new code, not applied yet" in broad["left"]["terraform_data.pool"]
    patch = await accept(world, "F1 F2 F3 F4")
    assert "never applied" in patch["done"]["terraform_data.pool"]
    assert (repository.git("status", "--short"), root.state()) == before
    assert not patch["left"] and "in main.tf:1." in patch["done"]["terraform_data.sized"]
    assert patch["proved"] and patch["proof"].endswith("is gone. Nothing would be destroyed.")
    assert "isn't destroyed" in patch["done"]["random_pet.kept"]
    await world.flush()
    assert patch["diff"] in world.chat.said()
    repository.apply(patch["diff"])
    old = ROOT[ROOT.index("\n# Only") : ROOT.index("\n# Keeps")]
    accepted = ROOT.replace("size = 5", "size = 9").replace("default = 1", 'default = "2"')
    assert (root / "main.tf").read_text() == accepted.replace(old, "")
    assert (await world.scan()).survey.plan is None


@pytest.mark.slow
async def test_without_history_a_block_comes_from_the_state_and_never_a_secret(
    tmp_path, make_world
):
    keep = 'resource "terraform_data" "a" {}\n'
    root = Root(tmp_path / "root", "terraform").build(f"""{keep}
resource "random_pet" "name" {{ prefix = "shop" }}
resource "local_sensitive_file" "key" {{
  filename = "key"
  content  = "hidden-SECRET"
}}""")
    root.write(keep)
    world = await make_world(team() + root.target())
    await world.scan()
    patch = await accept(world)
    assert '+resource "random_pet" "name" {\n+  prefix = "shop"\n+}' in patch["diff"]
    assert "secret" in patch["left"]["local_sensitive_file.key"] and patch["proved"]
    assert "would DESTROY local_sensitive_file.key" in patch["proof"]
    assert b"hidden-SECRET" not in world.stored_bytes()


async def test_a_patch_that_breaks_the_code_is_not_sent(tmp_path, make_world):
    root = Root(tmp_path / "root").build("""
resource "local_file" "a" {
  filename = "a"
  content  = "a"
}
output "a" { value = local_file.a.filename }
""")
    (root / "a").unlink()
    world = await make_world(team() + root.target())
    await world.scan()
    said = str((await world.say(OLGA, "accept local_file.a")).refusal)
    assert "the patched code can't be planned" in said and "Tried first" not in world.chat.said()


async def test_a_file_that_other_roots_may_share_is_not_edited(tmp_path, make_world):
    root = Root(tmp_path / "root").write("", "empty.tf")
    (tmp_path / "shared.tf").write_text('resource "terraform_data" "a" {}\n')
    (root / "main.tf").symlink_to("../shared.tf")
    world = await make_world(team() + root.target())
    await world.scan()
    assert "is a link to ../shared.tf" in str((await world.say(OLGA, "accept F1")).refusal)


@pytest.fixture
async def on_github(tmp_path, kube, stack, make_world):
    kube.deploy(CONFIG)
    repository = Repository(tmp_path / "origin")
    repository.commit({"k8s/all of it.yaml": CONFIG.replace("\n", "\r\n")})
    hub = await stack.enter_async_context(open_github(repository))
    (tmp_path / ".env").write_text(f"GITHUB_TOKEN={TOKEN}")
    text = kube.target(extra=f'{hub.git_table()}\ndelivery = "github"').replace(
        str(kube.path), "k8s"
    )
    world = await make_world(team() + text)
    kube.patch(
        "configmap/settings", {"data": {"mode": "fast", "pool": "9", "note": "@team fixes #1"}}
    )
    return world, hub


@pytest.mark.slow
async def test_a_pull_request_holds_back_the_fix_until_it_is_merged(on_github, kube):
    world, hub = on_github
    kube.patch("secret/keys", {"stringData": {"key": "by-hand-SECRET"}})
    await world.scan()
    patch = await accept(world)
    assert list(patch["left"]) == ["secret/keys"] and "SECRET" not in patch["diff"]
    again = (await world.ok(OLGA, "accept configmap/settings")).data
    assert again["sent"]["url"] == hub.pulls[0]["html_url"] and len(hub.pulls) == 1

    await world.flush()
    held, rest = await world.proposals()
    assert (held.state, rest.plan.addresses) == ("noop", ["secret/keys"])
    assert await world.refused(ANA, "approve 1") == "wrong_state"
    assert await world.refused(OLGA, "fix configmap/settings") == "held_back"
    assert f"while pull request 1 ({again['sent']['url']}) is open" in world.chat.said()
    await world.approve(2)
    assert kube.get("configmap/settings")["data"]["mode"] == "fast"

    hub.merge(1)
    assert (await world.scan()).result == "clean"
    merged = CONFIG.replace("slow", "fast").replace("'5'\n", "'9'\n  note: '@team fixes #1'\n")
    assert (hub.repository.path / "k8s/all of it.yaml").read_bytes().decode() == merged.replace(
        "\n", "\r\n"
    )
    assert TOKEN.encode() not in world.stored_bytes()


@pytest.mark.slow
async def test_each_change_has_its_own_pull_request_and_a_later_edit_is_reported(on_github, kube):
    world, hub = on_github
    twin = CONFIG.partition("---")[0].replace("name: settings", "name: twin")
    hub.repository.commit({"k8s/all of it.yaml": f"{twin}---\n{CONFIG}"})
    kube.create(twin)
    for name in ("settings", "twin"):
        kube.patch(f"configmap/{name}", {"data": {"mode": "fast", "pool": "5", "note": None}})
    await world.scan()
    for name in ("settings", "twin"):
        await accept(world, f"configmap/{name}")
    assert len(hub.pulls) == 2
    kube.patch("configmap/twin", {"data": {"mode": "faster"}})
    await world.scan()
    assert "configmap/twin has changed again since pull request 2" in world.chat.said()
    assert "+  mode: faster" in (await accept(world))["diff"]


@pytest.mark.slow
async def test_a_pull_request_that_is_closed_lets_the_fix_be_offered_again(on_github):
    world, hub = on_github
    await world.scan()
    await accept(world)
    # As after a crash between opening it and storing that.
    await world.ok(OLGA, "unmute network")
    await accept(world)
    await world.scan()
    assert len(hub.pulls) == 1 and await world.states() == ["noop", "noop"]
    hub.pulls[0]["state"] = "closed"
    await world.scan()
    assert (await world.states())[-1] == "pending"


@pytest.mark.slow
async def test_a_fix_that_depends_on_what_a_pull_request_accepts_waits(tmp_path, stack, make_world):
    def code(value):
        return f"""
terraform {{
  backend "local" {{ path = "{tmp_path}/state" }}
}}
resource "terraform_data" "pool" {{
  input = "{value}"
}}
resource "terraform_data" "app" {{
  input      = "{value}"
  depends_on = [terraform_data.pool]
}}
resource "terraform_data" "apart" {{
  input = "{value}"
}}
"""

    root, repository = Root(tmp_path / "first"), Repository(tmp_path / "origin")
    root.build(code("live"))
    repository.commit({"net/main.tf": code("new")})
    hub = await stack.enter_async_context(open_github(repository))
    (tmp_path / ".env").write_text(f"GITHUB_TOKEN={TOKEN}")
    target = root.target(extra=f'{hub.git_table()}\ndelivery = "github"')
    world = await make_world(team() + target.replace(str(root.path), "net"))
    await world.scan()
    await accept(world, "terraform_data.pool")
    assert (await world.approve(2)).plan.addresses == ["terraform_data.apart"]
    assert "terraform_data.app can't be fixed without changing" in world.chat.said()
    assert await world.refused(OLGA, "fix terraform_data.app") == "held_back"
    values = json.loads(root.run("show", "-json"))["values"]["root_module"]["resources"]
    inputs = {each["name"]: each["values"]["input"] for each in values}
    assert inputs == {"pool": "live", "app": "live", "apart": "new"}
