"""driftgate in one process: the real configuration, core and store, driven a step at a time."""

import asyncio
import subprocess
from contextlib import asynccontextmanager
from dataclasses import replace

import sqlalchemy as sa

from driftgate_adapters.store.location import Server
from driftgate_bot.config.load import load
from driftgate_bot.server.loops import Loops
from driftgate_bot.server.periodic import periodic_tasks
from driftgate_bot.server.remote.exchange import Exchange
from driftgate_bot.server.remote.remote_backend import with_remote_backends
from driftgate_bot.server.server_role import ServerRole
from driftgate_bot.wiring import open_app
from driftgate_core.commands.dispatch import dispatch
from driftgate_core.model.actor import Actor, Origin
from driftgate_core.model.proposal import State
from driftgate_core.model.request import Request
from driftgate_core.ports.tools import TargetTools
from driftgate_core.workflows.drift.scan import scan
from driftgate_core.workflows.findings import alert_cards
from driftgate_core.workflows.health.triage import triage
from driftgate_core.workflows.notify import deliver
from driftgate_core.workflows.run.attempt import Attempt
from driftgate_core.workflows.runtime import audit
from driftgate_core.workflows.upkeep import recover
from tests.support.fakes import FakeChat, FakeClock, FakeInfra
from tests.support.programs import program

ANA, BOB, CY, OLGA, NOBODY = (f"slack:U{it}" for it in ("ANA", "BOB", "CY", "OLGA", "NOBODY"))
PROD, STAGING = "slack:CPROD", "slack:CSTAGING"
TEAM = """
{top}
[people.ana]
slack = "UANA"
cli = "ana"

[people.bob]
slack = "UBOB"
cli = "bob"

[roles]
operators = ["slack:UOLGA"]
approvers = ["ana", "bob", "slack:UCY", "cli:cy", "slack-group:SSRE"]
break_glass = ["ana", "bob"]

[environments.staging]
channels = ["slack:CSTAGING"]

[environments.prod]
channels = {channels}
expires_after = "4h"
{prod}
"""
FAKE_TARGETS = """
[targets.network]
kind = "kubernetes"
environment = "prod"
path = "."
{network}

[targets.sandbox]
kind = "terraform"
environment = "staging"
path = "."
"""


def team(top="", prod="", channels=(PROD,)):
    return TEAM.format(top=top, prod=prod, channels=list(channels))


def fake_estate(network="", **options):
    return team(**options) + FAKE_TARGETS.format(network=network)


class HeldJobs(list):
    """Keeps a server's jobs for the test to run, so that their errors fail the test."""

    def start(self, _key, job):
        self.append(job)


class World:
    def __init__(self, app):
        self.app, self.path = app, app.config.path
        self.clock, self.chat = FakeClock(), FakeChat()
        app.store.clock = self.clock
        self.ctx = replace(app.ctx, clock=self.clock, chats={"slack": self.chat})
        # However busy the machine is, no preview counts as slow.
        self.ctx = replace(self.ctx, preview_wait=60)

    def fake_backends(self):
        self.infra = {name: FakeInfra(name) for name in self.ctx.estate.targets}
        self.network = self.infra["network"]
        for name, infra in self.infra.items():
            self.use(name, backend=infra, diagnoser=None)

    def use(self, target, **tools):
        """Give a target other tools: a `backend`, an `editor` or a `probe`."""
        before = self.ctx.tools.get(target) or TargetTools(backend=None, editor=None)
        self.ctx = replace(self.ctx, tools={**self.ctx.tools, target: replace(before, **tools)})

    def session(self, target="network"):
        """Open a session with the target's backend directly, bypassing the gate."""
        return self.ctx.tools[target].backend.session()

    def reconfigure(self, text):
        self.path.write_text(text)
        self.ctx = replace(self.ctx, estate=load(self.path).estate)

    async def say(self, who, command, channel=PROD, thread=None, **extra):
        actor = who if isinstance(who, Actor) else await self.chat.identify(who)
        origin = Origin() if actor.account.startswith("cli:") else Origin(channel, thread)
        return await dispatch(self.ctx, Request(actor, origin, command, **extra))

    async def ok(self, who, command, **extra):
        reply = await self.say(who, command, **extra)
        assert reply.refusal is None, reply.refusal
        return reply

    async def refused(self, who, command, **extra):
        """Send a command that must be refused, and return the refusal's code."""
        reply = await self.say(who, command, **extra)
        assert reply.refusal, f"{command} was accepted"
        return reply.refusal.code

    async def scan(self, target="network"):
        await recover.sweep(self.ctx)
        scanned = await scan(self.ctx, self.ctx.estate.targets[target])
        await self.triage()
        return scanned

    async def triage(self):
        for environment in ("", *self.ctx.estate.environments):
            await triage(self.ctx, environment)
        await self.flush()

    async def drift(self, **live):
        """Change the fake network by hand, and scan it."""
        self.network.live |= live or {"a": "2"}
        return await self.scan()

    async def work(self):
        """Do the work that waits for a server. Returns whether each run that it took up started.

        The server's own round decides what to start. One round's runs end before the next round's
        triage, and so on, which gives every test the same order. Schedules need `serving`.
        """
        attempts = await asyncio.gather(*(job() for job in (await self._round()).runs))
        for job in (await self._round()).scans:
            await job()
        for job in (await self._round()).deliveries:
            await job()
        return [attempt is Attempt.RAN for attempt in attempts]

    async def _round(self):
        loops = Loops(self.ctx, Exchange(self.app.store), ServerRole(), [])
        loops.runs, loops.scans, loops.deliveries = HeldJobs(), HeldJobs(), HeldJobs()
        await loops.start_waiting_work()
        return loops

    @asynccontextmanager
    async def running(self):
        """Start the approved fix on the fake network, and pause its apply until the block ends."""
        self.network.may_finish.clear()
        working = asyncio.create_task(self.work())
        await self.network.applying.wait()
        try:
            yield
        finally:
            self.network.may_finish.set()
            await working

    async def flush(self):
        await alert_cards.draw_stale(self.ctx)
        for channel in await deliver.due_channels(self.ctx):
            await deliver.deliver(self.ctx, channel)

    async def approve(self, number=1):
        await self.ok(ANA, f"approve {number}")
        await self.work()
        return await self.proposal(number)

    async def run(self, words, who=OLGA):
        """Say `run` or `revert`, and return the new proposal once whatever may run has run."""
        number = (await self.ok(who, words)).data["proposal"]["id"]
        await self.work()
        return await self.proposal(number)

    async def break_glass(self, number=1, confirm="network"):
        await self.ok(ANA, f"break-glass {number} --reason needed --confirm {confirm}")
        await self.work()
        return await self.proposal(number)

    async def proposal(self, number=1):
        async with self.ctx.store.read() as reader:
            return await reader.proposals.get(number)

    async def proposals(self, *states):
        async with self.ctx.store.read() as reader:
            return await reader.proposals.in_state(*(states or State))

    async def states(self):
        return [each.state for each in await self.proposals()]

    async def findings(self):
        async with self.ctx.store.read() as reader:
            return await reader.findings.open(self.ctx.estate.targets)

    async def events(self, number=None):
        async with self.ctx.store.read() as reader:
            events = [entry.event async for entry in reader.audit.entries()]
        return [each for each in events if number in (None, each.proposal)]

    async def verify_audit(self, expected=None):
        async with self.ctx.store.read() as reader:
            return (await audit.verify(reader, expected)).head

    def stored_bytes(self):
        database = self.app.config.database
        if isinstance(database, Server):
            return subprocess.check_output([program("pg_dump", "postgres"), database.url])
        return b"".join(it.read_bytes() for it in database.parent.glob("*.db*"))

    async def sql(self, statement):
        async with self.app.store.write() as tx:
            result = await tx.sql.execute(sa.text(statement))
            return [*map(tuple, result)] if result.returns_rows else None

    def loops(self, roles=None):
        """Return the loops of one more server."""
        roles, exchange = roles or ServerRole(), Exchange(self.app.store)
        ctx = with_remote_backends(self.ctx, roles, exchange)
        return Loops(ctx, exchange, roles, [*periodic_tasks(ctx, self.app.config, roles)])

    @asynccontextmanager
    async def serving(self, roles=None):
        loops, done = self.loops(roles), asyncio.Event()
        self.app.store.on_work.append(loops.wake)
        await loops.announce()
        working = asyncio.create_task(loops.run(until=done))
        try:
            yield loops
        finally:
            self.ctx.halt.set()
            done.set()
            loops.wake()
            await working
            for jobs in (loops.runs, loops.scans, loops.deliveries):
                await jobs.finished()
            await loops.sign_off()


@asynccontextmanager
async def open_world(folder, text):
    path = folder / "driftgate.toml"
    path.write_text(text)
    async with open_app(load(path), chat=False) as app:
        yield World(app)


async def fixed(world, number=1):
    proposal = await world.approve(number)
    assert proposal.state == "verified", (proposal.note, proposal.receipt.error)
    return proposal


async def unseen(world):
    """Scan, and say of each open finding why the scan didn't see it."""
    await world.scan()
    return {finding.address: finding.unseen for finding in await world.findings()}
