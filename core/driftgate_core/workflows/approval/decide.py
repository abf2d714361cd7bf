"""People's decisions on a proposal."""

from dataclasses import replace

from driftgate_core.errors import Code, Refusal
from driftgate_core.model.actor import Actor
from driftgate_core.model.estate import Estate, Role
from driftgate_core.model.proposal import WAITING, Proposal, State, Vote
from driftgate_core.policy import access, gate
from driftgate_core.ports.store import Reader
from driftgate_core.workflows.proposals import declines, freeze
from driftgate_core.workflows.runtime import known
from driftgate_core.workflows.runtime.context import Context
from driftgate_core.workflows.runtime.ledger import Ledger, load


async def require_not_held(reader: Reader, target: str) -> None:
    for run in await reader.proposals.locking([target]):
        if run.state is State.INTERRUPTED:
            raise Refusal(
                Code.TARGET_HELD,
                f"{target} is held, because #{run.id} was interrupted. Check what it "
                f"left with “show {run.id}”, then say “unlock {target}”.",
            )


async def vote(
    ctx: Context,
    actor: Actor,
    number: int,
    *,
    break_glass: bool = False,
    reason: str = "",
    confirm: str = "",
) -> Proposal:
    async with ctx.store.write() as tx:
        ledger = Ledger(ctx, tx, actor.account)
        proposal = await freeze.applied_to(ctx, tx, await load(tx, number))
        gate.check_voter(proposal, actor, ctx.estate, break_glass=break_glass)
        (await known.differences(ctx, tx)).require_match(proposal.target)
        await require_not_held(tx, proposal.target)
        if break_glass:
            gate.check_break_glass(proposal, ctx.estate, reason, confirm)
        cast = Vote(actor, ledger.now, break_glass, reason)
        proposal = gate.with_vote(proposal, cast, ctx.estate)
        if break_glass:
            await ledger.amend(proposal, "break_glass", note=reason)
        else:
            await ledger.amend(proposal, "vote")
        if gate.status(proposal, ctx.estate).met:
            proposal = await ledger.move(proposal, State.APPROVED)
        await ledger.announce(proposal, cast)
        return proposal


def check_decline(proposal: Proposal, actor: Actor, estate: Estate) -> None:
    access.require(actor, Role.APPROVER, estate.environment(proposal.environment), "decline")
    gate.require_state(proposal, "decline", *WAITING)


async def decline(ctx: Context, actor: Actor, number: int, reason: str) -> Proposal:
    async with ctx.store.write() as tx:
        proposal = await load(tx, number)
        check_decline(proposal, actor, ctx.estate)
        return await _decline(Ledger(ctx, tx, actor.account), proposal, reason)


async def cancel(ctx: Context, actor: Actor, number: int) -> Proposal:
    """End a proposal that hasn't started, or ask the worker to interrupt one that has."""
    async with ctx.store.write() as tx:
        ledger = Ledger(ctx, tx, actor.account)
        proposal = await load(tx, number)
        gate.check_cancel(proposal, actor, ctx.estate)
        if proposal.state is not State.RUNNING:
            return await _decline(ledger, proposal, "cancelled before it ran")
        if not proposal.stopped_by:
            proposal = replace(proposal, stopped_by=actor.account)
            await ledger.amend(proposal, "cancel_requested")
        return proposal


async def _decline(ledger: Ledger, proposal: Proposal, reason: str) -> Proposal:
    if not proposal.picked:
        status = await ledger.tx.statuses.get(proposal.target)
        await ledger.tx.statuses.save(replace(status, declined=proposal.plan.digest))
    ended = await ledger.move(replace(proposal, stopped_by=ledger.actor), State.DECLINED, reason)
    await declines.show_on_waiting(ledger, proposal.target)
    return ended
