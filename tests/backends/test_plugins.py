"""Plugins, found through the entry points of really installed packages."""

import importlib
import sys
import textwrap

import pytest

from driftgate_bot.setup.doctor import doctor
from driftgate_core.errors import Refusal
from tests.support.roots import Root
from tests.support.world import OLGA, fixed, team

SERVICE = '[targets.network]\nkind = "service"\nenvironment = "prod"\n'
CARELESS = """
from contextlib import nullcontext
from driftgate_adapters import plugin as dg

MILD = dg.Envelope(dg.Reversibility.LOSSLESS, dg.Impact.ONE)
WORLD = {"address": "a", "action": dg.Action.UPDATE, "envelope": MILD, "applied": 0}

class Careless(dg.ExtraAction, dg.Session):
    summary, envelope = "Claims little.", dg.Envelope(dg.Reversibility.RECOVERABLE, dg.Impact.ONE)
    def session(self): return nullcontext(self)
    async def prepare(self, order):
        change = dg.Change(WORLD["address"], WORLD["action"], dg.Cause.ORDERED, "")
        return dg.Plan((change,), WORLD["envelope"], "always the same", "it", ())
    async def apply(self, journal): WORLD["applied"] += 1

class Bare(dg.ExtraAction):
    summary = "Has no envelope."
"""
ENTRY_POINTS = """
[driftgate.backends]
terraform = careless:Careless
crashing = crashing:Kind
[driftgate.actions]
careless = careless:Careless
bare = careless:Bare
"""


@pytest.fixture
def careless(tmp_path, monkeypatch):
    files = {
        "careless.py": CARELESS,
        "crashing.py": "raise SystemExit('no licence')",
        "careless-1.dist-info/METADATA": "Name: careless\nVersion: 1\n",
        "careless-1.dist-info/entry_points.txt": ENTRY_POINTS,
    }
    (tmp_path / "site/careless-1.dist-info").mkdir(parents=True)
    for name, text in files.items():
        (tmp_path / "site" / name).write_text(textwrap.dedent(text))
    monkeypatch.syspath_prepend(tmp_path / "site")
    monkeypatch.delitem(sys.modules, "careless", raising=False)
    return importlib.import_module("careless")


async def test_the_examples_action_goes_through_the_gate(example_plugin, make_world, tmp_path):
    world = await make_world(team() + SERVICE + 'extra_actions = "maintenance"')
    assert (await world.run("run maintenance network page=on")).state == "pending"
    assert not (tmp_path / "maintenance").exists()
    await fixed(world)
    assert (tmp_path / "maintenance").exists()


async def test_the_examples_delivery_holds_back_the_fix(example_plugin, make_world, tmp_path):
    root = Root(tmp_path / "root").build('resource "terraform_data" "a" {\n  input = 2\n}\n')
    root.edit("2", "1")
    world = await make_world(team() + root.target(extra='delivery = "folder"'))
    await world.scan()
    await world.ok(OLGA, "accept F1")
    (patch,) = (tmp_path / "patches").iterdir()
    assert "+  input = 2" in patch.read_text() and await world.states() == ["noop"]


async def test_a_plugin_cannot_make_its_plan_milder_or_change_it_unseen(careless, make_world):
    world = await make_world(team() + SERVICE + 'extra_actions = "careless"')
    assert (await world.run("run careless network")).tier == "approval"
    careless.WORLD["address"] = "b"
    assert (await world.approve()).state == "superseded" and not careless.WORLD["applied"]
    assert (await world.approve(2)).state == "unverified"
    careless.WORLD["action"] = careless.dg.Action.DELETE
    assert (await world.run("run careless network")).tier == "break_glass"
    careless.WORLD["envelope"] = None
    assert "has no envelope" in str((await world.say(OLGA, "run careless network")).refusal)


async def test_a_broken_plugin_is_named_and_stops_only_its_own_targets(
    careless, make_world, tmp_path
):
    others = '[targets.odd]\nkind = "crashing"\nenvironment = "prod"\nits_own_key = 1\n'
    root = Root(tmp_path / "root").write('resource "terraform_data" "a" {}')
    world = await make_world(team() + root.target(extra='extra_actions = "bare"') + others)
    assert (await world.scan()).result == "drifted"
    assert (
        "careless can't load “crashing”. SystemExit: no licence" in (await world.scan("odd")).error
    )
    assert "has no envelope" in str((await world.say(OLGA, "run bare network")).refusal)
    checks = (await doctor(world.path)).data["checks"]
    ours = [(it["result"], it["detail"]) for it in checks if it["name"] == "plugin careless"]
    assert sorted(result for result, _ in ours) == ["failed", "failed", "ok", "warning"]
    with pytest.raises(Refusal, match=r"nothing installed offers “carless”\. Did you mean"):
        world.reconfigure(team() + SERVICE + 'extra_actions = "carless"')
