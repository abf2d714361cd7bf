"""Approving a proposal to run unattended, where autonomy is granted and no brake applies."""

from dataclasses import replace

from driftgate_core.model.actor import SYSTEM, Actor
from driftgate_core.model.autonomy import Record
from driftgate_core.model.proposal import Proposal, State, Vote
from driftgate_core.policy import autonomy, gate
from driftgate_core.workflows.proposals import declines
from driftgate_core.workflows.runtime import known
from driftgate_core.workflows.runtime.ledger import Ledger


async def brake(ledger: Ledger, proposal: Proposal) -> str:
    """Return why the proposal needs a person's approval, or an empty string."""
    estate, tx = ledger.ctx.estate, ledger.tx
    environment = estate.environment(proposal.environment)
    peers = [
        name for name, target in estate.targets.items() if target.environment == environment.name
    ]
    records = await known.records(tx, [proposal.target], proposal.routine)
    record = records[0] if records else Record(proposal.target, proposal.routine)
    approved = await tx.proposals.in_state(State.APPROVED, targets=peers)
    recent = [
        *await tx.proposals.started_since(peers, ledger.now - autonomy.REPEAT_WINDOW),
        *(each for each in approved if each.is_due(ledger.now)),
    ]
    match_keys = [each.match_key for each in proposal.cured]
    facts = autonomy.Facts(
        now=ledger.now,
        tier=gate.tier_of_plan(proposal.plan, environment.bound),
        record=record.of_version(proposal.plan.version),
        recent=[each for each in recent if each.id != proposal.id],
        targets_alike=await tx.findings.most_targets_with(match_keys or proposal.plan.addresses),
        declined=await declines.brake(ledger, proposal),
    )
    reasons = list(autonomy.brakes(proposal, environment.autonomy, facts))
    if any(run.state.final for run in await tx.proposals.locking([proposal.target])):
        reasons.append("the target is held after an interrupted run")
    return "; ".join(reasons)


async def consider(ledger: Ledger, proposal: Proposal) -> Proposal:
    """Approve the proposal if it may run unattended. Only for one that driftgate has just made."""
    grant = ledger.ctx.estate.environment(proposal.environment).autonomy
    if not grant.covers(proposal.target, proposal.routine):
        return proposal
    if why := await brake(ledger, proposal):
        proposal = replace(proposal, brake=why)
        await ledger.amend(proposal, "braked", note=why)
        return proposal
    vote = Vote(Actor(SYSTEM), ledger.now, unattended=True)
    return await ledger.move(replace(proposal, votes=(vote,)), State.APPROVED)
