"""Reminders, and catching up with time, a dead worker or an edit to the configuration."""

from dataclasses import replace

from driftgate_core.errors import Code, Refusal
from driftgate_core.messages import card
from driftgate_core.messages.message import say
from driftgate_core.model.actor import Actor
from driftgate_core.model.estate import Role
from driftgate_core.model.proposal import Proposal, State
from driftgate_core.policy import access
from driftgate_core.workflows.findings import suppressions
from driftgate_core.workflows.proposals import freeze
from driftgate_core.workflows.runtime.context import Context
from driftgate_core.workflows.runtime.lease import beat_of
from driftgate_core.workflows.runtime.ledger import Ledger
from driftgate_core.workflows.upkeep import renames

# A worker whose lease has run out gets this many beats of a free database to renew it.
_LAST_BEATS = 2


async def _still_silent(ctx: Context) -> set[int]:
    """The runs whose worker hasn't renewed its lease, though the database was free for that."""
    beat = beat_of(ctx)
    for _ in range(2 * _LAST_BEATS):
        asked_at = ctx.clock.now()
        async with ctx.store.claim():
            if (ctx.clock.now() - asked_at).total_seconds() > beat:
                return set()
        await ctx.clock.sleep(beat / 2)
    async with ctx.store.read() as reader:
        return {each.id for each in await reader.proposals.overdue(ctx.clock.now())}


async def sweep(ctx: Context) -> None:
    async with ctx.store.read() as reader:
        now = ctx.clock.now()
        overdue = await reader.proposals.overdue(now)
        if not (
            overdue
            or await reader.suppressions.expired(now)
            or await freeze.stale(ctx, reader)
            or await renames.is_due(ctx, reader)
        ):
            return
    silent = {each.id for each in overdue if each.state is State.RUNNING}
    if silent:
        silent &= await _still_silent(ctx)
    async with ctx.store.write() as tx:
        ledger = Ledger(ctx, tx)
        await freeze.keep_up(ledger)
        await suppressions.wake_snoozed(ledger)
        for proposal in await tx.proposals.overdue(ledger.now):
            if proposal.state is State.PENDING and proposal.expires_at > ledger.now:
                await ledger.remind(proposal)
                continue
            if proposal.state is not State.RUNNING:
                await ledger.move(proposal, State.EXPIRED, "Its time ran out. Nothing was applied.")
                continue
            if proposal.id not in silent:
                continue
            # Should the worker wake up, it finds that the lease is no longer its own.
            await tx.leases.release(proposal.target, proposal.worker or "")
            note = "Its worker went silent during the run. The run will not be repeated."
            await ledger.move(proposal, State.INTERRUPTED, note)
        # Last, since a name is only free to change once its dead run has been closed.
        await renames.follow(ledger)


async def unlock(ctx: Context, actor: Actor, target: str) -> Proposal:
    """Let runs start again after an interrupted one. A tool's own locks are never touched."""
    async with ctx.store.write() as tx:
        ledger = Ledger(ctx, tx, actor.account)
        access.require(actor, Role.APPROVER, await ledger.rules_of(target), "unlock")
        for held in await tx.proposals.locking([target]):
            if held.state is State.RUNNING:
                raise Refusal(
                    Code.TARGET_BUSY,
                    f"#{held.id} is still running on {held.target}. “cancel {held.id}” stops it.",
                )
            # It may be the hold of a removed target, in another environment.
            rules = await ledger.rules_of(held.target)
            access.require(actor, Role.APPROVER, rules, f"unlock {held.target}")
            unlocked = replace(held, unlocked_by=actor.account)
            await ledger.amend(unlocked, "unlocked")
            by = card.people([actor.account], ctx.estate)
            await ledger.reply(unlocked, say(by, f" unlocked {target}."))
            return unlocked
    raise Refusal(Code.WRONG_STATE, f"{target} isn't held, so there is nothing to unlock.")
