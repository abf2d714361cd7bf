"""A declined change never runs without a person, and later cards say who declined it."""

import pytest

from driftgate_adapters.store.proposals import Proposals
from driftgate_core.model.actor import Actor
from driftgate_core.model.agent import AgentRequest
from driftgate_core.policy import declines
from tests.support.alerting import TRIM, alert, alerting, send
from tests.support.fakes import FakeInfra, words
from tests.support.world import ANA, BOB, OLGA, fake_estate

GRANT = 'bound.recoverable = "service"\nautonomy = { targets = "%s", after_verified = 0 }'
SCALE = "run scale network workload=deployment/web replicas=3"
ON_NETWORK = TRIM.replace('["api"]', '["network"]')


async def declined(make_world, **options):
    world = await make_world(**options)
    await world.drift(a="2")
    await world.ok(ANA, "decline 1 keep the hot fix")
    return world


async def newest(world):
    await world.work()
    return (await world.proposals())[-1]


async def test_a_later_card_says_who_declined_part_of_it_and_why(make_world):
    world = await declined(make_world)
    await world.drift(b="2")
    assert "Declined before:\na declined by ana in #1: keep the hot fix" in words(
        world.chat.top()[-1]
    )
    (before,) = (await world.ok(OLGA, "show 2")).data["proposal"]["declined_before"]
    assert before == {"id": 1, "by": ANA, "reason": "keep the hot fix", "addresses": ("a",)}


async def test_declining_a_part_marks_the_whole_and_stops_it_if_it_was_cleared(make_world):
    world = await make_world(prod=GRANT % "network")
    await world.drift(a="2", b="2")
    await world.ok(OLGA, "fix a")
    await world.ok(BOB, "decline 2 not a")
    assert await world.work() == [False]
    assert "a declined by bob in #2: not a" in words(world.chat.top()[0])


@pytest.mark.parametrize(
    ("name", "more"),
    [("network", ""), ("net", ""), ("net", 'namespace = "other"')],
    ids=["restart", "rename", "rename and new identity"],
)
@pytest.mark.slow
async def test_a_decline_outlasts_an_edit(make_world, name, more):
    await declined(make_world)
    text = fake_estate(network=more, prod=GRANT % name).replace("s.network]", f"s.{name}]")
    world = await make_world(text)
    infra = FakeInfra(name)
    infra.live |= {"a": "2", "b": "2"}
    world.use(name, backend=infra)
    await world.scan(name)
    assert (await newest(world)).brake == "part of it was declined in #1"


async def test_a_declined_change_may_have_come_back_under_another_address(make_world):
    world = await declined(make_world)
    world.reconfigure(fake_estate(prod=GRANT % "network"))
    world.network.declared["moved"] = world.network.declared.pop("a")
    await world.drift(moved="2")
    assert "#1 wasn't in the last scan" in (await newest(world)).brake


async def test_a_runbook_could_undo_declined_drift_so_it_waits(make_world):
    more = f'alerts = {{ team = "api" }}\n{ON_NETWORK}'
    world = await declined(make_world, network=more)
    world.reconfigure(fake_estate(network=more, prod=GRANT % "network"))
    await send(world, alert())
    assert "may change what was declined in #1" in (await newest(world)).brake


@pytest.mark.parametrize("then", ["another alert", "mute and unmute"])
async def test_a_declined_runbook_is_not_run_for_the_same_trouble(make_world, then):
    world = await alerting(make_world, prod=GRANT % "api")
    await send(world, alert())
    await world.ok(ANA, "decline 1 it would lose the logs")
    world.clock.advance(days=2)
    if then == "another alert":
        await send(world, alert(instance="two"))
    else:
        for verb in ("mute", "unmute"):
            await world.ok(OLGA, f"{verb} F1")
    assert (await newest(world)).brake == "it was declined in #1"
    assert "This was declined by ana in #1: it would lose the logs" in world.chat.said()


async def test_a_runbook_is_cleared_again_a_day_after_its_trouble_was_declined(make_world):
    world = await alerting(make_world, prod=GRANT % "api")
    await send(world, alert())
    await world.ok(ANA, "decline 1")
    await send(world, alert(status="resolved"))
    world.clock.advance(days=1)
    await send(world, alert(began="04:00"))
    assert await world.states() == ["declined", "approved"]


async def test_a_decline_is_loaded_only_while_it_may_be_in_force(make_world, monkeypatch):
    world, in_force, loaded = await declined(make_world), declines.in_force, []
    monkeypatch.setattr(
        declines, "in_force", lambda old, *more: loaded.append(old.id) or in_force(old, *more)
    )
    world.clock.advance(days=30)
    await world.drift(a="2", b="2")
    assert [each.number for each in (await newest(world)).declines] == [1] and loaded
    await world.drift(a="1", b="1")
    loaded.clear()
    await world.drift(a="3")
    assert (await newest(world)).state == "pending" and not loaded


async def test_past_runs_are_read_once_and_only_for_a_decline_that_is_repeated(
    make_world, monkeypatch
):
    world = await alerting(make_world)
    each_started_since, reads = Proposals.each_started_since, []

    def counted(*args):
        reads[-1] += 1
        return each_started_since(*args)

    monkeypatch.setattr(Proposals, "each_started_since", counted)
    for number, name in enumerate(("web", "api", "jobs", "web", "web"), 1):
        reads.append(0)
        await world.ok(OLGA, f"run trim api name={name}")
        await world.ok(ANA, f"decline {number}")
    assert reads[:3] == [0, 0, 0] and reads[3] == reads[4] > 0


async def test_an_agent_does_not_run_what_was_declined_until_a_person_has(make_world):
    top = '[agents.bot]\nenvironments = "prod"\npropose = true\nactions = "scale"\n'
    world = await make_world(top=top, prod='bound.recoverable = "service"')

    async def ask(token=""):
        agent_request = AgentRequest("Load", token)
        return await world.ok(Actor("agent:bot"), SCALE, channel=None, agent_request=agent_request)

    await ask((await ask()).data["token"])
    await world.ok(ANA, "decline 1")
    await ask((await ask()).data["token"])
    assert (await newest(world)).brake == "it was declined in #1"
    await world.approve(2)
    world.network.live["a"] = "1"
    await ask((await ask()).data["token"])
    assert (await newest(world)).state == "verified"
