"""Ignoring, muting, snoozing, summaries and reports."""

from dataclasses import replace

import pytest

from driftgate_core.model.suppression import Rule
from driftgate_core.policy.suppressions import ignores
from driftgate_core.workflows.notify.report import post_report
from tests.support.fakes import FakeSession, words
from tests.support.processes import free_port
from tests.support.world import ANA, NOBODY, OLGA, fixed


@pytest.mark.parametrize(
    ("rule", "address", "path", "ignored"),
    [
        (Rule("aws_instance.*"), 'aws_instance.a["x"]', None, True),
        (Rule("a.b[0]"), "a.b0", None, False),
        (Rule("*", "tags"), "a.b", None, False),
        (Rule("*", "tags"), "a.b", "tags.Team", True),
        (Rule("*", "tags"), "a.b", "tags_all", False),
        (Rule("*", 'tags["aws:*'), "a.b", 'tags["aws:owner"]', True),
    ],
)
def test_what_a_rule_covers(rule, address, path, ignored):
    assert ignores([rule], address, path) is ignored


@pytest.mark.parametrize("rule", ['"a"', '["A value"]', '[{ address = "a", attribute = "val*" }]'])
async def test_what_is_ignored_is_no_finding_and_stays_out_of_the_fix(make_world, rule):
    world = await make_world(network=f"ignore = {rule}")
    assert (await world.drift(a="2")).result == "clean" and world.chat.top() == []
    await world.drift(b="2")
    await fixed(world)
    assert world.network.live == {"a": "2", "b": "1"}


async def test_a_mute_closes_the_card_and_the_rest_is_proposed_alone(world):
    await world.drift(a="2", b="2")
    assert await world.refused(NOBODY, "mute F1") == "forbidden"
    await world.ok(OLGA, "mute f1 the vendor’s setting")
    assert await world.refused(ANA, "approve 1") == "wrong_state"
    await fixed(world, 2)
    assert world.network.live == {"a": "2", "b": "1"}
    assert "#1 Held back" in world.chat.said() and "the vendor's setting" in world.chat.said()
    assert [it["state"] for it in (await world.ok(OLGA, "findings")).data["findings"]] == ["muted"]
    assert await world.refused(OLGA, "fix network") == "held_back"

    # It outlasts the finding.
    for value in ("1", "3"):
        await world.drift(a=value)
    assert len(await world.proposals()) == 2
    await world.ok(OLGA, "unmute a")
    assert (await world.proposal(3)).plan.addresses == ["a"]
    events = [(it.event, it.actor) for it in await world.events() if "muted" in it.event]
    assert events == [("muted", OLGA), ("unmuted", OLGA)]


async def test_a_tool_that_cannot_leave_it_out_has_it_flagged(world, monkeypatch):
    whole = FakeSession.look
    monkeypatch.setattr(FakeSession, "look", lambda self, only=(): whole(self))
    await world.drift(a="2", b="2")
    await world.ok(OLGA, "snooze a 2d")
    await world.flush()
    assert "Will change anyway:\na snoozed by" in words(world.chat.top()[-1])


async def test_a_snooze_ends_by_itself_and_asks_for_a_scan(world):
    await world.drift()
    assert (
        await world.ok(OLGA, "snooze network 1d", clicked=True)
    ).form.command == "snooze network"
    assert await world.refused(OLGA, "snooze F1 soon") == "usage"
    await world.ok(OLGA, "snooze network", answers={"duration": "2d"})
    world.clock.advance(days=1)
    await world.scan()
    assert await world.states() == ["noop"]
    world.clock.advance(days=1)
    await world.work()
    async with world.ctx.store.read() as reader:
        assert (await reader.statuses.get("network")).wanted
    await world.scan()
    assert await world.states() == ["noop", "pending"]


async def test_a_mute_does_not_cover_a_weakness_that_came_later(world, monkeypatch):
    await world.drift()
    await world.ok(OLGA, "mute F1")
    plain = FakeSession.look

    async def weakened(self, only=()):
        survey = await plain(self, only)
        changes = [replace(each, weakens=("an open door",)) for each in survey.changes]
        return replace(survey, plan=replace(survey.plan, changes=changes))

    monkeypatch.setattr(FakeSession, "look", weakened)
    await world.scan()
    assert any(each.title.startswith("#2 Security drift") for each in world.chat.top())


async def test_a_muted_check_gets_no_card_until_it_is_unmuted(make_world):
    failing = f'checks.port.tcp = "127.0.0.1:{free_port()}"'
    runbook = """
[runbooks.mend]
description = "Mend"
targets = "network"
reversibility = "lossless"
impact = "one"
on = { check = "port" }
steps = [{ run = ["true"] }]
"""
    world = await make_world(network=failing + runbook)
    await world.scan()
    await world.ok(OLGA, "mute port")
    await world.scan()
    assert await world.states() == ["noop"]
    assert "port" not in words((await world.ok(OLGA, "status")).message)
    await world.ok(OLGA, "unmute F1")
    assert await world.states() == ["noop", "pending"]


@pytest.mark.slow
async def test_many_targets_at_once_share_a_summary(make_world):
    many = "".join(
        f'\n[targets.t{n}]\nkind = "terraform"\nenvironment = "prod"\npath = "."' for n in range(20)
    )
    world = await make_world(network=many)
    for name in (f"t{n}" for n in range(20)):
        world.infra[name].live["a"] = "2"
        await world.scan(name)
    *cards, summary = world.chat.top()
    assert len(cards) == 2 and summary.title == "Drift on 18 more targets (prod), 18 waiting"
    thread = next(it.thread for it in world.chat.messages.values() if it.card_of == 3)
    assert await world.refused(ANA, "decline", thread=thread) == "ambiguous"
    await fixed(world, 7)
    assert world.chat.top()[-1].title.endswith("17 waiting")
    world.clock.advance(minutes=11)
    await world.drift()
    assert world.chat.top()[-1].title.startswith("#21 Drift")


async def test_a_report_and_the_digest_that_is_posted_once(make_world):
    world = await make_world(prod='digest = { at = "Mon 09:00" }')
    for number, minutes in enumerate((10, 30, 200), 1):
        await world.drift()
        world.clock.advance(minutes=minutes)
        await (world.break_glass(number) if number == 2 else world.approve(number))
        world.clock.advance(days=1)
    await world.drift(b="2")
    world.clock.advance(days=2)
    made = (await world.ok(OLGA, "report")).data["report"]
    assert (made["fixes"], made["time_to_fix"]) == ({"verified": 3}, 30 * 60)
    assert made["open_by_age"]["under a week old"] == 1 and sum(made["found_by_day"].values()) == 4
    assert made["offenders"] == ({"target": "network", "address": "a", "times": 3},)
    assert [(it["proposal"], it["reason"]) for it in made["break_glass"]] == [(2, "needed")]
    assert (await world.ok(OLGA, "report", channel="slack:CSTAGING")).data["report"]["fixes"] == {}

    world.clock.advance(days=1, hours=3)
    for _ in range(2):
        await post_report(world.ctx, world.ctx.estate.environments["prod"])
    await world.flush()
    (digest,) = (it for it in world.chat.top() if it.title.startswith("Report: prod"))
    assert "Median time to fix: 30m" in words(digest) and "█" in words(digest)
