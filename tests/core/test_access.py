from dataclasses import replace

import pytest

from driftgate_core.model.actor import Actor
from tests.support.fakes import words
from tests.support.world import ANA, BOB, CY, NOBODY, OLGA, STAGING, fake_estate

SRE = frozenset({"slack-group:SSRE"})
DEE = Actor("slack:UDEE", SRE)


async def requested_by(world, account):
    await world.ok(account, "run scale network workload=deployment/web replicas=3")


async def test_a_quorum_counts_neither_the_requester_nor_a_second_click(make_world):
    world = await make_world(prod="approvals = 2")
    await requested_by(world, "cli:ana")
    assert await world.refused(ANA, "approve 1") == "self_approval"
    await world.ok(BOB, "approve 1")
    assert await world.refused(BOB, "approve 1") == "already_voted"
    assert await world.work() == []
    await world.ok(CY, "approve 1")
    assert await world.work() == [True]


async def test_self_approval_can_be_allowed(make_world):
    world = await make_world(prod="self_approval = true")
    await requested_by(world, ANA)
    assert (await world.approve()).state == "verified"


@pytest.mark.parametrize("command", ["scan network", "fix network"])
async def test_finding_drift_is_not_asking_for_a_change(world, command):
    world.network.live["a"] = "2"
    await world.ok(ANA, command)
    assert (await world.approve()).state == "verified"


@pytest.mark.parametrize(
    ("voters", "runs"),
    [
        ([ANA, "cli:ana"], False),
        ([ANA, "cli:bob"], True),
        ([CY, "cli:cy"], False),
        ([ANA, "cli:cy"], False),
        ([ANA, CY], True),
        (["cli:ana", CY, ANA], True),
    ],
)
async def test_votes_add_up_only_for_people_known_to_differ(make_world, voters, runs):
    world = await make_world(prod="approvals = 2")
    await world.drift()
    for voter in voters:
        await world.say(voter, "approve 1")
    assert any(await world.work()) is runs


@pytest.mark.parametrize("later", [Actor(DEE.account), replace(DEE, deactivated=True)])
async def test_an_approver_who_lost_the_role_before_the_run_does_not_count(world, later):
    await world.drift()
    await world.ok(DEE, "approve 1")
    world.chat.actors[DEE.account] = later
    assert await world.work() == [False]
    proposal = await world.proposal()
    assert (proposal.state, proposal.votes) == ("pending", ())
    assert "votes are no longer enough" in world.chat.said()


async def test_a_group_that_cannot_be_checked_delays_the_run(world):
    await world.drift()
    await world.ok(DEE, "approve 1")
    world.chat.actors[DEE.account] = Actor(DEE.account, unconfirmed=True)
    assert await world.work() == [False]
    assert await world.states() == ["approved"]
    world.chat.actors[DEE.account] = DEE
    assert await world.work() == [True]


@pytest.mark.parametrize(
    ("who", "command"),
    [
        (NOBODY, "approve 1"),
        (NOBODY, "scan"),
        (NOBODY, "fix network"),
        (NOBODY, "cancel 1"),
        (OLGA, "approve 1"),
        (OLGA, "decline 1"),
        (OLGA, "cancel 1"),
        (OLGA, "unlock network"),
        (DEE, "break-glass 1 --reason x"),
        (replace(DEE, outsider=True), "approve 1"),
        (Actor(NOBODY, outsider=True), "status"),
        ("cli:stranger", "pending"),
    ],
)
async def test_what_a_role_does_not_grant_is_refused_and_audited(world, who, command):
    await world.drift()
    assert await world.refused(who, command) == "forbidden"
    last = (await world.events())[-1]
    assert (last.event, last.actor) == ("refused", getattr(who, "account", who))
    assert await world.states() == ["pending"]


async def test_a_guest_named_by_id_holds_the_role(world):
    await world.drift()
    await world.ok(Actor(CY, outsider=True), "approve 1")


async def test_an_environments_empty_list_is_nobody(world):
    world.reconfigure(fake_estate(prod="roles.approvers = []"))
    await world.drift()
    assert await world.refused(ANA, "approve 1") == "forbidden"
    assert "nobody is listed" in world.chat.said()


@pytest.mark.parametrize(
    "command",
    [
        "show 1",
        "show F1",
        "approve 1",
        "scan network",
        "fix 1",
        "fix a",
        "history 1",
        "findings netwerk",
    ],
)
async def test_stagings_channel_cannot_reach_prod(world, command):
    await world.drift()
    reply = await world.say(ANA, command, channel=STAGING)
    assert reply.refusal.code == "not_found"
    assert "Did you mean" not in str(reply.refusal)


@pytest.mark.parametrize(
    "command", ["status", "targets", "findings", "pending", "history", "whoami", "scan"]
)
async def test_stagings_channel_lists_nothing_of_prod(world, command):
    await world.drift()
    await world.say(ANA, "scan network", channel=STAGING)
    reply = await world.ok(ANA, command, channel=STAGING)
    shown = words(reply.message) + str(reply.data)
    assert "network" not in shown and "prod" not in shown.lower()


async def test_members_read_in_the_channel_and_only_role_holders_elsewhere(world):
    await world.drift()
    await world.ok(NOBODY, "show 1")
    await world.ok(OLGA, "show 1", channel=None)
    assert await world.refused(NOBODY, "show 1", channel=None) == "forbidden"
    assert await world.refused(ANA, "show 1", channel="slack:CRANDOM") == "forbidden"


async def test_one_person_may_give_only_so_many_commands_a_minute(make_world):
    world = await make_world(top="commands_per_minute = 3")
    for _ in range(3):
        await world.ok(ANA, "status", rate_limited=True)
    for _ in range(2):
        assert await world.refused(ANA, "status", rate_limited=True) == "rate_limited"
    await world.ok(BOB, "status", rate_limited=True)
    assert [it.detail["code"] for it in await world.events()] == ["rate_limited"]
    world.clock.advance(minutes=1)
    await world.ok(ANA, "status", rate_limited=True)
