"""What is ignored, muted or being accepted stays out of every later card."""

from dataclasses import replace

import pytest

from driftgate_core.model.patch import Patch, Sent
from tests.support.fakes import FakeSession, words
from tests.support.world import ANA, OLGA, fake_estate, fixed

PULL = Sent(label="pull request 7", url="https://example.com/pull/7", ticket="7")


class OpenPullRequests:
    def __init__(self, infra):
        self.infra, self.open, self.asked = infra, True, []

    async def amend(self, patch_kind, addresses):
        self.asked.append(list(addresses))
        changes = (await FakeSession(self.infra).look(addresses)).changes
        taken = {each.address: each.diffs for each in changes if each.address in addresses}
        done = dict.fromkeys(taken, "edited")
        return Patch("Accept", "diff", done, "Planned.", taken=taken), PULL

    async def is_open(self, ticket):
        return self.open


async def suppressed(make_world, how):
    """A world in which b is ignored, muted or snoozed, and matches its code for now."""
    world = await make_world(network='ignore = "b"' if how == "ignore" else "")
    if how != "ignore":
        await world.drift(b="2")
        await world.ok(OLGA, how)
        world.network.live["b"] = "1"
    await world.drift(a="2")
    return world, (await world.proposals())[-1].id


@pytest.mark.parametrize("how", ["ignore", "mute b", "snooze b 1d"])
@pytest.mark.parametrize("when", ["run", "scan", "fix"])
@pytest.mark.slow
async def test_a_superseding_card_leaves_it_out(make_world, how, when):
    world, number = await suppressed(make_world, how)
    world.network.live |= {"a": "3", "b": "2"}
    await world.ok(ANA, {"run": f"approve {number}", "scan": "scan", "fix": "fix network"}[when])
    await world.work()
    later = (await world.proposals())[number:]
    assert [each.plan.addresses for each in later] == [["a"]]
    await fixed(world, later[0].id)
    assert world.network.live == {"a": "1", "b": "2"}


async def test_ignored_drift_after_the_review_does_not_void_the_approval(make_world):
    world, number = await suppressed(make_world, "ignore")
    world.network.live["b"] = "2"
    await fixed(world, number)
    assert world.network.live == {"a": "1", "b": "2"}


async def test_a_run_with_only_muted_drift_left_does_nothing(make_world):
    world, number = await suppressed(make_world, "mute b")
    world.network.live |= {"a": "1", "b": "2"}
    assert (await world.approve(number)).state == "noop"
    assert await world.proposals("pending") == []


@pytest.mark.parametrize("asked", ["scan", "fix a b"])
async def test_a_new_ignore_rule_takes_it_off_the_waiting_card(world, asked):
    world.network.declared["c"] = "1"
    world.network.live |= {"a": "2", "b": "2", "c": "1" if asked == "scan" else "2"}
    await world.drift(a="2")
    await world.ok(OLGA, asked)
    world.reconfigure(fake_estate(network='ignore = "b"'))
    await world.scan()
    waiting = await world.proposals("pending")
    assert waiting and not any("b" in each.plan.addresses for each in waiting)


async def test_a_muted_finding_that_was_asked_for_by_name_stays_on_its_card(world):
    await world.drift()
    await world.ok(OLGA, "mute F1")
    await world.ok(OLGA, "fix F1")
    await world.scan()
    await fixed(world, 2)


@pytest.fixture(params=["with a graph", "with none"])
def b_needs_a(request, world, monkeypatch):
    plain = FakeSession.look

    async def plan(self, only=()):
        survey = await plain(self, [*only, "a"] if "b" in only else only)
        known = ("b",) if request.param == "with a graph" and list(only) == ["a"] else ()
        made = survey.plan and replace(survey.plan, only=tuple(only), dependents=known)
        return replace(survey, plan=made)

    monkeypatch.setattr(FakeSession, "look", plan)
    world.network.declared["c"] = world.network.live["c"] = "1"
    editor = OpenPullRequests(world.network)
    world.use("network", editor=editor)
    return editor


@pytest.mark.slow
async def test_what_needs_an_accepted_change_waits_for_its_pull_request(world, b_needs_a):
    await world.drift(a="2", b="2", c="2")
    why = "b can't be fixed without changing a, which pull request 7 accepts. Merge or close"
    assert why in words((await world.ok(OLGA, "accept a")).message)
    await world.scan()
    assert (await world.proposal(2)).plan.addresses == ["c"]
    assert f"Left out: {why}" in world.chat.said()
    assert world.chat.said().count(f"network: {why}") == 1
    await fixed(world, 2)
    for command in ("fix b", "fix network"):
        refusal = (await world.say(OLGA, command)).refusal
        assert refusal.code == "held_back" and why in str(refusal)
    assert world.network.live == {"a": "2", "b": "2", "c": "1"}

    b_needs_a.open = False
    await world.scan()
    assert (await world.proposals("pending"))[0].plan.addresses == ["a", "b"]


async def test_a_partial_cards_accept_button_accepts_only_its_part(world, b_needs_a):
    await world.drift(a="2", c="2")
    await world.run("fix c")
    (accept,) = (it for it in world.chat.top()[-1].buttons if it.label == "Accept into code")
    await world.ok(OLGA, accept.command)
    assert b_needs_a.asked == [["c"]]


async def test_a_run_does_not_take_along_what_is_accepted_either(world, b_needs_a):
    await world.drift(a="2", c="2")
    await world.ok(OLGA, "accept a")
    world.network.live |= {"b": "2", "c": "3"}
    assert (await world.approve(2)).state == "superseded"
    assert [each.plan.addresses for each in (await world.proposals())[2:]] == [["c"]]


async def test_a_fix_that_a_new_rule_ignores_whole_is_still_compared(world):
    await world.drift()
    world.network.stubborn.add("a")
    await world.ok(ANA, "approve 1")
    world.reconfigure(fake_estate(network='ignore = "a"'))
    await world.work()
    assert await world.states() == ["unverified"]
