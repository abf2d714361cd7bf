"""People's decisions on a proposal."""

from dataclasses import replace

from driftgate_core.errors import Code, Refusal
from driftgate_core.messages.message import say, who
from driftgate_core.model import wording
from driftgate_core.model.actor import Actor
from driftgate_core.model.calendar import FreezeState
from driftgate_core.model.estate import Estate, Role
from driftgate_core.model.proposal import WAITING, Proposal, State, Vote
from driftgate_core.policy import access, gate, later
from driftgate_core.policy.when import Named, When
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


async def _require_free(ctx: Context, reader: Reader, target: str) -> None:
    (await known.differences(ctx, reader)).require_match(target)
    await require_not_held(reader, target)


async def with_approval(
    ctx: Context, reader: Reader, actor: Actor, proposal: Proposal, when: When | None
) -> Proposal:
    """Return the proposal with this person's approval as its last vote. Nothing is stored."""
    estate, now = ctx.estate, ctx.clock.now()
    proposal = await freeze.applied_to(ctx, reader, proposal)
    for_later = when is not Named.NOW and bool(when or later.agreed(proposal, estate))
    gate.check_voter(proposal, actor, estate, break_glass=False, for_later=for_later)
    await _require_free(ctx, reader, proposal.target)
    freezes = (await reader.freezes.all()).get(proposal.environment) or FreezeState()
    slot = later.slot_for(when, proposal, actor, estate, freezes, now)
    return gate.with_vote(proposal, Vote(actor, now, slot=slot), estate)


async def record_vote(ledger: Ledger, proposal: Proposal) -> Proposal:
    """Store a proposal's last vote, and approve it if that is enough."""
    estate, cast = ledger.ctx.estate, proposal.votes[-1]
    if any(vote.slot for vote in proposal.votes):
        proposal = later.with_reminder(proposal, estate, ledger.now)
    if cast.break_glass:
        await ledger.amend(proposal, "break_glass", note=cast.reason)
    elif slot := cast.slot:
        run_at = slot.start.isoformat()
        await ledger.amend(proposal, "vote", note=f"for {slot.label}", run_at=run_at)
    else:
        await ledger.amend(proposal, "vote")
    status = gate.status(proposal, estate)
    if status.overridden:
        proposal = await ledger.move(replace(proposal, rollout=()), State.APPROVED)
    elif status.met:
        proposal = await ledger.move(later.scheduled(proposal, estate), State.APPROVED)
    await ledger.announce(proposal, cast)
    return proposal


async def approve(ctx: Context, actor: Actor, number: int, when: When | None) -> Proposal:
    async with ctx.store.write() as tx:
        voted = await with_approval(ctx, tx, actor, await load(tx, number), when)
        return await record_vote(Ledger(ctx, tx, actor.account), voted)


async def break_glass(
    ctx: Context, actor: Actor, number: int, reason: str, confirm: str
) -> Proposal:
    async with ctx.store.write() as tx:
        ledger = Ledger(ctx, tx, actor.account)
        proposal = await freeze.applied_to(ctx, tx, await load(tx, number))
        gate.check_voter(proposal, actor, ctx.estate, break_glass=True)
        await _require_free(ctx, tx, proposal.target)
        gate.check_break_glass(proposal, ctx.estate, reason, confirm)
        cast = Vote(actor, ledger.now, break_glass=True, reason=reason)
        return await record_vote(ledger, gate.with_vote(proposal, cast, ctx.estate))


def check_decline(proposal: Proposal, actor: Actor, estate: Estate) -> None:
    access.require(actor, Role.APPROVER, estate.environment(proposal.environment), "decline")
    gate.require_state(proposal, "decline", *WAITING)


async def decline(ctx: Context, actor: Actor, number: int, reason: str) -> Proposal:
    async with ctx.store.write() as tx:
        proposal = await load(tx, number)
        check_decline(proposal, actor, ctx.estate)
        return await _decline(Ledger(ctx, tx, actor.account), proposal, reason)


async def cancel(
    ctx: Context, actor: Actor, number: int, *, only_approval: bool = False
) -> Proposal:
    """End a proposal that hasn't started, or ask the worker to interrupt one that has.

    Of one that is approved for later, only the approval is withdrawn.
    """
    async with ctx.store.write() as tx:
        ledger = Ledger(ctx, tx, actor.account)
        proposal = await load(tx, number)
        gate.check_cancel(proposal, actor, ctx.estate)
        if withdrawn := await _withdraw(ledger, proposal):
            return withdrawn
        if only_approval:
            raise Refusal(
                Code.WRONG_STATE,
                f"#{number} has no approval to withdraw: "
                f"it {wording.state_clause(proposal.state)}. “cancel {number}” stops it.",
            )
        if proposal.state is not State.RUNNING:
            return await _decline(ledger, proposal, "cancelled before it ran")
        if not proposal.stopped_by:
            proposal = replace(proposal, stopped_by=actor.account)
            await ledger.amend(proposal, "cancel_requested")
        return proposal


async def _withdraw(ledger: Ledger, proposal: Proposal) -> Proposal | None:
    """Withdraw an approval for later or, while it waits for others, the actor's own vote."""
    estate = ledger.ctx.estate
    name = estate.identity(ledger.actor)
    if proposal.state is State.APPROVED and proposal.slot:
        await ledger.reply(proposal, say(who(name), f" withdrew the approval of #{proposal.id}."))
        return await ledger.move(proposal, State.PENDING, "Its approval was withdrawn.")
    own = [each for each in proposal.votes if estate.identity(each.actor.account) == name]
    if proposal.state is not State.PENDING or not any(vote.slot for vote in own):
        return None
    kept = replace(proposal, votes=tuple(each for each in proposal.votes if each not in own))
    kept = later.with_reminder(kept, estate, ledger.now)
    await ledger.amend(kept, "vote_withdrawn")
    await ledger.reply(kept, say(who(name), f" withdrew their vote on #{kept.id}."))
    return kept


async def _decline(ledger: Ledger, proposal: Proposal, reason: str) -> Proposal:
    if not proposal.picked:
        status = await ledger.tx.statuses.get(proposal.target)
        await ledger.tx.statuses.save(replace(status, declined=proposal.plan.digest))
    ended = await ledger.move(replace(proposal, stopped_by=ledger.actor), State.DECLINED, reason)
    await declines.show_on_waiting(ledger, proposal.target)
    return ended
