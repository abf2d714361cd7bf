"""The last check before a run: its approvals must be valid under the current roles and rules."""

from dataclasses import replace

from driftgate_core.model.actor import Actor, platform_of
from driftgate_core.model.proposal import Proposal, Receipt, State
from driftgate_core.policy import gate
from driftgate_core.policy.freeze import came_between, is_exempt
from driftgate_core.ports.store import Transaction
from driftgate_core.workflows.proposals import freeze, unattended
from driftgate_core.workflows.run import turns
from driftgate_core.workflows.run.attempt import Attempt
from driftgate_core.workflows.runtime.context import Context
from driftgate_core.workflows.runtime.lease import Lease
from driftgate_core.workflows.runtime.ledger import Ledger, load

_UNCONFIRMED = "It starts once the server can confirm that its approvers are still in their groups."
_NEEDS_RELOAD = (
    "It was planned with a newer configuration than its worker has, so a reload is needed. "
    "It starts once a server has that configuration."
)


async def _current_actor(ctx: Context, actor: Actor) -> Actor:
    if chat := ctx.chats.get(platform_of(actor.account)):
        return await chat.identify(actor.account)
    if ctx.identify_remotely and (identified := await ctx.identify_remotely(actor.account)):
        return identified
    # With no way to ask, a role given to the account itself still counts. A group's doesn't.
    return replace(actor, groups=frozenset(), unconfirmed=bool(actor.groups))


async def _send_back_if_blocked(ledger: Ledger, proposal: Proposal) -> bool:
    environment = ledger.ctx.estate.environment(proposal.environment)
    approved_at = max(vote.at for vote in proposal.votes)
    since = max(approved_at, proposal.slot.start) if proposal.slot else approved_at
    was_frozen = came_between(environment, since, ledger.now) and not is_exempt(proposal)
    if proposal.freeze or was_frozen:
        await freeze.send_back(ledger, proposal)
        return True
    if any(vote.slot and not vote.slot.covers(ledger.now) for vote in proposal.votes):
        note = "It didn't start: one of its approvals is for another time."
        await ledger.move(replace(proposal, votes=()), State.PENDING, note)
        return True
    if proposal.unattended and (braked := await unattended.braked(ledger, proposal)):
        await ledger.move(
            braked, State.PENDING, "It didn't start: it now needs a person's approval."
        )
        return True
    return False


def _is_newer(proposal: Proposal, ctx: Context) -> bool:
    """Whether it was planned with newer settings. Planning again here would use older steps."""
    ours, its = ctx.stamp(ctx.estate.targets[proposal.target]), proposal.stamp
    return its is not None and its.digest != ours.digest and its.saved_at > ours.saved_at


async def _delay(ledger: Ledger, proposal: Proposal, note: str) -> Attempt:
    if proposal.note != note:
        await ledger.amend(replace(proposal, note=note), "delayed", note=note)
    return Attempt.DELAYED


async def claim(lease: Lease, number: int) -> Proposal | Attempt:
    """Move an approved proposal to `running`, or say why it doesn't start."""
    ctx = lease.ctx
    async with ctx.store.read() as reader:
        seen = await load(reader, number)
    votes = tuple(
        [
            replace(vote, actor=await lease.guard(_current_actor(ctx, vote.actor)))
            for vote in seen.votes
        ]
    )

    async def write(tx: Transaction) -> Proposal | Attempt:
        ledger = Ledger(ctx, tx)
        proposal = await load(tx, number)
        # The last try did commit, though it seemed to fail.
        if proposal.state is State.RUNNING and proposal.worker == lease.worker:
            return proposal
        if (
            proposal.state is not State.APPROVED
            or ctx.outdated.is_set()
            or proposal.votes != seen.votes
            or proposal.expires_at <= ledger.now
            or not await turns.has_come(ledger, proposal)
            or await tx.proposals.locking([proposal.target])
        ):
            return Attempt.NOT_STARTED
        if _is_newer(proposal, ctx):
            return await _delay(ledger, proposal, _NEEDS_RELOAD)
        status = gate.status(replace(proposal, votes=votes), ctx.estate)
        proposal = replace(proposal, votes=status.valid, tier=status.tier)
        proposal = await freeze.applied_to(ctx, tx, proposal)
        if status.met:
            if not status.overridden and await _send_back_if_blocked(ledger, proposal):
                return Attempt.NOT_STARTED
            started = replace(proposal, worker=lease.worker, receipt=Receipt(ledger.now))
            return await ledger.move(started, State.RUNNING)
        if any(vote.actor.unconfirmed and vote not in status.valid for vote in votes):
            return await _delay(ledger, seen, _UNCONFIRMED)
        note = "It didn't start: a role or a rule has changed, and its votes are no longer enough."
        await ledger.move(proposal, State.PENDING, note)
        return Attempt.NOT_STARTED

    return await lease.write(write)
