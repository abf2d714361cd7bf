"""Ending the approvals whose time has passed without a run."""

from dataclasses import replace

from driftgate_core.messages import later as later_text
from driftgate_core.messages.outgoing import Outgoing
from driftgate_core.model.proposal import Proposal, State
from driftgate_core.policy import later
from driftgate_core.workflows.runtime import dependencies
from driftgate_core.workflows.runtime.ledger import Ledger


async def why_held(ledger: Ledger, proposal: Proposal) -> str:
    for run in await ledger.tx.proposals.locking([proposal.target]):
        if run.state is State.INTERRUPTED:
            return f"{proposal.target} is held, because #{run.id} was interrupted"
    return ""


async def _why_missed(ledger: Ledger, proposal: Proposal) -> str:
    if held := await why_held(ledger, proposal):
        return held
    for run in await ledger.tx.proposals.locking([proposal.target]):
        return f"#{run.id} was still running on {proposal.target}"
    blocker_of = await dependencies.blockers(ledger.tx, ledger.ctx.estate, ledger.now)
    if blocker_of(proposal):
        return f"a fix of a target that {proposal.target} depends on hadn't ended"
    return "no server was free to start it"


async def drop_lapsed_votes(ledger: Ledger, proposal: Proposal) -> Proposal:
    """Return a pending proposal without the votes whose time has passed, and tell those voters."""
    lapsed = later.lapsed(proposal, ledger.now)
    if not (lapsed and lapsed[0].slot):
        return proposal
    note = "That time passed before it had enough approvals."
    kept = replace(proposal, votes=tuple(each for each in proposal.votes if each not in lapsed))
    kept = later.with_reminder(kept, ledger.ctx.estate, ledger.now)
    await ledger.amend(kept, "vote_lapsed", note=note)
    voters = [vote.actor.account for vote in lapsed]
    notice = later_text.skipped(replace(kept, note=note), lapsed[0].slot, voters, ledger.ctx.estate)
    await ledger.send(kept.environment, Outgoing(notice))
    return kept


async def catch_up(ledger: Ledger, overdue: Proposal) -> bool:
    """Deal with an overdue proposal if it was approved for later. Returns whether it was."""
    if overdue.state is State.APPROVED and overdue.slot:
        why = await _why_missed(ledger, overdue)
        note = f"Its time was missed: {why}. Nothing was applied, and it needs approving again."
        await ledger.move(overdue, State.PENDING, note)
        return True
    return overdue.state is State.PENDING and await drop_lapsed_votes(ledger, overdue) != overdue
