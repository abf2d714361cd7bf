"""Reminders, and closing what time or a dead worker has left open."""

from dataclasses import replace

from driftgate_core.errors import Code, Refusal
from driftgate_core.messages import card
from driftgate_core.messages.message import say
from driftgate_core.model.actor import Actor
from driftgate_core.model.estate import Role
from driftgate_core.model.proposal import Proposal, State
from driftgate_core.model.target import Target
from driftgate_core.policy import access
from driftgate_core.workflows import freeze, holds
from driftgate_core.workflows.context import Context
from driftgate_core.workflows.ledger import Ledger


async def sweep(ctx: Context) -> None:
    async with ctx.store.read() as reader:
        now = ctx.clock.now()
        if not (
            await reader.overdue(now)
            or await reader.holds_until(now)
            or await freeze.stale(ctx, reader)
        ):
            return
    async with ctx.store.write() as tx:
        ledger = Ledger(ctx, tx)
        await freeze.keep_up(ledger)
        await holds.wake_snoozed(ledger)
        for proposal in await tx.overdue(ledger.now):
            if proposal.state is State.PENDING and proposal.expires_at > ledger.now:
                await ledger.remind(proposal)
                continue
            if proposal.state is not State.RUNNING:
                await ledger.move(proposal, State.EXPIRED, "Its time ran out. Nothing was applied.")
                continue
            # Should the worker wake up, it finds that the lease is no longer its own.
            await tx.drop_lease(proposal.target, proposal.worker or "")
            note = "Its worker went silent during the run. The run will not be repeated."
            await ledger.move(proposal, State.INTERRUPTED, note)


async def unlock(ctx: Context, actor: Actor, target: Target) -> Proposal:
    """Let runs start again after an interrupted one. A tool's own locks are never touched."""
    access.require(actor, Role.APPROVER, ctx.estate.environment(target.environment), "unlock")
    async with ctx.store.write() as tx:
        for held in await tx.holders([target.name]):
            if held.state is State.RUNNING:
                raise Refusal(
                    Code.TARGET_BUSY,
                    f"#{held.id} is still running on {target.name}. “cancel {held.id}” stops it.",
                )
            ledger = Ledger(ctx, tx, actor.account)
            unlocked = replace(held, unlocked_by=actor.account)
            await ledger.amend(unlocked, "unlocked")
            by = card.people([actor.account], ctx.estate)
            await ledger.reply(unlocked, say(by, f" unlocked {target.name}."))
            return unlocked
    raise Refusal(Code.WRONG_STATE, f"{target.name} isn't held, so there is nothing to unlock.")
