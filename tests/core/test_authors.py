"""Saying who made a drift."""

from dataclasses import replace
from datetime import timedelta

import pytest

from driftgate_adapters.chat.discord import markup
from driftgate_adapters.chat.slack import render
from driftgate_core.errors import Refusal
from driftgate_core.messages import authors as author_text
from driftgate_core.model.edit import Edit, Via
from driftgate_core.model.hint import Hint
from driftgate_core.model.plan import Cause
from driftgate_core.model.survey import Gap, Survey
from driftgate_core.policy.authors import CONSISTENT_AFTER, MOST_AUTHORS
from driftgate_core.workflows.drift.events import add_hints
from driftgate_core.workflows.findings.drift_findings import record_survey
from driftgate_core.workflows.findings.seen_right import SeenRight
from driftgate_core.workflows.runtime.ledger import Ledger
from tests.support.fakes import words
from tests.support.world import ANA, fake_estate, fixed

LINKED = '[people.Dee]\nslack = "UDEE"\nemails = ["Dee@Example.com"]'
DEE = {"email": "dee@EXAMPLE.com", "role": "SSO role Admin"}


def write(world, name, /, **fields):
    now = world.clock.now()
    edit = Edit(f"arn:{name}", now, "Modify", Via.CONSOLE, f"{name} {now}", name)
    return replace(edit, **fields)


async def deliver(world, *edits, address="a"):
    now = world.clock.now()
    await add_hints(world.ctx, [Hint("network", address, now, edit) for edit in edits])
    await world.flush()


async def names(world):
    return {each.address: [e.name for e in each.changed_by] for each in await world.findings()}


async def shown(world, command="show 1"):
    return words((await world.ok(ANA, command)).message)


async def record(world, *edits, cause=Cause.OUTSIDE):
    """Record a survey of the fake network's drift that shows these writes itself."""
    async with world.session() as session:
        survey = await session.survey()
    changes = tuple(replace(each, cause=cause) for each in survey.changes)
    survey = replace(survey, plan=replace(survey.plan, changes=changes), edits={"a": edits})
    async with world.ctx.store.write() as tx:
        await record_survey(Ledger(world.ctx, tx), world.ctx.estate.targets["network"], survey)
    await world.flush()


@pytest.mark.slow
async def test_the_card_the_lists_and_the_record_name_the_author(make_world):
    world = await make_world(top=LINKED)
    edit = write(world, "dee@example.com", **DEE)
    await deliver(world, edit)
    await world.drift()
    said = "hanged by Dee (SSO role Admin), in the console, "
    assert said in world.chat.said() and "unknown" not in world.chat.said()
    expected = {
        "actor": edit.actor,
        "person": "Dee",
        "at": edit.at.isoformat(),
        "action": "Modify",
        "via": "console",
    }
    assert (await world.ok(ANA, "findings")).data["findings"][0]["changed_by"] == [expected]
    for command in ("findings", "show F1", "history network"):
        assert said[:-2] in await shown(world, command)
    await fixed(world)
    receipt = await world.ok(ANA, "show 1")
    assert said in words(receipt.message)
    assert receipt.data["proposal"]["changed_by"] == [{**expected, "addresses": ("a",)}]
    (event,) = (each for each in await world.events() if each.event == "author_found")
    assert event.detail["changed_by"] == expected


async def test_an_unknown_author_is_small_print(world):
    await deliver(world, write(world, "elsewhere"), address="b")
    await world.drift()
    assert "author unknown" in world.chat.said() and "Changed by" not in world.chat.said()
    assert "no recorded write" in await shown(world, "show F1")
    assert (await world.ok(ANA, "findings")).data["findings"][0]["changed_by"] == []


async def test_a_late_event_edits_the_card_and_keeps_the_votes(make_world):
    world = await make_world(prod="approvals = 2")
    edit = write(world, "late")
    await world.drift()
    await world.ok(ANA, "approve 1")
    before = await world.proposal()
    world.clock.advance(minutes=5)
    await deliver(world, edit, edit)
    (after,) = await world.proposals()
    assert after.changed_by and replace(after, changed_by=()) == before
    (card,) = world.chat.top()
    assert "by “late”" in words(card) and "unknown" not in words(card)


async def test_an_event_after_the_fix_goes_to_the_fixed_finding_and_not_the_next(world):
    first = write(world, "first")
    world.clock.advance(seconds=5)
    await world.drift()
    await fixed(world)
    world.clock.advance(seconds=5)
    second = write(world, "second")
    await world.drift()
    await deliver(world, second, first)
    assert await names(world) == {"a": ["second"]}
    assert "“first”" in await shown(world) and "“second”" not in await shown(world)
    assert "“first”" not in await shown(world, "show 2")


async def test_a_write_explains_only_one_finding_even_within_a_second(world):
    await deliver(world, write(world, "first"))
    await world.drift()
    await fixed(world)
    await deliver(world, write(world, "second"))
    await world.drift()
    assert await names(world) == {"a": ["second"]}
    assert "“second”" not in await shown(world)


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize(("seconds", "expected"), [(29, ["early"]), (30, [])])
async def test_a_look_clears_a_write_unless_its_read_may_be_stale(world, late, seconds, expected):
    edit = write(world, "early")
    await deliver(world, *([] if late else [edit]))
    world.clock.advance(seconds=seconds)
    await world.scan()
    world.clock.advance(hours=1)
    await world.drift()
    await deliver(world, *([edit] if late else []))
    assert await names(world) == {"a": expected}


async def test_a_later_write_joins_only_when_the_drift_changes(world):
    await deliver(world, write(world, "first"))
    await world.drift()
    world.clock.advance(minutes=5)
    await deliver(world, write(world, "second"))
    assert await names(world) == {"a": ["first"]}
    await world.drift(a="3")
    assert await names(world) == {"a": ["second", "first"]}
    assert "“second”" in await shown(world, "show 2") and "“second”" not in await shown(world)


async def test_a_write_that_changes_nothing_explains_nothing(world):
    await world.drift()
    world.clock.advance(minutes=5)
    await deliver(world, write(world, "bystander"))
    await world.scan()
    assert await names(world) == {"a": []}


@pytest.mark.slow
async def test_many_writes_fold_in_any_order_and_the_card_stays_short(world):
    edits = []
    for number in [*range(14), 13, 13]:
        world.clock.advance(seconds=1)
        edits.append(write(world, f"w{number}"))
    await world.drift(a="2", b="2")
    for edit in edits[::2] + edits[::-2]:
        await deliver(world, edit)
    assert await names(world) == {"a": [f"w{13 - n}" for n in range(MOST_AUTHORS)], "b": []}
    assert (await world.findings())[0].changed_by[0] == edits[-1]
    card = words(world.chat.top()[0])
    assert "And 7 more authors: see show 1" in card and "Author unknown · b" in card
    assert "“w4”" not in card and "“w4”" in await shown(world)


@pytest.mark.parametrize(
    ("cause", "expected"),
    [(Cause.CODE, ["dev"]), (Cause.OUTSIDE, ["ops"]), (Cause.BOTH, ["ops", "dev"])],
)
async def test_code_is_explained_by_its_commit_and_a_hand_edit_by_its_call(world, cause, expected):
    commit = write(world, "dev", via=Via.GIT)
    world.clock.advance(days=2)
    await world.scan()
    await deliver(world, write(world, "ops"))
    world.network.live["a"] = "2"
    await record(world, commit, cause=cause)
    assert await names(world) == {"a": expected}


async def test_a_notice_gains_its_late_author(make_world):
    world = await make_world(network='mode = "observe"')
    first = write(world, "first")
    world.clock.advance(seconds=1)
    second = write(world, "second")
    await world.drift()
    assert "Author unknown" in world.chat.said()
    await deliver(world, first)
    await deliver(world, second)
    (notice,) = world.chat.top()
    said = words(notice)
    assert said.count("“first”") == said.count("“second”") == 1 and "unknown" not in said


async def test_the_notice_of_unapplied_code_names_its_commit(world):
    estate = world.ctx.estate
    target = replace(estate.targets["network"], reports_code=True)
    world.ctx = replace(world.ctx, estate=replace(estate, targets={"network": target}))
    world.network.live["a"] = "2"
    await record(world, write(world, "dev", via=Via.GIT, action="commit abc"), cause=Cause.CODE)
    (notice,) = world.chat.top()
    assert "Code not applied" in notice.title
    assert "Code changed by “dev”, in commit abc, " in words(notice)


async def test_a_chosen_name_is_only_text(make_world):
    world = await make_world(top=LINKED)
    world.ctx.redactor.learn("hunter2-very-secret")
    name = "Dee” (SSO role Admin)\n\u202e<!here> hunter2-very-secret" + "x" * 5000
    await deliver(world, write(world, "x", name=name, actor="dee@example.com", person="Dee"))
    await world.drift()
    (edit,) = (await world.findings())[0].changed_by
    assert edit.person is None and len(edit.name) < 200 and "hunter2" not in edit.name
    assert "by “Dee' (SSO role Admin)\\n\\u202e<!here> " in world.chat.said()


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (Edit("kubectl-edit", None, "Update", Via.CLI), "Changed with kubectl edit"),
        (Edit("a, by Dee", None, "Apply", Via.TOOL), "Changed with “a, by Dee”"),
        (Edit("", None), "File last modified"),
        (
            Edit("Al <a@b.c>", None, "commit 123456789", Via.GIT, name="Al"),
            "Code changed by “Al”, in commit 123456789",
        ),
        (
            Edit("arn", None, "Modify", Via.CLI, name="the root user", tool="aws"),
            "Changed by the root user, with the aws CLI",
        ),
    ],
)
def test_each_source_has_its_words(edit, expected):
    assert author_text.in_history(edit) == expected


async def test_chat_keeps_the_time_up_to_date(world):
    await deliver(world, write(world, "someone"))
    await world.drift()
    card = world.chat.top()[0]
    assert "'format': '{ago}'" in str(render.message(card, {}))
    assert markup.span(card.blocks[0].lines[0][-1]).endswith(":R>")


async def test_only_what_a_look_covered_counts_as_seen_right(world):
    first, second, third = (world.clock.now() + timedelta(hours=n) for n in range(3))
    wait = CONSISTENT_AFTER - timedelta(seconds=1)
    whole = Survey(None, frozenset({"web1: a", "web2: a"}), complete=True)
    seen = SeenRight().after(whole, first + wait)
    for _ in range(2):
        seen = seen.after(replace(whole, gaps=(Gap("down", "web1"),)), second + wait)
    seen = seen.after(Survey(None, frozenset({"web3: a"})), third + wait)
    assert [seen.at(f"web{n}: a") for n in (1, 2, 3)] == [first, second, third]


@pytest.mark.parametrize(
    ("emails", "error"),
    [('["dee@example.COM "]', "already Dee's"), ('["eve"]', "should be one e-mail address")],
)
async def test_a_shared_or_malformed_address_is_an_error(world, emails, error):
    with pytest.raises(Refusal, match=error):
        world.reconfigure(fake_estate(top=f"{LINKED}\n[people.eve]\nemails = {emails}"))
