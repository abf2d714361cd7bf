"""Verbs that take a target take an environment."""

import pytest

from tests.support.fakes import words
from tests.support.world import OLGA, STAGING, fake_estate

pytestmark = pytest.mark.slow
CLI = "cli:ana"
MORE = '[targets.{name}]\nkind = "terraform"\nenvironment = "{environment}"\npath = "{name}"\n'


@pytest.fixture
async def estate(make_world, tmp_path):
    """Prod has network and edge, and staging has sandbox. All have drifted."""
    (tmp_path / "edge").mkdir()
    world = await make_world(fake_estate() + MORE.format(name="edge", environment="prod"))
    world.fake_backends()
    for infra in world.infra.values():
        infra.live["a"] = "2"
    await world.ok(CLI, "scan")
    return world


@pytest.mark.parametrize(
    ("typed", "key", "field"),
    [
        ("scan PROD", "targets", "name"),
        ("scan prod, network", "targets", "name"),
        ("findings prod", "findings", "target"),
        ("health prod", "targets", "name"),
        ("targets prod", "targets", "name"),
        ("pending prod", "proposals", "target"),
    ],
)
async def test_an_environment_means_its_targets(estate, typed, key, field):
    listed = (await estate.ok(CLI, typed)).data[key]
    assert {each[field] for each in listed} == {"network", "edge"}


async def test_the_next_page_stays_in_the_environment(estate):
    for verb in ("pending", "targets", "findings"):
        reply = await estate.ok(CLI, f"{verb} prod", page_size=1)
        assert reply.message.buttons[0].command == f"{verb} prod --page 2"


async def test_a_verb_for_one_target_lists_those_of_the_environment(estate):
    for typed in ("run restart prod", "unlock prod"):
        assert "one of its targets: network, edge." in str((await estate.say(CLI, typed)).refusal)


async def test_an_environment_of_another_channel_is_not_found(estate):
    for verb in ("scan", "findings", "pending", "run restart"):
        refusal = (await estate.say(OLGA, f"{verb} staging")).refusal
        assert refusal.code == "not_found" and "sandbox" not in str(refusal)


async def test_a_target_wins_over_an_environment_of_its_name(make_world, tmp_path):
    (tmp_path / "prod").mkdir()
    world = await make_world(fake_estate() + MORE.format(name="prod", environment="staging"))
    assert [each["name"] for each in (await world.ok(CLI, "targets prod")).data["targets"]] == [
        "prod"
    ]


async def states(world):
    listed = (await world.ok(CLI, "findings")).data["findings"]
    return {each["target"]: each["state"] for each in listed}


async def test_an_environment_is_snoozed_and_unmuted_and_fixed(estate):
    await estate.ok(CLI, "snooze prod 2h")
    assert await states(estate) == {"network": "snoozed", "edge": "snoozed", "sandbox": "open"}
    await estate.ok(CLI, "unmute prod")
    assert set((await states(estate)).values()) == {"open"}
    results = (await estate.ok(CLI, "fix prod")).data["results"]
    assert {each["proposal"]["target"] for each in results} == {"network", "edge"}


async def test_several_findings_are_each_judged_and_each_channel_hears_of_its_own(estate):
    reply = await estate.say(CLI, "mute f1, F99 F2 and F3 known issue")
    results = [(each["id"], each["ok"]) for each in reply.data["results"]]
    assert results == [(1, True), (99, False), (2, True), (3, True)] and reply.failed
    assert set((await states(estate)).values()) == {"muted"}
    await estate.flush()
    assert "sandbox" not in estate.chat.said() and "known issue" in estate.chat.said()
    assert "network" not in estate.chat.said(STAGING)
    assert not (await estate.ok(CLI, "unmute F1 F2 F3")).failed
    assert set((await states(estate)).values()) == {"open"}


async def test_a_list_leaves_alone_the_targets_where_the_role_is_missing(estate):
    shared = estate.path.read_text().replace("CSTAGING", "CPROD")
    prod = "[environments.prod]"
    estate.reconfigure(shared.replace(prod, f'{prod}\nroles.operators = ["bob"]'))
    reply = await estate.say(OLGA, "snooze F1-F3 1h")
    assert reply.failed and "network refused" in words(reply.message)
    assert await states(estate) == {"network": "open", "edge": "open", "sandbox": "snoozed"}
    assert await estate.refused(OLGA, "mute prod") == "forbidden"


async def test_muting_several_on_one_target_plans_the_rest_once(world):
    await world.drift(a="2", b="2", c="2")
    await world.ok(OLGA, "mute F1 F2")
    assert len(await world.proposals()) <= 2
