import inspect
import pkgutil
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driftgate_core.commands import handlers
from driftgate_core.commands.dispatch import parse
from driftgate_core.commands.handler import handler_of
from driftgate_core.commands.verbs import VERBS
from driftgate_core.errors import Refusal
from tests.support.fakes import words
from tests.support.world import ANA


@pytest.mark.parametrize(
    "typed",
    [
        'break-glass 4 --reason "db is down" --confirm db.prod',
        "  Break-Glass   4\xa0--reason db is down --confirm db.prod\r\n",
        "break-glass 4 —reason “db is down” —confirm db.prod",
        "break_glass 4 --CONFIRM=db.prod --reason='db is down'",
        "\ufeffbreak-glass --confirm `db.prod` 4 –reason db is\ndown",
        "`/driftgate break-glass 4 --reason db is down --confirm db.prod`",
        ("break-glass", "4", "--reason", "db is down", "--confirm", "db.prod"),
    ],
)
def test_a_command_means_the_same_however_it_is_typed(typed):
    verb, args = parse(typed)
    assert verb.name == "break-glass"
    assert {name: " ".join(value) for name, value in args.items()} == {
        "id": "4",
        "reason": "db is down",
        "confirm": "db.prod",
    }


@pytest.mark.parametrize(
    ("typed", "args"),
    [
        ("decline 4 don't, it's Ana’s", {"id": ["4"], "reason": ["don't,", "it's", "Ana's"]}),
        ("decline not now —really", {"reason": ["not", "now", "—really"]}),
        ('decline 4 "--plan x"', {"id": ["4"], "reason": ["--plan x"]}),
        ("fix aws_s3.b[“logs”]", {"finding": ['aws_s3.b["logs"]']}),
        ('fix aws_s3.b["my logs"] 7', {"finding": ['aws_s3.b["my logs"]', "7"]}),
    ],
)
def test_free_text_and_addresses_survive(typed, args):
    assert parse(typed)[1] == args


@pytest.mark.parametrize(
    ("typed", "code", "said"),
    [
        ("aprove 1", "unknown_verb", "Did you mean “approve”?"),
        ("cancel 1 now", "usage", "one word too many"),
        ("approve one", "usage", "isn't a proposal's number"),
        ("approve ²", "usage", "isn't a proposal's number"),
        ("approve " + "9" * 30, "usage", "isn't a proposal's number"),
        ("approve", "usage", "Which proposal?"),
        ("approve 7", "not_found", "no proposal #7"),
        ("approve 1 --plan", "usage", "is missing"),
        ("break-glass 1 --reasn x", "usage", "Did you mean “--reason”?"),
        ("scan netwrok", "not_found", "Did you mean “network”?"),
        ("scan network --safe", "usage", "has no option"),
        ("fix", "usage", "FINDING… is missing"),
        ("findings --page 0", "usage", "from 1 up"),
        ("status " + "x" * 4000, "usage", "4,000 characters"),
    ],
)
async def test_a_mistake_is_named_and_nothing_runs(world, typed, code, said):
    await world.drift()
    reply = await world.say(ANA, typed)
    assert reply.refusal.code == code and said in str(reply.refusal)
    assert await world.states() == ["pending"]


@pytest.mark.parametrize("typed", ["APPROVE #1", "approve 1.", "approve"])
async def test_ids_as_people_write_them(world, typed):
    await world.drift()
    await world.ok(ANA, typed, thread="1")
    assert await world.states() == ["approved"]


async def test_paging_reaches_every_item_once(world):
    world.network.declared |= {f"r{number}": "1" for number in range(40)}
    await world.scan()
    seen, command = [], "findings network"
    while command:
        reply = await world.ok(ANA, command)
        seen += [each["id"] for each in reply.data["findings"]]
        command = {it.label: it.command for it in reply.message.buttons}.get("Next page")
    assert seen == list(range(1, 41))
    assert len((await world.ok(ANA, "findings", page_size=None)).data["findings"]) == 40


async def test_help_covers_every_verb(world):
    overview = words((await world.ok("slack:UANYONE", "")).message)
    for name, verb in VERBS.items():
        assert name in overview
        assert verb.usage in words((await world.ok(ANA, f"{name} --help")).message)


async def test_control_characters_are_spelled_out(world):
    await world.drift()
    await world.ok(ANA, ("decline", "1", "\x1b[2J\u202e\udcff"))
    assert r"\x1b[2J\u202e\udcff" in words((await world.ok(ANA, "history 1")).message)


@settings(derandomize=True, database=None, deadline=None)
@given(st.sampled_from(list(VERBS)), st.text(" \"'`-—=#1aplnreso[]\\\n"))
def test_any_text_parses_or_is_refused_as_wrong_usage(verb, rest):
    try:
        assert parse(f"{verb} {rest}")[0].name == verb
    except Refusal as refusal:
        assert refusal.code == "usage"


async def test_a_reason_that_starts_with_a_number_declines_no_other_proposal(world):
    await world.drift(a="2", b="2")
    await world.ok(ANA, "fix a")
    await world.flush()
    assert await world.refused(ANA, "decline 2 of these are fine", thread="1") == "ambiguous"
    await world.ok(ANA, "decline #1 2 of these are fine", thread="1")
    assert await world.states() == ["declined", "pending"]


async def test_status_leads_with_what_needs_a_person(world):
    world.network.fails_at = "a"
    await world.drift()
    await world.approve()
    lines = words((await world.ok(ANA, "status")).message).splitlines()
    assert lines[1:3] == [
        "Needs a person",
        "network (prod): #1 failed, may be partly changed. Nobody has it: take #1",
    ]
    assert lines[3:5] == ["Environments", "prod: 1 drifted; scanned 0s ago"]


def test_every_verb_has_a_handler_and_every_handler_a_verb():
    assert all(inspect.iscoroutinefunction(handler_of(each)) for each in VERBS.values())
    files = {each.name.replace("_", "-") for each in pkgutil.iter_modules(handlers.__path__)}
    assert files == VERBS.keys()


def test_listing_the_verbs_loads_no_handler_or_workflow():
    program = "import sys, driftgate_bot.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "driftgate_core.commands.verbs" in loaded
    assert [name for name in loaded if ".handlers" in name or ".workflows" in name] == []
