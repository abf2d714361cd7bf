"""Targets whose code is in a real repository."""

import asyncio
import hashlib
import hmac
import json

import aiohttp
import pytest
from aiohttp import web

from driftgate_adapters.backends._shared.repository import TargetClone
from driftgate_adapters.events.push import Webhook
from driftgate_adapters.git.settings import GitSettings
from driftgate_bot.config.load import load
from driftgate_core.errors import BackendError, Refusal
from driftgate_core.policy.schedule import next_scan
from tests.support.cluster import WEB
from tests.support.github import TOKEN, open_github
from tests.support.loopback import serving
from tests.support.programs import program
from tests.support.repository import Repository
from tests.support.world import fixed, team


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path / "origin")


def code(folder, content="welcome"):
    return f"""
terraform {{
  backend "local" {{ path = "{folder}/state" }}
}}
variable "name" {{}}
resource "local_file" "motd" {{
  filename = "{folder}/${{var.name}}"
  content  = "{content}"
}}
"""


def target(git, path="infra", name="network", extra=""):
    return f"""
[targets.{name}]
kind = "terraform"
environment = "prod"
binary = "{program("tofu")}"
path = "{path}"
{git if git.startswith("git") else f'git = {{ url = "{git}" }}'}
{extra}
"""


@pytest.mark.slow
async def test_only_a_commit_that_changes_the_plan_replaces_it(
    tmp_path, repository, make_world, stack
):
    repository.commit({"infra/main.tf": code(tmp_path, "first"), "prod.tfvars": 'name = "motd"'})
    hub = await stack.enter_async_context(open_github(repository))
    url = f"{hub.url}/team/infra.git".replace("://", f"://ana:{TOKEN}@")
    world = await make_world(team() + target(url, extra='var_files = ["prod.tfvars"]'))
    await world.scan()
    reviewed = repository.commit({"infra/main.tf": code(tmp_path)})
    assert (await world.approve()).state == "superseded"
    assert f"Commit: {reviewed[:9]} ({hub.url}/team/infra/commit/{reviewed})" in world.chat.said()
    later = repository.commit({"README.md": "Words"})
    done = await fixed(world, 2)
    assert (tmp_path / "motd").read_text() == "welcome" and done.receipt.revision.commit == later

    hub.down = True
    scanned = await world.scan()
    assert scanned.result == "error" and "git fetch failed" in scanned.error
    cache = tmp_path / ".driftgate/cache"
    assert len(list(cache.glob("git/*/HEAD"))) == 1 and not list(cache.glob("checkouts/*/*/*"))
    kept = b"".join(
        path.read_bytes()
        for path in cache.parent.rglob("*")
        if path.is_file() and "providers" not in path.parts
    )
    assert TOKEN.encode() not in kept and TOKEN not in world.chat.said()


async def test_a_state_that_would_go_with_the_checkout_is_refused(repository, make_world):
    repository.commit({"infra/main.tf": 'resource "terraform_data" "a" {}'})
    scanned = await (await make_world(team() + target("origin"))).scan()
    assert "keeps its state in its own folder" in scanned.error


async def test_a_repository_that_is_down_stops_a_scan_but_not_a_restart(kube, make_world, tmp_path):
    kube.deploy(WEB)
    text = kube.target(extra='git = { url = "nowhere" }\nrollout_timeout = "30s"')
    world = await make_world(team() + text.replace(f'path = "{kube.path}"', ""))
    assert "git fetch failed" in (await world.scan()).error
    assert (await world.run("run restart network workload=deployment/web")).state == "verified"


async def test_a_glob_whose_repository_is_down_stops_only_its_own_scans(make_world):
    world = await make_world(team() + target("gone", "envs/*"))
    assert "git fetch failed" in (await world.scan()).error


async def test_a_url_whose_host_is_in_doubt_is_not_fetched(make_world):
    world = await make_world(team() + target("http://127.0.0.1:1/SECRET@127.0.0.1:2/infra"))
    error = (await world.scan()).error
    assert "Percent-encode" in error and "SECRET" not in error


def loaded(folder, text, **options):
    (folder / "driftgate.toml").write_text(team() + text)
    return load(folder / "driftgate.toml", **options)


@pytest.mark.parametrize("in_git", [True, False])
def test_a_glob_makes_a_target_of_each_root(tmp_path, repository, in_git):
    names = ("envs/eu/main.tf", "envs/us/main.tf", "envs/docs/notes.md", "envs/.old/main.tf")
    repository.commit(dict.fromkeys([*names, "envs/eu/deeper/main.tf"], ""))
    text = target("origin", "envs/*") + target("origin", "envs/us", '"network/us"', 'every = "1h"')
    if not in_git:
        text = text.replace('git = { url = "origin" }', "").replace('"envs/', '"origin/envs/')
    targets = loaded(tmp_path, text).estate.targets
    assert {name: bool(it.every) for name, it in targets.items()} == {
        "network/eu": False,
        "network/us": True,
    }
    repository.commit({"envs/ap/main.tf": ""})
    assert "network/ap" in loaded(tmp_path, text, fetch=True).estate.targets


@pytest.mark.parametrize(
    ("text", "why"),
    [
        (lambda: target("origin", "nothing/*"), "no folder that it matches"),
        (lambda: target("origin", "../outside"), "must be inside the repository"),
        (lambda: target('git = { url = "origin", ref = "--upload-pack=x" }'), "a branch, a tag"),
        (lambda: target("origin", extra='delivery = "github"'), "token_from"),
        (lambda: '[targets.a]\nkind = "helm"\nrelease = "a"\ngit.url = "origin"', "without chart"),
    ],
)
def test_mistakes_name_their_cause(tmp_path, repository, text, why):
    repository.commit({"main.tf": ""})
    with pytest.raises(Refusal, match=why):
        loaded(tmp_path, text())


@pytest.mark.parametrize(
    ("url", "start"),
    [
        ("git@github.com:team/infra.git", "https://github.com/team/infra"),
        ("ssh://git@git.example.com:2222/a/b/c", "https://git.example.com/a/b/c"),
        ("https://me:SECRET@git.example.com:8443/a.git/", "https://git.example.com:8443/a"),
        ("/srv/git/infra.git", None),
    ],
)
def test_the_link_to_a_commit(url, start):
    assert GitSettings(url=url).link("abc") == (f"{start}/commit/abc" if start else "")


async def test_a_signed_push_rescans_just_what_it_touches(tmp_path, repository, make_world, stack):
    files = {"envs/eu/main.tf": 'source = "../../modules/net"', "envs/us/main.tf": ""}
    repository.commit(
        files | {"modules/net/main.tf": 'source = "../dns"', "modules/dns/main.tf": ""}
    )
    (repository.path / "envs/us/shared.tf").symlink_to("../../common/shared.tf")
    repository.commit({"common/shared.tf": ""})
    hub = await stack.enter_async_context(open_github(repository))
    (tmp_path / ".env").write_text(f"GITHUB_TOKEN={TOKEN}")
    text = team() + target(hub.git_table(), "envs/*")
    await asyncio.to_thread(loaded, tmp_path, text.removeprefix(team()))
    world = await make_world(text)
    hook = Webhook(world.ctx, "hush", world.app.config.file.targets, world.app.provisions)
    url = await stack.enter_async_context(serving([web.post("/push", hook.handle)]))
    project = {"clone_url": f"{hub.url}/Team/Infra.git", "default_branch": "main"}

    async def push(file, secret=b"hush", headers=None, **more):
        commits = [{"added": [], "modified": [file], "removed": []}]
        body = json.dumps(
            {"ref": "refs/heads/main", "repository": project, "commits": commits} | more
        )
        signature = "sha256=" + hmac.new(secret, body.encode(), hashlib.sha256).hexdigest()
        headers = headers or {"X-GitHub-Event": "push", "X-Hub-Signature-256": signature}
        async with aiohttp.request("POST", f"{url}/push", data=body, headers=headers) as answer:
            return (await answer.json()).get("targets", answer.status)

    eu, us, gitlab = (
        "network/eu",
        "network/us",
        {"X-Gitlab-Event": "Push Hook", "X-Gitlab-Token": "hush"},
    )
    assert await push("envs/us/main.tf", secret=b"guess") == 401
    assert await push("x", headers=gitlab | {"X-Gitlab-Token": ""}) == 401
    assert await push("x", commits=7) == 400
    assert await push("README.md") == await push("envs/us/main.tf", ref="refs/heads/other") == []
    assert await push("envs/us/main.tf", repository={"clone_url": "git@elsewhere:team/infra"}) == []
    assert await push("modules/dns/main.tf") == [eu]
    async with world.ctx.store.read() as reader:
        targets, now = world.ctx.estate.targets, world.clock.now()
        assert [next_scan(targets[it], await reader.statuses.get(it), now) for it in (eu, us)] == [
            now,
            None,
        ]
    assert await push("common/shared.tf", headers=gitlab) == [us]
    assert await push("README.md", forced=True) == [eu, us]
    assert await push("envs/us/main.tf", ref="refs/tags/main") == []
    assert await push("README.md", headers=gitlab, total_commits_count=21) == [eu, us]


async def test_a_tag_never_takes_the_place_of_the_branch(tmp_path, repository, make_world):
    old = repository.commit({"infra/main.tf": ""})
    new = repository.commit({"infra/main.tf": "# new"})
    for name in ("main", "HEAD", "v1"):
        repository.git("update-ref", f"refs/tags/{name}", old)
    refs = {"main": new, "HEAD": new, "refs/tags/main": old, "v1": old, old: old}
    tables = (f'git = {{ url = "origin", ref = "{ref}" }}' for ref in refs)
    text = "".join(target(git, name=f"t{number}") for number, git in enumerate(tables))
    world = await make_world(team() + text)
    targets = world.app.config.file.targets
    clones = [TargetClone(each, world.app.provisions[name]) for name, each in targets.items()]
    assert [await clone.fetch() for clone in clones] == list(refs.values())

    repository.git("branch", "--move", "main", "trunk")
    with pytest.raises(BackendError, match="branch “main” is gone"):
        await clones[0].fetch()
