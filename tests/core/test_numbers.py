"""A number means what the person saw, and a button acts on what its card shows."""

import io
import re
import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.console import Console

from driftgate_adapters.chat.terminal import render
from driftgate_core import finding_lists
from driftgate_core.commands.completion import complete
from driftgate_core.commands.verbs import VERBS
from driftgate_core.messages.message import Button, Message
from driftgate_core.model.actor import Actor, Origin
from tests.support.world import ANA, OLGA, STAGING

CLI = "cli:ana"


@pytest.fixture
async def crossed(world):
    """#1 shows F1 and F2 on sandbox. #2 shows F3 on network."""
    world.infra["sandbox"].live |= {"a": "2", "b": "2"}
    await world.scan("sandbox")
    await world.drift()
    return world


async def suppressed(world):
    async with world.ctx.store.read() as reader:
        return [
            (it.target, it.address)
            for it in await reader.suppressions.on_targets(world.ctx.estate.targets)
        ]


def button(message, label):
    return next(each.command for each in message.buttons if each.label.startswith(label))


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("#2", [("network", "a")]),
        ("F2", [("sandbox", "b")]),
        ("f2,", [("sandbox", "b")]),
        ("F1-F2", [("sandbox", "a"), ("sandbox", "b")]),
        ("3", [("network", "a")]),
    ],
)
async def test_a_hash_is_a_proposal_and_an_f_a_finding(crossed, typed, expected):
    await crossed.ok(CLI, f"snooze {typed} 1d")
    assert await suppressed(crossed) == expected


async def test_a_bare_number_that_could_be_either_names_both(crossed):
    for command in ("mute 2", "snooze 2 1d", "unmute 2", "dismiss 2", "accept 2"):
        refusal = (await crossed.say(CLI, command)).refusal
        assert refusal.code == "ambiguous" and str(refusal).endswith(
            "Say “'#2'” for the proposal on network, or “F2” for the finding about b on sandbox."
        )
    assert await suppressed(crossed) == []


async def test_a_refusal_names_nothing_from_another_channel(crossed):
    assert "sandbox" not in str((await crossed.say(ANA, "mute 2")).refusal)
    assert await crossed.refused(ANA, "mute #2", channel=STAGING) == "not_found"


async def test_fix_only_proposes_so_its_bare_number_is_a_finding(crossed):
    for word, target in (("2", "sandbox"), ("#2", "network")):
        assert (await crossed.ok(CLI, f"fix {word}")).data["proposal"]["target"] == target


async def test_a_finding_is_never_taken_for_a_proposal(world):
    await world.drift()
    for verb in ("approve", "decline", "cancel", "break-glass", "revert", "resume"):
        refusal = (await world.say(ANA, f"{verb} F1", thread="1")).refusal
        assert str(refusal) == "F1 is a finding, and this takes a proposal. It is on the card #1."
    assert await world.states() == ["pending"]


async def test_a_target_named_like_a_finding_does_not_catch_its_button(make_world):
    world = await make_world(network='[targets.f1]\nkind = "terraform"\npath = "f"')
    await world.drift()
    await world.ok(ANA, "mute F1")
    assert await suppressed(world) == [("network", "a")]


async def test_completing_a_hash_offers_cards(crossed):
    finding = VERBS["mute"].params[0]
    offered = await complete(crossed.ctx, Actor(CLI), Origin(), finding, "#2")
    assert [each.value for each in offered] == ["#2"]


@pytest.mark.parametrize("label", ["Mute", "Snooze"])
async def test_a_partial_cards_button_suppresses_only_its_part(world, label):
    await world.drift(a="2", b="2")
    await world.run("fix a")
    form = (await world.ok(OLGA, button(world.chat.top()[-1], label), clicked=True)).form
    await world.ok(OLGA, form.command, answers={"duration": "1d"})
    assert await suppressed(world) == [("network", "a")]


async def test_an_old_cards_button_leaves_newer_drift_alone(world):
    await world.drift(a="2")
    mute = button(world.chat.top()[0], "Mute")
    await world.drift(a="3")
    refusal = (await world.say(OLGA, mute)).refusal
    assert refusal.code == "wrong_plan" and "show #2" in str(refusal)
    await world.drift(a="2", b="2")
    await world.ok(OLGA, mute)
    assert await suppressed(world) == [("network", "a")]


async def test_the_safe_button_proposes_no_more_than_its_card_shows(world):
    world.network.declared |= {"b": None, "c": "1"}
    await world.drift(a="2", c="2")
    await world.run("fix a b")
    assert (await world.run(button(world.chat.top()[-1], "Propose"))).plan.addresses == ["a"]


async def test_the_buttons_of_a_notice_and_of_a_mute_name_their_findings(make_world):
    world = await make_world(network='mode = "observe"')
    world.network.declared["c"] = world.network.live["c"] = "1"
    await world.drift(a="2", b="2")
    mute = button(world.chat.top()[0], "Mute")
    await world.drift(c="2")
    unmute = button((await world.ok(OLGA, mute)).message, "Unmute")
    assert await suppressed(world) == [("network", "a"), ("network", "b")]
    await world.ok(OLGA, "mute c")
    await world.ok(OLGA, unmute)
    assert await suppressed(world) == [("network", "c")]


async def test_the_commands_that_a_shell_is_shown_work_there(world):
    world.network.declared["b"] = None
    await world.drift()
    console = Console(record=True, width=200, file=io.StringIO())
    console.print(render.message(world.chat.top()[0], "driftgate "))
    typed = re.search("safe change: driftgate (.*)", console.export_text())[1]
    reply = await world.ok(CLI, tuple(shlex.split(typed, comments=True)))
    assert [each["address"] for each in reply.data["proposal"]["changes"]] == ["a"]


def test_a_shell_is_shown_the_words_that_follow_a_buttons_digest():
    button = Button("Approve all alike…", "approve 7 --plan 39fd786c1e22 --alike")
    console = Console(record=True, width=200, file=io.StringIO())
    console.print(render.message(Message(buttons=(button,)), "driftgate "))
    assert "driftgate approve 7 --alike" in console.export_text()


@settings(derandomize=True, database=None, deadline=None)
@given(st.sets(st.integers(1, 20), min_size=1))
def test_a_list_of_findings_reads_back_as_written(numbers):
    word = finding_lists.write(numbers)
    assert [number for each in finding_lists.read(word) for number in each] == sorted(numbers)
