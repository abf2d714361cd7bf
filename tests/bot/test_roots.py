"""The roots and units that a `*` stands for: finding them, naming them and following them."""

import asyncio
import os
import shutil
import tomllib
from contextlib import nullcontext

import pytest
from aiohttp import web

from driftgate_bot.config.load import load
from driftgate_bot.server.roots import RootFinder
from driftgate_bot.server.serve import Server
from driftgate_bot.server.server_role import ServerRole
from driftgate_bot.setup.init import init
from driftgate_core.errors import Refusal
from tests.support.repository import Repository
from tests.support.world import team

UNIT = 'include { path = find_in_parent_folders() }\nterraform { source = "%s" }'


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def table(path, kind="terragrunt", extra=""):
    return f'{team()}\n[targets.live]\nkind = "{kind}"\npath = "{path}"\n{extra}'


def targets(folder, text):
    (folder / "driftgate.toml").write_text(text)
    return {name: each.path for name, each in load(folder / "driftgate.toml").file.targets.items()}


@pytest.mark.parametrize("extra", ["", 'git = { url = "." }'])
def test_two_stars_find_units_at_any_depth(tmp_path, extra):
    folders = ("", "a/", "eu/prod/b/", "a/.terragrunt-cache/x/")
    write(tmp_path, {f"live/{folder}terragrunt.hcl": "" for folder in folders})
    write(tmp_path, {"live/c/not-terragrunt.hcl": "", "live/d/main.tf": ""})
    Repository(tmp_path).commit()
    assert [*targets(tmp_path, table("live/**", extra=extra))] == ["live/a", "live/eu/prod/b"]
    assert [*targets(tmp_path, table("live/*/*/*", extra=extra))] == ["live/eu/prod/b"]


@pytest.mark.parametrize(
    ("text", "why"),
    [
        (table("live/**", "terraform"), "one \\* for each level"),
        (table("live/a**"), "whole folders"),
        (table("live/*", extra='var_files = ["a"]'), "inputs or extra_arguments"),
    ],
)
def test_mistakes_say_what_to_write(tmp_path, text, why):
    with pytest.raises(Refusal, match=why):
        targets(tmp_path, text)


def test_every_folder_gets_a_name_of_its_own(tmp_path):
    long = "production-account/eu-central-1/payments/services/"
    odd = ["eu copy", "EU", "München", "東京", "大阪", os.fsdecode(b"caf\xe9"), "@here", "a*b"]
    folders = ["eu", "eu-copy", *odd, f"{long}api", f"other-{long}api"]
    write(tmp_path, {f"live/{folder}/terragrunt.hcl": "" for folder in folders})
    found = targets(tmp_path, table("live/**"))
    assert sorted(found.values()) == sorted(tmp_path / "live" / folder for folder in folders)
    assert found["live/eu-copy"].name == "eu-copy" and found["live/Munchen"].name == "München"
    assert sum("/payments/services/api-" in name for name in found) == 2
    for name in found:
        assert targets(tmp_path, f'{team()}\n[targets."{name}"]\nkind = "terragrunt"\npath = "x"')


@pytest.mark.parametrize("extra", ["", 'git = { url = "infra" }'])
async def test_a_server_follows_new_and_removed_roots(tmp_path, make_world, extra):
    repository = Repository(tmp_path / "infra")
    repository.commit({"live/old/main.tf": ""})
    text = table("live/*" if extra else "infra/live/*", "terraform", extra)
    world = await make_world(text)
    server = Server(world.app, ServerRole(), nullcontext)
    await server.follow_roots()
    assert server.app is world.app

    shutil.rmtree(repository.path / "live/old")
    repository.commit({"live/new/main.tf": ""})
    # An edit to the file takes a reload, which a person asks for.
    world.path.write_text(text.replace("targets.live", "targets.half-edited"))
    await server.follow_roots()
    assert [*server.loops.ctx.estate.targets] == [*server.loops.ctx.tools] == ["live/new"]

    shutil.rmtree(repository.path / "live/new")
    repository.commit()
    await server.follow_roots()
    assert not server.loops.ctx.estate.targets


async def test_a_push_makes_a_server_look_at_once():
    looked = asyncio.Event()

    async def look():
        looked.set()

    async def accept(_request):
        return web.Response()

    finder = RootFinder(look)
    running = asyncio.create_task(finder.run())
    await finder.after(accept)(None)
    await asyncio.wait_for(looked.wait(), 5)
    running.cancel()


def written_by_init(folder, files):
    write(folder, files)
    init(folder / "driftgate.toml")
    load(folder / "driftgate.toml")
    tables = tomllib.loads((folder / "driftgate.toml").read_text())["targets"].values()
    return {each["path"]: (each["kind"], each.get("environment")) for each in tables}


def test_init_writes_a_pattern_for_each_environment_and_no_target_for_modules(tmp_path):
    files = {
        "live/terragrunt.hcl": "remote_state {}",
        "live/prod/db/terragrunt.hcl": UNIT % "../../../catalog//db",
        "live/prod/db/moved.tf": "",
        "live/prod/web/terragrunt.hcl": UNIT % "${get_repo_root()}/parts/${local.name}",
        "live/dev/db/terragrunt.hcl": UNIT % "git::https://example.com/m.git//network?ref=v1",
        "catalog/db/main.tf": 'terraform {\n  backend "s3" {}\n}',
        "parts/web/main.tf": "",
        "network/main.tf": 'terraform {\n  backend "s3" {\n    bucket = "b"\n  }\n}',
    }
    assert written_by_init(tmp_path, files) == {
        "live/dev/*": ("terragrunt", "dev"),
        "live/prod/*": ("terragrunt", "prod"),
        "network": ("terraform", None),
    }
    assert "#   catalog/db\n" in (tmp_path / "driftgate.toml").read_text()


def test_init_keeps_units_apart_that_are_environments(tmp_path):
    files = {f"app/{name}/terragrunt.hcl": UNIT % "../../modules/app" for name in ("dev", "prod")}
    assert written_by_init(tmp_path, files) == {
        "app/dev": ("terragrunt", "dev"),
        "app/prod": ("terragrunt", "prod"),
    }
