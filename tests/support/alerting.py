"""A world with a service, a runbook of real commands, and alerts for it."""

import asyncio
import json

from driftgate_adapters.monitoring.alerts import from_webhook
from driftgate_adapters.monitoring.webhook import store
from driftgate_bot.server.periodic import polls
from driftgate_core.model.symptom import Health, Reading
from driftgate_core.workflows.runtime.shared_secrets import redactor_for
from tests.support.world import fake_estate

SERVICE = """
[targets.api]
kind = "service"
environment = "prod"
alerts = { team = "api" }
"""
TRIM = """
[runbooks.trim]
description = "Trim the logs"
targets = ["api"]
reversibility = "lossless"
impact = "one"
params.name = { pattern = "[a-z-]+", from_label = "service" }
on = { alertname = "DiskFull" }
steps = [{ run = ["sh", "-c", "echo \\"$1\\" >> trimmed", "sh", "{name}"] }]
clear_timeout = "1s"
"""


def alert(name="DiskFull", status="firing", began="03:00", **labels):
    return {
        "status": status,
        "labels": {"alertname": name, "team": "api", "service": "web", **labels},
        "annotations": {"summary": "The disk is full"},
        "startsAt": f"2025-01-07T{began}:00.123456789Z",
    }


async def send(world, *alerts, **more):
    redactor = await redactor_for(world.ctx)
    batch = from_webhook(json.dumps({"alerts": alerts, **more}).encode(), redactor)
    await store(world.ctx, batch)
    await world.triage()


async def alerting(make_world, more=TRIM, service=SERVICE, **options):
    world = await make_world(fake_estate(**options) + service + more)
    real = world.ctx.tools["api"].backend
    world.fake_backends()
    world.use("api", backend=real)
    return world


async def work_until_it_clears(world, *alerts):
    """Run what is approved, and resolve the alerts once the run has begun to wait for that."""
    waiting, cleared = asyncio.Event(), asyncio.Event()

    async def sleep(_):
        waiting.set()
        await cleared.wait()

    world.clock.sleep = sleep
    working = asyncio.create_task(world.work())
    await waiting.wait()
    await send(world, *({**each, "status": "resolved"} for each in alerts))
    cleared.set()
    await working
    del world.clock.sleep


async def poll_once(world):
    for periodic_task in polls(world.ctx, world.app.config):
        await periodic_task.work()
    await world.triage()


def probe(world, target, **checks):
    """Each check is a function that gives its health."""

    async def read():
        return [Reading(name, Health(it()), f"seen {it()}") for name, it in checks.items()]

    world.use(target, probe=read)
