"""Several IDs in one command."""

import asyncio

import pytest

from driftgate_core.commands.dispatch import parse
from driftgate_core.errors import Refusal
from driftgate_core.workflows.approval import decide
from tests.core.test_intake import Replica
from tests.support.world import ANA, BOB, STAGING


@pytest.mark.parametrize(
    ("typed", "ids", "reason"),
    [
        ("decline 41 42 43", "41 42 43", ""),
        ("decline 41, 42 and 43.", "41 42 43", ""),
        ("decline 41,42 not now", "41 42", "not now"),
        ("decline #41 #42 not now", "#41 #42", "not now"),
        ("decline 41 42 “not now”", "41 42", "not now"),
        (("decline", "41", "42", "not now"), "41 42", "not now"),
        ("decline 41 42 --reason wrong", "41 42", "wrong"),
        ("decline 41 --reason 2 replicas are right", "41", "2 replicas are right"),
        ('decline 41 "2 replicas are right"', "41", "2 replicas are right"),
        ("decline #41 #42 3 are right", "#41 #42", "3 are right"),
        ("decline 41 and never again", "41", "and never again"),
    ],
)
def test_ids_are_told_from_the_reason(typed, ids, reason):
    args = parse(typed)[1]
    assert (" ".join(args["id"]), " ".join(args.get("reason", []))) == (ids, reason)


@pytest.mark.parametrize(
    "typed",
    ["decline 41 2 replicas are right", "decline #41, 2 are right", "decline 41 #42 replaces it"],
)
def test_a_number_that_may_start_the_reason_is_asked_about(typed):
    with pytest.raises(Refusal, match="--reason") as caught:
        parse(typed)
    assert caught.value.code == "ambiguous"


def test_a_form_field_takes_several_and_break_glass_never_does():
    assert parse("approve", {"id": "41, #42"})[1] == {"id": ["41", "#42"]}
    with pytest.raises(Refusal, match="one number at a time"):
        parse("break-glass 1 2 --reason now")


async def two_cards(world):
    await world.drift()
    world.infra["sandbox"].live["a"] = "2"
    await world.scan("sandbox")


async def test_each_is_judged_on_its_own(world):
    await two_cards(world)
    reply = await world.ok(ANA, "approve 9 2 1 #1")
    results = reply.data["results"]
    assert [(each["id"], each["ok"]) for each in results] == [(9, False), (2, False), (1, True)]
    assert results[0]["error"]["code"] == "not_found"
    assert (reply.failed, reply.started) == (True, (1,))
    assert [each.event for each in await world.events()].count("refused") == 2
    assert await world.states() == ["approved", "pending"]
    assert "results" not in (await world.ok(BOB, "decline 2", channel=STAGING)).data


async def test_a_command_that_is_cut_short_says_what_is_left(world, monkeypatch):
    await world.drift(a="2", b="2")
    await world.ok(ANA, "fix a")
    approve = decide.approve

    async def dies_at_the_second(ctx, actor, number, when):
        if number == 2:
            raise asyncio.CancelledError
        return await approve(ctx, actor, number, when)

    with monkeypatch.context() as patch:
        patch.setattr(decide, "approve", dies_at_the_second)
        await Replica(world).receive("approve 9 1 2")
    second = Replica(world)
    await second.catch_up()
    assert "Done: #1. Refused: #9. Not begun, so send again: #2." in second.told[0]
    assert [each.event for each in await world.events()].count("vote") == 1
