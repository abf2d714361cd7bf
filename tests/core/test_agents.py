"""What the core lets an agent do, whichever way its commands arrive."""

import pytest

from driftgate_core.errors import Refusal
from driftgate_core.model.actor import Actor
from driftgate_core.model.agent import AgentRequest
from driftgate_core.workflows.approval import decide
from driftgate_core.workflows.proposals import freeze
from driftgate_core.workflows.upkeep import recover
from tests.support.processes import free_port
from tests.support.world import ANA, fake_estate

BOT = Actor("agent:bot")
RESTART, SCALE = (
    "run restart network workload=deployment/web",
    "run scale network workload=deployment/web replicas=3",
)


def agent(keys="propose = true"):
    return f'[agents.bot]\nenvironments = "prod"\n{keys}\n'


@pytest.fixture
def with_agent(make_world):
    return lambda *keys: make_world(top=agent(*keys))


async def ask(world, command, token="", reason="The pods are stuck."):
    return await world.say(BOT, command, channel=None, agent_request=AgentRequest(reason, token))


async def confirm(world, command, **extra):
    return await ask(world, command, (await ask(world, command, **extra)).data["token"], **extra)


async def test_by_default_it_reads_its_own_environments_and_no_more(with_agent):
    world = await with_agent("")
    assert [it["name"] for it in (await ask(world, "targets")).data["targets"]] == ["network"]
    assert (await ask(world, "findings sandbox")).refusal.code == "not_found"
    for command in ("scan", "fix network", RESTART):
        assert "read-only" in str((await ask(world, command)).refusal)
    assert await world.refused(Actor("agent:stranger"), "status", channel=None) == "forbidden"


async def test_the_first_call_shows_the_plan_and_leaves_no_trace(with_agent):
    world = await with_agent()
    world.network.live["a"] = "2"
    answer = (await ask(world, "fix network")).envelope
    assert answer["status"] == "confirmation-required"
    assert [it["address"] for it in answer["plan"]["changes"]] == ["a"]
    assert await world.proposals() == await world.findings() == []

    made = (await ask(world, "fix network", answer["token"])).data["proposal"]
    assert made["claim"] == {"agent": "agent:bot", "reason": "The pods are stuck."}
    await world.work()
    assert world.network.applies == []
    assert "agent:bot claims: “The pods are stuck.”" in world.chat.said()
    assert (await world.approve()).state == "verified"


async def test_a_fix_that_is_refused_proposes_nothing_else(with_agent):
    world = await with_agent()
    world.network.declared["a"] = None
    assert (await ask(world, "fix network --safe")).refusal.code == "nothing_to_fix"
    assert await world.proposals() == []


async def test_a_token_is_for_one_plan_one_agent_one_use_and_a_short_while(make_world):
    world = await make_world(top=agent() + agent().replace("bot", "other"))
    token = (await ask(world, SCALE)).data["token"]
    theirs = await world.say(
        Actor("agent:other"), SCALE, None, agent_request=AgentRequest("Why", token)
    )
    wrong = [theirs, await ask(world, SCALE.replace("3", "4"), token)]
    wrong += [await ask(world, SCALE, it) for it in ("x", "é.é.é", "9" + token, token + "0")]
    world.network.live["a"] = "7"
    wrong.append(await ask(world, SCALE, token))
    world.network.live["a"] = "1"
    assert {it.status for it in wrong} == {"confirmation-required"} and not await world.proposals()
    assert (await ask(world, SCALE, token)).status == "ok"
    assert (await ask(world, SCALE, token)).refusal.code == "wrong_state"
    token = (await ask(world, SCALE)).data["token"]
    world.clock.advance(minutes=16)
    assert (await ask(world, SCALE, token)).status == "confirmation-required"
    assert (await ask(world, SCALE, reason=" ")).refusal.code == "reason_required"


async def test_only_what_is_both_routine_and_granted_runs_without_people(with_agent):
    world = await with_agent('propose = true\nactions = "scale"')
    for command in (RESTART, SCALE):
        assert (await confirm(world, command)).data["proposal"]["state"] == "pending"
    world.reconfigure(fake_estate(top=agent('propose = true\nactions = "restart"')))
    await confirm(world, RESTART)
    await world.work()
    assert await world.states() == ["verified", "pending"]
    assert "the configuration grants this to agent:bot" in world.chat.said()
    async with world.ctx.store.read() as reader:
        assert [it.verified for it in await reader.proposals.track_records(["network"])] == [0]


@pytest.mark.parametrize("change", ["the grant is withdrawn", "a freeze begins"])
async def test_a_granted_run_is_checked_again_when_it_starts(with_agent, change):
    world = await with_agent('propose = true\nactions = "restart"')
    assert (await confirm(world, RESTART)).started
    if "grant" in change:
        world.reconfigure(fake_estate(top=agent()))
    else:
        await world.ok(ANA, "freeze prod 1h Launch")
    await world.work()
    assert await world.states() == ["pending"] and world.network.applies == []


async def test_it_never_decides_and_each_try_is_on_record(with_agent):
    world = await with_agent()
    await confirm(world, SCALE)
    verbs = ("approve 1", "decline 1", "cancel 1", "break-glass 1 --reason x", "unlock network")
    verbs += ("freeze prod 1h x", "unfreeze prod")
    assert {(await ask(world, it)).refusal.code for it in verbs} == {"forbidden"}
    assert sum(it.event == "refused" for it in await world.events()) == len(verbs)
    ctx = world.ctx
    for attempt in (
        decide.approve(ctx, BOT, 1, None),
        decide.break_glass(ctx, BOT, 1, "x", ""),
        recover.unlock(ctx, BOT, "network"),
        freeze.unfreeze(ctx, BOT, ctx.estate.environments["prod"]),
    ):
        with pytest.raises(Refusal, match="Only people can"):
            await attempt


async def test_its_health_query_records_nothing(make_world):
    world = await make_world(top=agent(""), network=f'checks.port.tcp = "127.0.0.1:{free_port()}"')
    assert (await ask(world, "health")).data["targets"][0]["health"] == "down"
    assert await world.findings() == []


async def test_calls_and_proposals_are_limited(with_agent):
    world = await with_agent("propose = true\ncalls_per_minute = 4\nproposals_per_hour = 1")
    await confirm(world, SCALE)
    assert "1 proposal an hour" in str((await confirm(world, RESTART)).refusal)
    assert {(await ask(world, "status")).refusal.code for _ in range(3)} == {"rate_limited"}
    assert sum(it.event == "refused" for it in await world.events()) == 2
    world.clock.advance(hours=1)
    assert (await confirm(world, RESTART)).refusal is None


async def test_a_claim_follows_its_plan_when_that_is_replaced(with_agent):
    world = await with_agent()
    await confirm(world, SCALE)
    world.network.live["a"] = "7"
    assert (await world.approve()).state == "superseded"
    assert (await world.proposal(2)).claim.agent == "agent:bot"
