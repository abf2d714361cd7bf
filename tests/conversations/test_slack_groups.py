"""User groups, within Slack's rate limit."""

import asyncio
from types import SimpleNamespace

import pytest

from driftgate_adapters.chat.slack import lookup
from driftgate_adapters.chat.slack.checkup import checkup
from driftgate_adapters.chat.slack.client import open_client
from driftgate_adapters.chat.slack.directory import Directory
from tests.support.slack import BOT_TOKEN

DEE, LAST = "slack:UDEE", "slack-group:S99"


@pytest.fixture
def clock(monkeypatch):
    """The lookups' time, which a wait moves on at once."""
    clock = SimpleNamespace(now=1000.0)

    async def sleep(seconds):
        clock.now += seconds

    monkeypatch.setattr(lookup, "monotonic", lambda: clock.now)
    monkeypatch.setattr(lookup, "asyncio", SimpleNamespace(**vars(asyncio) | {"sleep": sleep}))
    return clock


@pytest.fixture
async def client(slack):
    async with open_client(BOT_TOKEN, f"{slack.url}/api/") as client:
        yield client


@pytest.fixture
def directory(slack, client, clock):
    slack.groups = {f"S{number}": [] for number in range(100)} | {"S99": ["UDEE"]}
    names = {f"slack-group:{key}" for key in slack.groups}
    return Directory(client, SimpleNamespace(grants=lambda _: names, channels=lambda _: []))


def group_calls(slack):
    return [method for method, *_ in slack.calls if method.startswith("usergroups.")]


async def test_thirty_voters_in_a_hundred_groups_take_one_call(directory, slack):
    slack.groups["S99"] = [f"U{number}" for number in range(30)]
    actors = await asyncio.gather(*(directory.actor(f"slack:{it}") for it in slack.groups["S99"]))
    assert {(it.groups, it.unconfirmed) for it in actors} == {(frozenset([LAST]), False)}
    assert group_calls(slack) == ["usergroups.list"]


async def test_a_removed_member_does_not_count_when_the_run_starts(directory, slack):
    assert (await directory.actor(DEE)).groups == {LAST}
    slack.groups["S99"] = []
    actor = await directory.actor(DEE, fresh=True)
    assert not actor.groups and not actor.unconfirmed


async def test_a_rate_limit_refuses_no_vote_and_starts_no_run(directory, slack, clock):
    for _ in range(20):
        assert (await directory.actor(DEE, fresh=True)).groups == {LAST}
    clock.now += 20
    for _ in range(3):
        assert (await directory.actor(DEE)).groups == {LAST}
        starting = await directory.actor(DEE, fresh=True)
        assert starting.unconfirmed and not starting.groups
    assert len(group_calls(slack)) == 21
    clock.now += 60
    slack.counted.clear()
    assert (await directory.actor(DEE, fresh=True)).groups == {LAST}


@pytest.mark.parametrize("method", ["usergroups.list", "users.info"])
async def test_with_nothing_remembered_a_vote_waits_as_told(directory, slack, clock, method):
    slack.faults[method] = [("429", 30)]
    assert (await directory.actor(DEE)).groups == {LAST}
    assert clock.now == 1030


async def test_a_group_that_the_list_leaves_out_is_asked_for(directory, slack):
    slack.unlisted_groups = {"S99"}
    assert (await directory.actor(DEE)).groups == {LAST}


async def test_a_disabled_group_grants_nothing(directory, slack):
    slack.disabled_groups = {"S99"}
    actor = await directory.actor(DEE)
    assert not actor.groups and not actor.unconfirmed


async def test_doctor_checks_a_hundred_groups(directory, slack, client):
    slack.disabled_groups = {"S1"}
    del slack.groups["S2"]
    checks = [it async for it in checkup(client, None, directory.estate)]
    failed = {it.name: it.detail for it in checks if it.result != "ok"}
    assert list(failed) == ["slack-group:S1", "slack-group:S2"]
    assert "disabled" in failed["slack-group:S1"]
    assert "Check the user group's ID" in failed["slack-group:S2"]
