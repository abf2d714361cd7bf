"""Verbs that take a target take an environment."""

import pytest

from tests.support.world import OLGA, fake_estate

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
    ("words", "key", "field"),
    [
        ("scan PROD", "targets", "name"),
        ("scan prod, network", "targets", "name"),
        ("findings prod", "findings", "target"),
        ("health prod", "targets", "name"),
        ("targets prod", "targets", "name"),
        ("pending prod", "proposals", "target"),
    ],
)
async def test_an_environment_means_its_targets(estate, words, key, field):
    listed = (await estate.ok(CLI, words)).data[key]
    assert {each[field] for each in listed} == {"network", "edge"}


async def test_the_next_page_stays_in_the_environment(estate):
    for verb in ("pending", "targets", "findings"):
        reply = await estate.ok(CLI, f"{verb} prod", page_size=1)
        assert reply.message.buttons[0].command == f"{verb} prod --page 2"


async def test_a_verb_for_one_target_lists_those_of_the_environment(estate):
    for words in ("run restart prod", "unlock prod"):
        assert "one of its targets: network, edge." in str((await estate.say(CLI, words)).refusal)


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
