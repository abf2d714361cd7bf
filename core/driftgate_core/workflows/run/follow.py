"""Waiting for a proposal to end, for callers that have no chat thread to watch."""

import asyncio
from collections.abc import Callable
from datetime import timedelta

from driftgate_core.model.proposal import Proposal, State
from driftgate_core.workflows.run.attempt import Attempt
from driftgate_core.workflows.run.execute import execute
from driftgate_core.workflows.runtime import dependencies, known, presence
from driftgate_core.workflows.runtime.context import Context
from driftgate_core.workflows.runtime.ledger import load
from driftgate_core.workflows.upkeep import recover

# A server gets the first chance, since it is the one that was given the credentials.
_SERVERS_TURN = timedelta(seconds=3)
_POLL, _IDLE_POLL = 0.1, 0.3


async def wait_for(ctx: Context, number: int, seconds: float) -> Proposal:
    """Return the proposal once it has ended, or as it is when the time is up. This runs nothing."""
    deadline = ctx.clock.now() + timedelta(seconds=seconds)
    while True:
        await recover.sweep(ctx)
        async with ctx.store.read() as reader:
            proposal = await load(reader, number)
        if proposal.state.final or ctx.clock.now() >= deadline:
            return proposal
        await ctx.clock.sleep(_IDLE_POLL)


def _was_delayed(ended: asyncio.Task[Attempt] | None) -> bool:
    return ended is not None and not ended.exception() and ended.result() is Attempt.DELAYED


async def wait_or_run(
    ctx: Context, number: int, on_progress: Callable[[Proposal], None]
) -> Proposal:
    """Wait for the run, and do it here if no worker takes it.

    A fix that it has to wait for is dealt with first, in the same way. Returns early, with the
    proposal still approved, if nothing here can start it.
    """
    began = ctx.clock.now()
    running: asyncio.Task[Attempt] | None = None
    try:
        while True:
            # Before the proposal is read, so that it has all that the last attempt wrote.
            idle = running is None or running.done()
            await recover.sweep(ctx)
            async with ctx.store.read() as reader:
                proposal = await load(reader, number)
                holders = await reader.proposals.locking([proposal.target])
                mismatched = (await known.differences(ctx, reader)).mismatched
                servers = (await reader.servers.roles(ctx.clock.now())).values()
                blocker_of = await dependencies.blockers(reader, ctx.estate, ctx.clock.now())
            working = [presence.working(proposal.environment) in each for each in servers]
            # Where the work is split, this machine may well be one without the credentials.
            ours = all(working) and (not working or ctx.clock.now() >= began + _SERVERS_TURN)
            if proposal.state not in (State.APPROVED, State.RUNNING):
                return proposal
            if not proposal.is_due(ctx.clock.now()):
                return proposal
            on_progress(proposal)
            if idle and proposal.state is State.APPROVED and (ahead := blocker_of(proposal)):
                left = await wait_or_run(ctx, ahead.id, on_progress)
                if left.state in (State.APPROVED, State.RUNNING) and left.is_due(ctx.clock.now()):
                    return proposal
                continue
            if idle:
                held = any(each.state is State.INTERRUPTED for each in holders)
                unserved = working and not any(working)
                stuck = _was_delayed(running) or proposal.target in mismatched or unserved
                has_no_worker = proposal.state is State.APPROVED or proposal.behind
                if ctx.halt.is_set() or held or (stuck and has_no_worker):
                    return proposal
                if (proposal.watch or not holders) and ours:
                    if running:
                        running.result()
                    running = asyncio.create_task(execute(ctx, proposal))
            await ctx.clock.sleep(_POLL)
    finally:
        if running:
            await running
