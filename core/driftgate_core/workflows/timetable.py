"""Asking for the actions that the configuration schedules. The gate treats them like any other."""

from driftgate_core.errors import Refusal
from driftgate_core.messages import notices
from driftgate_core.messages.outgoing import Outgoing
from driftgate_core.model.actor import SYSTEM, Actor
from driftgate_core.model.catalog import Order
from driftgate_core.model.proposal import State
from driftgate_core.model.target import Target
from driftgate_core.policy.schedule import last_due, request_key
from driftgate_core.workflows import freeze
from driftgate_core.workflows.context import Context
from driftgate_core.workflows.ledger import Ledger
from driftgate_core.workflows.order import place


async def keep(ctx: Context, target: Target) -> None:
    """One at a time and in their order, since each is previewed on what the last one left."""
    for action, cron in target.timetable:
        now = ctx.clock.now()
        if (due := last_due(cron, target.timezone, now)) is None:
            continue
        async with ctx.store.write() as tx:
            if await tx.proposals(State.APPROVED, State.RUNNING, targets=[target.name]):
                return
            if await freeze.current(ctx, tx, target.environment, target.name):
                return
            if not await tx.first_time(request_key(target.name, action, due), now):
                continue
        try:
            await place(ctx, Actor(SYSTEM), target, Order(action))
        except Refusal as refusal:
            async with ctx.store.write() as tx:
                ledger = Ledger(ctx, tx)
                await ledger.audit("schedule_missed", target.name, note=f"{action}: {refusal}")
                notice = notices.not_started(target, Order(action), str(refusal))
                await ledger.send(target.environment, Outgoing(notice))
