"""Plugins, found through the entry points of really installed packages."""

import importlib
import sys
from dataclasses import replace

import pytest

from driftgate_bot.setup.doctor import doctor
from driftgate_core.errors import NoPlan, Refusal
from tests.support.fakes import Unrecorded
from tests.support.policies import policy, reload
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
# It uses only what the first release's guide to plugins says. Never adapt it to a later change.
FROM_THE_GUIDE = """
from contextlib import asynccontextmanager
from driftgate_adapters.plugin import (
    Action, BackendError, Cause, Change, Delivery, Diff, Envelope, ExtraAction, FilePath, Impact,
    Journal, Order, Parameter, Parcel, Plan, Provisions, Reversibility, Sent, Session, Step,
    Survey, TargetSettings, Unsettled,
)

ENVELOPE = Envelope(Reversibility.RECOVERABLE, Impact.ONE)

class Writing(Session):
    def __init__(self, path, wanted, provisions: Provisions):
        self.path, self.wanted, self.digest = path, wanted, provisions.digest

    def planned(self, cause):
        if not self.path.exists():
            raise BackendError("The sign is gone.")
        if (live := self.path.read_text()) == self.wanted:
            return None
        diff = Diff("text", live, self.wanted)
        change = Change("sign", Action.UPDATE, cause, self.digest(self.wanted), (diff,))
        return Plan((change,), ENVELOPE, self.digest(diff), "the sign", ("Write it back.",))

    async def plan(self, only=()):
        return Survey(self.planned(Cause.OUTSIDE), frozenset(["sign"]))

    async def apply(self, journal: Journal):
        self.path.write_text(self.wanted)
        journal.step("sign", Step.DONE)

class Backend:
    def __init__(self, *args): self.args = args
    @asynccontextmanager
    async def session(self): yield Writing(*self.args)

class Sign(TargetSettings):
    file: FilePath
    text: str
    def backend(self, provisions): return Backend(self.file, self.text, provisions)
    async def checkup(self, provisions): return "a sign"

class Painting(Writing):
    async def prepare(self, order: Order):
        self.wanted = order.args["colour"]
        return self.planned(Cause.ORDERED)

    async def settle(self):
        if self.path.read_text() == "invisible":
            raise Unsettled("Nothing can be read.")

class Paint(ExtraAction):
    summary, envelope = "Paints the wall.", ENVELOPE
    parameters = (Parameter("colour", "a colour", "red", ("red", "invisible")),)
    @asynccontextmanager
    async def session(self):
        yield Painting(self.provisions.folder / "wall", "", self.provisions)

class Nowhere(Delivery):
    async def send(self, parcel: Parcel): return Sent("nowhere", "", parcel.name)
    async def is_open(self, ticket): return False
"""
GUIDE_ENTRY_POINTS = """
[driftgate.backends]
sign = guided:Sign
[driftgate.actions]
paint = guided:Paint
[driftgate.deliveries]
nowhere = guided:Nowhere
"""
SIGN = """
[targets.network]
kind = "sign"
environment = "prod"
file = "sign"
text = "open"
extra_actions = ["paint"]
delivery = "nowhere"

[runbooks.scribble]
description = "Write on the sign"
targets = "network"
reversibility = "lossless"
impact = "one"
steps = [{ run = ["cp", "wall", "sign"] }]
verify = [{ run = ["cmp", "wall", "sign"] }]
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    def package(name, entry_points, **modules):
        info = tmp_path / f"site/{name}-1.dist-info"
        info.mkdir(parents=True)
        (info / "METADATA").write_text(f"Name: {name}\nVersion: 1\n")
        (info / "entry_points.txt").write_text(entry_points)
        for module, source in modules.items():
            (tmp_path / f"site/{module}.py").write_text(source)
        monkeypatch.syspath_prepend(tmp_path / "site")
        monkeypatch.delitem(sys.modules, name, raising=False)
        return importlib.import_module(name)

    return package


@pytest.fixture
def careless(install):
    crashing = "raise SystemExit('no licence')"
    return install("careless", ENTRY_POINTS, careless=CARELESS, crashing=crashing)


@pytest.fixture
async def guided(install, make_world, tmp_path):
    """A world whose `network` target is a sign, beside a wall."""
    install("guided", GUIDE_ENTRY_POINTS, guided=FROM_THE_GUIDE)
    (tmp_path / "sign").write_text("open")
    (tmp_path / "wall").write_text("grey")
    return await make_world(team(top="verify_waits = []") + SIGN)


async def test_a_kind_written_from_the_guide_scans_and_fixes(guided, tmp_path):
    assert (await guided.scan()).result == "clean"
    (tmp_path / "sign").write_text("closed")
    assert (await guided.scan()).result == "drifted"
    await fixed(guided)
    assert (tmp_path / "sign").read_text() == "open"
    (tmp_path / "sign").unlink()
    assert (await guided.scan()).error == "The sign is gone."


async def test_an_action_written_from_the_guide_is_verified_by_its_settle(guided, tmp_path):
    await guided.run("run paint network colour=red")
    await fixed(guided)
    assert (tmp_path / "wall").read_text() == "red"
    await guided.run("run paint network colour=invisible")
    unseen = await guided.approve(2)
    assert (unseen.state, unseen.receipt.error) == ("unverified", "Nothing can be read.")


async def test_a_runbook_sees_a_plugins_target_as_a_scan_does(guided):
    assert (await guided.run("run scribble network")).state == "verified"
    assert [finding.address for finding in await guided.findings()] == ["sign"]
    async with guided.ctx.tools["network"].actions["scribble"].session() as session:
        assert await session.survey() == replace((await guided.scan()).survey, began_at=None)


async def test_only_the_newest_plan_can_be_applied_and_only_once(guided, tmp_path):
    (tmp_path / "sign").write_text("closed")
    async with guided.session() as session:
        older, newer = [(await session.plan()).prepared for _ in range(2)]
        with pytest.raises(NoPlan):
            await older.apply(Unrecorded())
        assert (tmp_path / "sign").read_text() == "closed"
        await newer.apply(Unrecorded())
        with pytest.raises(NoPlan):
            await newer.apply(Unrecorded())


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


@pytest.mark.slow
async def test_a_policy_checks_a_plugins_fixes_and_actions(guided, tmp_path):
    no_colour = policy("deny", ["sh", "-c", "! grep -q -w -e closed -e red"])
    reload(guided, guided.path.read_text() + no_colour)
    (tmp_path / "sign").write_text("closed")
    await guided.scan()
    await guided.run("run paint network colour=red")
    assert [each.plan.denied_by for each in await guided.proposals()] == [["rules"], ["rules"]]
