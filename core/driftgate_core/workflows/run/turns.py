"""The checks, as a run is claimed, that its time and its turn have come."""

from collections.abc import Sequence
from dataclasses import replace

from driftgate_core.messages import pipeline as pipeline_text
from driftgate_core.messages import rollout as rollout_text
from driftgate_core.messages.outgoing import Outgoing
from driftgate_core.model.proposal import WAITING, Proposal, State
from driftgate_core.policy import pipeline, rollout
from driftgate_core.workflows.proposals import missed
from driftgate_core.workflows.run.queue import rollout_of
from driftgate_core.workflows.runtime import dependencies
from driftgate_core.workflows.runtime.ledger import Ledger


async def _stop(ledger: Ledger, stopper: Proposal, members: Sequence[Proposal]) -> None:
    rest = [each for each in members if each.state in WAITING]
    note = f"It didn't start: its rollout stopped, as {rollout_text.why_stopped(stopper)}."
    for proposal in rest:
        if proposal.state is State.APPROVED:
            # One message tells the approvers about all of them.
            await ledger.move(replace(proposal, slot=None), State.PENDING, note)
        else:
            emptied = replace(proposal, votes=(), rollout=(), note=note)
            await ledger.amend(emptied, "reopened", note=note)
    approvers = (vote.actor.account for each in rest for vote in each.votes)
    notice = rollout_text.stopped(stopper, rest, ledger.ctx.estate.chat_accounts(approvers))
    await ledger.send(stopper.environment, Outgoing(notice))


async def has_come(ledger: Ledger, proposal: Proposal) -> bool:
    """Whether an approved proposal may start now. One that never will loses its approval."""
    if not proposal.is_due(ledger.now):
        return False
    estate = ledger.ctx.estate
    # It may have been proposed before the target's code was left to a pipeline.
    if code := pipeline.forbidden_code(estate.targets[proposal.target], proposal.plan):
        note = f"Nothing was applied. {pipeline_text.left_to_pipeline(code)}"
        await ledger.move(proposal, State.NOOP, note)
        return False
    blocker_of = await dependencies.blockers(ledger.tx, estate, ledger.now)
    if blocker_of(proposal):
        return False
    if not (proposal.slot or proposal.rollout):
        return True
    members = await rollout_of(ledger.tx, proposal)
    if stopper := rollout.stopper(members):
        await _stop(ledger, stopper, members)
        return False
    if held := await missed.why_held(ledger, proposal):
        await ledger.move(proposal, State.PENDING, f"It didn't start: {held}.")
        return False
    return not members or rollout.free_places(members) > 0
