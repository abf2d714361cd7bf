"""Requesting the actions that the configuration schedules. The gate treats them like any other."""

from driftgate_core.errors import Code, Refusal
from driftgate_core.messages import notices
from driftgate_core.messages.outgoing import Outgoing
from driftgate_core.model.actor import SYSTEM, Actor
from driftgate_core.model.catalog import Order
from driftgate_core.model.proposal import State
from driftgate_core.model.target import Target
from driftgate_core.policy.schedule import last_due, request_key
from driftgate_core.ports.store import Reader
from driftgate_core.workflows.approval.order import propose_order
from driftgate_core.workflows.runtime.context import Context
from driftgate_core.workflows.runtime.ledger import Ledger


async def keep(ctx: Context, target: Target) -> None:
    """Request the target's scheduled actions that are due.

    They go one at a time and in order, since each is previewed on the result of the last.
    """
    for action, cron in target.timetable:
        if (due := last_due(cron, target.timezone, ctx.clock.now())) is None:
            continue
        key = request_key(target.name, action, due)
        async with ctx.store.read() as reader:
            if await reader.requests.is_known(key):
                continue
            if await _must_wait(reader, target):
                return
        refusal = await _request(ctx, target, Order(action))
        # Only now, so that a crash during the preview doesn't lose this time.
        async with ctx.store.write() as tx:
            ledger = Ledger(ctx, tx)
            if await tx.requests.add_if_new(key, ledger.now) and refusal:
                await ledger.audit("schedule_missed", target.name, note=f"{action}: {refusal}")
                notice = notices.not_started(target, Order(action), str(refusal))
                await ledger.send(target.environment, Outgoing(notice))


async def _must_wait(reader: Reader, target: Target) -> bool:
    """Whether a run or another scheduled action is ahead.

    A held target or a person's approved proposal isn't waited for, since it may stay for days.
    """
    if holders := await reader.proposals.locking([target.name]):
        return any(holder.state is State.RUNNING for holder in holders)
    ahead = await reader.proposals.in_state(State.APPROVED, State.RUNNING, targets=[target.name])
    # To run during another run's wait would cost that run its undo.
    return any(proposal.watch or proposal.requester == SYSTEM for proposal in ahead)


async def _request(ctx: Context, target: Target, order: Order) -> Refusal | None:
    """Request the action, and return the refusal if there is one.

    A refusal caused by a shutdown or the database is raised, so that the action is requested again.
    """
    try:
        await propose_order(ctx, Actor(SYSTEM), target, order)
    except Refusal as refusal:
        if refusal.code is Code.STORE or ctx.halt.is_set():
            raise
        return refusal
    return None
