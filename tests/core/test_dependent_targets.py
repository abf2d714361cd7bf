"""Targets that read each other's outputs: who is named, who is scanned, and who runs first."""

from contextlib import asynccontextmanager
from dataclasses import replace

import pytest

from driftgate_core.model.plan import Action, Cause, Change
from driftgate_core.model.state_links import StateLinks, StateRead
from driftgate_core.ports.backend import Session
from driftgate_core.workflows.run.dependents import scan_readers
from driftgate_core.workflows.run.execute import execute
from driftgate_core.workflows.run.follow import wait_or_run
from tests.support.fakes import FakeInfra, FakeSession, words
from tests.support.world import ANA, STAGING, fixed, team

VPC = Change("output.vpc", Action.UPDATE, Cause.CODE, "")


class Linked(FakeInfra):
    """Each of its fixes changes the output `vpc`."""

    def __init__(self, name, reads):
        super().__init__(name)
        self.links = StateLinks((name,), tuple(StateRead(*each) for each in reads.items()))

    @asynccontextmanager
    async def session(self):
        yield Session(LinkedSession(self).plan)


class LinkedSession(FakeSession):
    async def look(self, only=()):
        survey = await super().look(only)
        plan = survey.plan and replace(survey.plan, side_effects=(VPC,))
        return replace(survey, plan=plan, links=self.infra.links)


@pytest.fixture
def linked(make_world):
    async def make(staging=(), **reads):
        tables = (
            f'[targets.{name}]\nkind = "terraform"\npath = "{name}"\n'
            f'environment = "{"staging" if name in staging else "prod"}"\n'
            for name in reads
        )
        world = await make_world(team() + "".join(tables))
        world.infra = {name: Linked(name, each) for name, each in reads.items()}
        for name, infra in world.infra.items():
            world.use(name, backend=infra)
        return world

    return make


async def drift(world, *names):
    for name in names:
        world.infra[name].live["a"] = "2"
        await world.scan(name)


async def started(world):
    return [each.target for each in await world.events() if each.event == "running"]


async def wanted(world):
    async with world.ctx.store.read() as reader:
        return {name for name, each in (await reader.statuses.all()).items() if each.wanted}


async def test_the_readers_of_a_changed_output_are_named_and_then_scanned(linked):
    world = await linked(
        network={},
        app={"network": ("vpc",)},
        any={"network": None},
        dns={"network": ("zone",)},
        sandbox={"network": None},
        staging=["sandbox"],
    )
    await drift(world, "network")
    for name in ("app", "any", "dns", "sandbox"):
        await world.scan(name)
    shown = (await world.ok(ANA, "show 1")).data["proposal"]
    assert (shown["dependent_targets"], shown["hidden_dependents"]) == (("any", "app"), 1)
    assert "read by: any, app, and 1 target in another environment" in world.chat.said()
    assert "sandbox" not in world.chat.said() and not await wanted(world)
    assert "Blast radius: nothing else here, but other targets read" in world.chat.said()
    run = await fixed(world)
    assert await wanted(world) == {"any", "app", "sandbox"}
    follow_up = await scan_readers(world.ctx, [run], lambda _: None)
    assert [each.target.name for each in follow_up.scans] == ["any", "app", "sandbox"]
    assert not await wanted(world)


async def test_an_offer_to_approve_all_alike_names_the_readers_of_each(linked):
    world = await linked(eu={}, us={}, asia={}, app={"us": None}, web={"asia": None})
    await drift(world, "eu", "us", "asia")
    assert "other targets read" not in world.chat.said()
    for name in ("app", "web"):
        await world.scan(name)
    offer = words((await world.ok(ANA, "approve 1 --alike")).message)
    assert "Changed outputs are read by: app, web." in offer and "knows of" not in offer


async def test_a_run_waits_for_what_it_depends_on_through_another_target(linked):
    world = await linked(network={}, db={"network": ()}, app={"db": None})
    await world.scan("db")
    await drift(world, "app", "network")
    await world.ok(ANA, "approve 1")
    await world.ok(ANA, "approve 2")
    assert await execute(world.ctx, await world.proposal(1)) is not None
    assert await started(world) == []
    await world.scan("db")
    assert "Queued behind #2 on network, which app depends on." in world.chat.said()
    await world.work()
    await world.work()
    assert await started(world) == ["network", "app"]


async def test_a_wait_does_not_name_another_environments_target(linked):
    world = await linked(app={"sandbox": None}, sandbox={}, staging=["sandbox"])
    await drift(world, "app", "sandbox")
    await world.ok(ANA, "approve 2", channel=STAGING)
    await world.ok(ANA, "approve 1")
    await world.scan("app")
    shown = (await world.ok(ANA, "show 1")).data["proposal"]
    assert shown["behind"] == {"reason": "dependency", "proposal": None}
    assert "Queued behind a fix in another environment" in world.chat.said()


async def test_a_fix_for_later_holds_nothing_up(linked):
    world = await linked(network={}, app={"network": None})
    await drift(world, "network", "app")
    await world.ok(ANA, "approve 1 in 2h")
    await fixed(world, 2)


async def test_a_batch_is_approved_upstream_first_and_run_so_without_a_server(linked):
    world = await linked(network={}, app={"network": None})
    await drift(world, "app", "network")
    reply = await world.ok(ANA, "approve 1 2")
    assert [each["id"] for each in reply.data["results"]] == [1, 2]
    assert [each.proposal for each in await world.events() if each.event == "approved"] == [2, 1]
    assert (await wait_or_run(world.ctx, 1, lambda _: None)).state == "verified"
    assert await started(world) == ["network", "app"]


async def test_a_rollout_begins_upstream_and_gets_through_a_cycle(linked):
    world = await linked(a={"b": None}, b={"a": None, "network": None}, network={})
    await drift(world, "a", "b", "network")
    token = (await world.ok(ANA, "approve 1 --alike")).data["confirm"]
    await world.ok(ANA, f"approve 1 --alike --confirm {token}")
    assert [await world.work() for _ in range(3)] == [[True]] * 3
    assert await started(world) == ["network", "a", "b"]
