"""People's words for the verbs."""

import pytest

from driftgate_core.commands.dispatch import parse
from driftgate_core.commands.synonyms import NEAREST_VERB
from driftgate_core.commands.verbs import VERBS
from tests.support.world import ANA, OLGA, STAGING


async def advice(world, words, **extra):
    reply = await world.say(ANA, words, **extra)
    assert reply.refusal, words
    return str(reply.refusal)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("undo 6", "revert 6"),
        ("Roll back #6", "revert #6"),
        ("ROLLBACK 6", "revert 6"),
        ("reject 6 not tonight", "decline 6 not tonight"),
        ("stop 6", "cancel 6"),
        ("silence F4 2h noisy", "snooze F4 2h noisy"),
        ("ack F4", "take F4"),
        ("unsilence F4", "unmute F4"),
        ("undo --help", "help revert"),
    ],
)
def test_a_clear_word_is_its_verb(typed, meant):
    assert parse(typed) == parse(meant)


def test_no_synonym_hides_a_verb():
    assert not NEAREST_VERB.keys() & VERBS.keys()


@pytest.mark.slow
async def test_no_word_approves(world):
    await world.drift()
    for word in (each for each, verb in NEAREST_VERB.items() if verb == "approve"):
        for rest in ("", " 1", " #1", " network", " 1 2h"):
            assert "“approve 1”" in await advice(world, word + rest)
    assert not (await world.proposal()).votes


async def test_a_bare_stop_names_what_it_could_stop_and_stops_nothing(world):
    await world.drift()
    await world.ok(ANA, "approve 1")
    async with world.running():
        for words in ("stop", "STOP!", "stop network", "abort prod"):
            said = await advice(world, words)
            assert "“cancel 1” stops #1 on network" in said and "“freeze prod 1h”" in said
        assert "#1" not in await advice(world, "stop", channel=STAGING)
        assert "no proposal #1" in await advice(world, "retry 1", channel=STAGING)
    assert (await world.proposal()).state == "verified"


async def test_retry_gives_the_command_that_proposes_it_again(world):
    await world.drift()
    assert "is waiting for approval" in await advice(world, "retry 1")
    await world.ok(ANA, "reject 1 not tonight")
    assert "was declined. “fix network” proposes it again" in await advice(world, "retry 1")
    assert "“fix network”" in await advice(world, "try again #1")
    assert await world.states() == ["declined"]


async def test_silence_with_no_duration_offers_both_ways(world):
    await world.drift()
    said = await advice(world, "silence f1")
    assert "“snooze F1 2h”" in said and "“mute F1”" in said
    assert "“unmute F1”" in await advice(world, "undo F1")


async def test_a_misspelt_synonym_is_suggested_and_help_explains_one(world):
    assert "Did you mean “rollback”?" in await advice(world, "rolback 1")
    assert (await world.ok(OLGA, "help undo")).data["verbs"][0]["name"] == "revert"
