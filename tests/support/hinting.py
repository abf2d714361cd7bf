"""Events about the fake network, and servers that act on them a round at a time."""

import asyncio
from contextlib import asynccontextmanager
from dataclasses import replace

from driftgate_core.model.edit import Edit, Via
from driftgate_core.model.hint import CloudEvent, CloudResource
from driftgate_core.ports.backend import PlanResult
from driftgate_core.workflows.drift.events import receive

ACCOUNT, REGION = "111111111111", "eu-west-1"
WHOLE = "whole"


def resource(address, *names, account=ACCOUNT, region=REGION, service="ec2"):
    return CloudResource(address, names, account, region, service)


class Cloud:
    """A fake target whose scans name its resources, and which can look at some of them."""

    def __init__(self, world, target="network"):
        self.infra = world.infra[target]
        self.resources = [resource("a", "sg-a"), resource("b", "sg-b")]
        # The addresses of each narrow look, or WHOLE.
        self.looks = []
        # Awaited once, after the next look has read the values.
        self.meanwhile = None
        world.use(target, backend=self)

    @asynccontextmanager
    async def session(self):
        async with self.infra.session() as session:

            async def read(only, what):
                self.looks.append(what)
                found = await session.plan(only)
                if meanwhile := self.meanwhile:
                    self.meanwhile = None
                    await meanwhile()
                return found

            async def plan(only=()):
                found = await read(only, WHOLE)
                survey = replace(found.survey, cloud_resources=tuple(self.resources))
                return PlanResult(survey, found.prepared)

            async def look(addresses):
                found = await read(addresses, list(addresses))
                survey = replace(found.survey, seen=frozenset(addresses), complete=False)
                return PlanResult(survey, found.prepared)

            yield replace(session, plan=plan, look=look)


async def indexed(world, *resources, target="network"):
    cloud = Cloud(world, target)
    cloud.resources = list(resources) or cloud.resources
    await world.scan(target)
    cloud.looks.clear()
    world.clock.advance(minutes=10)
    return cloud


def event(world, *names, key="1", account=ACCOUNT, region=REGION, service="ec2", at=None):
    actor = f"arn:aws:iam::{ACCOUNT}:user/dana"
    edit = Edit(actor, at or world.clock.now(), "Modify", Via.CONSOLE, key, "dana")
    return CloudEvent(edit, account, region, names, service)


async def send(world, *names, **fields):
    await receive(world.ctx, [event(world, *names, **fields)])


async def waiting(world):
    async with world.ctx.store.read() as reader:
        return [(hint.target, hint.address) for hint in await reader.hints.waiting()]


async def after(world, seconds, *servers):
    """Let the time pass, then have each server do one round's work. By default a new one does."""
    world.clock.advance(seconds=seconds)
    servers = servers or [world.loops()]
    await asyncio.gather(*(server.start_waiting_work() for server in servers))
    for server in servers:
        for jobs in (server.runs, server.scans, server.deliveries):
            await jobs.finished()
