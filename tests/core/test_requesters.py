"""Nobody approves their own request, by any account, and a run is reverted once."""

import pytest

from driftgate_core.errors import Refusal
from driftgate_core.model.actor import Actor
from driftgate_core.model.agent import AgentRequest
from tests.support.alerting import alerting
from tests.support.world import ANA, BOB, CY, OLGA, fake_estate

SCALE = "run scale network workload=deployment/web replicas=3"
AGENT = '[agents.bot]\nenvironments = "prod"\npropose = true\n'
TWO_STEPS = """
[runbooks.mend]
description = "Mend it"
targets = "api"
reversibility = "recoverable"
impact = "one"
verify_timeout = "0s"
steps = [{ run = ["true"] }, %s]
verify = [{ run = ["test", "!", "-e", "broken"] }]
undo = [{ run = ["sh", "-c", "echo undone >> log"] }]
"""
FAILS, PAUSES = TWO_STEPS % '{ run = ["test", "-e", "go"] }', TWO_STEPS % '{ pause = "Look" }'


@pytest.mark.parametrize(
    ("asker", "voter", "counts"),
    [
        (CY, "cli:cy", False),
        ("cli:cy", CY, False),
        (ANA, "cli:ana", False),
        (OLGA, "cli:ana", True),
        ("cli:ana", CY, True),
        (ANA, "cli:bob", True),
    ],
)
async def test_an_approver_must_certainly_be_someone_else(world, asker, voter, counts):
    await world.run(SCALE, asker)
    reply = await world.say(voter, "approve 1")
    assert (reply.refusal and reply.refusal.code) == (None if counts else "self_approval")


async def test_the_refusal_and_the_card_say_who_can_approve(world):
    await world.run(SCALE, CY)
    refusal = str((await world.say("cli:cy", "approve 1")).refusal)
    assert f"your own “slack:” account, or have {CY} and cli:cy listed under [people]" in refusal
    needs = world.chat.said().partition("Needs: ")[2].partition("Expires")[0]
    assert "ana" in needs and "SSRE" in needs and "cli:cy" not in needs


async def test_two_unlinked_accounts_do_not_make_a_two_person_break_glass(make_world):
    listed = f'break_glass_approvals = 2\nroles.break_glass = ["{CY}", "cli:cy", "bob"]'
    world = await make_world(prod=listed)
    await world.run(SCALE, CY)
    for account in (CY, "cli:cy"):
        await world.ok(account, "break-glass 1 --reason now")
    assert await world.states() == ["pending"]
    await world.ok(BOB, "break-glass 1 --reason now")
    assert await world.states() == ["approved"]


@pytest.mark.parametrize(("key", "barred"), [("", []), ('acts_for = "Ana"', [ANA, "cli:ana"])])
async def test_an_agents_request_is_that_of_the_person_it_acts_for(make_world, key, barred):
    world, bot = await make_world(top=AGENT + key), Actor("agent:bot")
    shown = await world.ok(bot, SCALE, channel=None, agent_request=AgentRequest("Load"))
    await world.ok(
        bot, SCALE, channel=None, agent_request=AgentRequest("Load", shown.data["token"])
    )
    for account in barred:
        assert "on your behalf" in str((await world.say(account, "approve 1")).refusal)
    await world.ok("cli:cy", "approve 1")


async def test_an_agent_cannot_act_for_a_stranger(world):
    with pytest.raises(Refusal, match=r"agents\.bot\.acts_for"):
        world.reconfigure(fake_estate(top=f'{AGENT}acts_for = "anna"'))


@pytest.mark.parametrize("runbook", [FAILS, PAUSES], ids=["failed", "paused"])
async def test_whoever_says_resume_has_asked_for_the_rest(make_world, runbook):
    world = await alerting(make_world, runbook)
    await world.run("run mend api", BOB)
    await world.approve()
    assert (await world.ok(ANA, "resume 1")).data["proposal"]["requesters"] == (BOB, ANA)
    for account in (ANA, BOB):
        assert await world.refused(account, "approve 2") == "self_approval"
    await world.ok(CY, "approve 2")


async def test_of_two_reverts_that_were_both_approved_one_runs(make_world, tmp_path):
    world = await alerting(make_world, TWO_STEPS % "")
    await world.run("run mend api")
    await world.approve()
    for number, account in ((2, OLGA), (3, BOB)):
        await world.ok(account, "revert 1")
        await world.ok(ANA, f"approve {number}")
    for _ in range(2):
        await world.work()
    assert sorted((await world.states())[1:]) == ["noop", "unverified"]
    assert (tmp_path / "log").read_text() == "undone\n"


async def resumed(make_world, folder):
    world = await alerting(make_world, FAILS)
    await world.run("run mend api")
    await world.approve()
    (folder / "go").touch()
    await world.run("resume 1")
    await world.approve(2)
    return world


@pytest.mark.parametrize(("first", "second"), [(1, 2), (2, 1)])
@pytest.mark.slow
async def test_a_resumed_runbook_is_reverted_once(make_world, tmp_path, first, second):
    world = await resumed(make_world, tmp_path)
    await world.run(f"revert {first}")
    await world.approve(3)
    assert "already reverted by #3" in str((await world.say(OLGA, f"revert {second}")).refusal)


async def test_a_runbook_that_undid_itself_is_not_reverted(make_world, tmp_path):
    (tmp_path / "broken").touch()
    world = await resumed(make_world, tmp_path)
    assert (tmp_path / "log").read_text() == "undone\n"
    assert "already ran in #2" in str((await world.say(OLGA, "revert 1")).refusal)


async def test_a_revert_is_itself_reverted_once(world):
    await world.run(SCALE)
    for number in (1, 2):
        await world.approve(number)
        await world.run(f"revert {number}")
    await world.approve(3)
    assert world.network.live["a"] == "3"
    for number in (1, 2):
        assert await world.refused(OLGA, f"revert {number}") == "wrong_state"
