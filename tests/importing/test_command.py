import os
import re
import subprocess
import sys

import pytest

from driftgate_bot.config.load import load
from driftgate_bot.importing.command import import_render
from driftgate_bot.importing.writing import write_all
from driftgate_core.errors import Code, Refusal
from tests.support.loopback import serving
from tests.support.processes import cli
from tests.support.render_api import KEY, Render

SECRET = "Zq8vN3kTw6Lp"
REPOSITORY = "https://git.test/shop.git"
BLUEPRINT = f"""\
services:
  - type: web
    name: api
    runtime: node
    plan: starter
    buildCommand: NPM_TOKEN={SECRET} npm ci
    startCommand: npm start
    envVars:
      - {{key: API_KEY, value: {SECRET}}}
"""


@pytest.fixture
def blueprint(tmp_path):
    (tmp_path / "render.yaml").write_text(BLUEPRINT)
    return tmp_path / "render.yaml"


def contents(folder):
    return {path: path.read_text() if path.is_file() else "" for path in folder.rglob("*")}


async def test_an_import_writes_a_configuration_and_its_gaps_but_no_secret(tmp_path, blueprint):
    private = f"https://ana:{SECRET}@git.test/shop.git"
    words = ("import", "render", "render.yaml", "--host", "127.0.0.1", "--repository", private)

    ran = await cli(tmp_path, "--config", "new/ops.toml", *words, "--json")

    assert ran.code == 0, ran
    gaps = {(gap["category"], gap["subject"]) for gap in ran.json["gaps"] if gap["detail"]}
    assert gaps >= {("unsupported", "api.plan"), ("action", "--repository")}
    assert "api" in load(tmp_path / "new/ops.toml").estate.targets
    report = (tmp_path / "new/IMPORT-GAPS.md").read_text()
    assert all(f"`{subject}`" in report for _, subject in gaps)
    assert all((tmp_path / "new" / name).is_file() for name in ran.json["files"])
    assert SECRET not in repr([ran, contents(tmp_path / "new")])


async def test_a_workspace_is_imported_with_the_key_from_the_environment(tmp_path):
    render = Render()
    render.service("api", env={"NOTE": SECRET})
    words = ("import", "render", "--host", "127.0.0.1", "--repository", REPOSITORY)
    async with serving(render.routes) as url:
        env = {"RENDER_API_KEY": KEY, "RENDER_API_URL": f"{url}/v1"}
        ran = await cli(tmp_path, *words, env=env)

    assert ran.code == 0, ran
    assert ran.out.index("Read 1 service") < ran.out.index("api.plan") < ran.out.index("\nNext")
    assert "api" in load(tmp_path / "driftgate.toml").estate.targets
    assert (tmp_path / re.search(r"Copy (\S+) to .env", ran.out)[1]).is_file()
    everything = repr([ran, contents(tmp_path)])
    assert SECRET not in everything
    assert KEY not in everything


@pytest.mark.parametrize(
    ("name", "links_to"),
    [
        ("driftgate.toml", None),
        ("driftgate.toml", "missing"),
        ("IMPORT-GAPS.md", None),
        ("ansible", None),
        ("ansible", "elsewhere"),
    ],
)
def test_anything_in_the_way_stops_the_whole_import(tmp_path, blueprint, name, links_to):
    (tmp_path / "elsewhere").mkdir()
    if links_to:
        (tmp_path / name).symlink_to(links_to)
    else:
        (tmp_path / name).write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(Refusal, match=f"already has {name},"):
        import_render(tmp_path / "driftgate.toml", blueprint, "127.0.0.1", REPOSITORY, None)
    assert contents(tmp_path) == before


def test_a_write_that_fails_takes_back_the_others(tmp_path):
    # The first file stands where the last needs a folder.
    with pytest.raises(Refusal, match="Nothing was written"):
        write_all(tmp_path / "new", {"a/b": "", "c": "", "a/b/c": ""})
    assert not (tmp_path / "new").exists()


def test_only_scripts_are_executable(tmp_path):
    write_all(tmp_path, {"run": "#!/bin/sh\n", "notes": "#\n"})
    assert [os.access(tmp_path / name, os.X_OK) for name in ("run", "notes")] == [True, False]


@pytest.mark.parametrize(
    ("host", "repository"),
    [("a b", REPOSITORY), ("-oX", REPOSITORY), (f"a:{SECRET}@b", REPOSITORY), ("web1", "--x")],
)
def test_a_bad_host_or_repository_is_refused(tmp_path, blueprint, host, repository):
    with pytest.raises(Refusal) as raised:
        import_render(tmp_path / "driftgate.toml", blueprint, host, repository, None)
    assert raised.value.code is Code.USAGE
    assert SECRET not in str(raised.value)


def test_other_commands_load_none_of_the_importer():
    script = "import sys, driftgate_bot.cli; sys.exit('driftgate_bot.importing' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
