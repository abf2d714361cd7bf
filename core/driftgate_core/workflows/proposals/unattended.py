"""Approving a proposal to run unattended, where autonomy is granted and no brake applies."""

from dataclasses import replace

from driftgate_core.model.actor import SYSTEM, Actor
from driftgate_core.model.autonomy import Record
from driftgate_core.model.proposal import Proposal, State, Vote
from driftgate_core.policy import autonomy, gate, questions
from driftgate_core.ports.store import Reader, Transaction
from driftgate_core.text import some
from driftgate_core.workflows.findings import event_queues, question_records
from driftgate_core.workflows.proposals import declines
from driftgate_core.workflows.runtime import known
from driftgate_core.workflows.runtime.context import Context
from driftgate_core.workflows.runtime.ledger import Ledger


async def _gets_events(tx: Transaction, target: str) -> bool:
    """Whether any cloud sends events, and the target has resources that they could name."""
    return bool(await tx.cloud_events.totals() and await tx.cloud_names.of_target(target))


async def _author_brake(ctx: Context, reader: Reader, proposal: Proposal, gets_events: bool) -> str:
    """Return why the proposal waits for the author of a change, or an empty string."""
    estate, now, name = ctx.estate, ctx.clock.now(), proposal.target
    if not estate.emails:
        return ""
    findings = list((await question_records.open_drift(reader, name)).values())
    asked = await question_records.stored(reader, name)
    if reasons := dict.fromkeys(questions.brakes(proposal, findings, asked, estate, now)):
        return "; ".join(reasons)
    unexplained = questions.unexplained(proposal, findings, estate)
    waits = gets_events and questions.event_may_come(unexplained, now)
    return questions.WAITS_FOR_EVENT if waits else ""


async def _queue_brake(ledger: Ledger, proposal: Proposal) -> str:
    """Return why an author's event may be stuck. This is final: a backlog takes time to read."""
    tx, estate = ledger.tx, ledger.ctx.estate
    if not (estate.emails and (failing := await event_queues.failing(tx))):
        return ""
    findings = list((await question_records.open_drift(tx, proposal.target)).values())
    if not questions.unexplained(proposal, findings, estate):
        return ""
    return f"events from {some(failing, 3)} can't be read, so its author can't be asked"


async def _other_brakes(ledger: Ledger, proposal: Proposal) -> str:
    estate, tx = ledger.ctx.estate, ledger.tx
    environment = estate.environment(proposal.environment)
    peers = estate.targets_in(environment.name)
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


async def braked(ledger: Ledger, proposal: Proposal) -> Proposal | None:
    """Return the proposal with the reason why it can't run unattended now, if there is one."""
    gets_events = await _gets_events(ledger.tx, proposal.target)
    others = await _other_brakes(ledger, proposal)
    if gets_events and not others:
        others = await _queue_brake(ledger, proposal)
    if others:
        return replace(proposal, votes=(), brake=others, waits_for_author=False)
    author = await _author_brake(ledger.ctx, ledger.tx, proposal, gets_events)
    return replace(proposal, votes=(), brake=author, waits_for_author=True) if author else None


async def consider(ledger: Ledger, proposal: Proposal) -> Proposal:
    """Approve the proposal if it may run unattended. Only for one that driftgate has just made."""
    grant = ledger.ctx.estate.environment(proposal.environment).autonomy
    if not grant.covers(proposal.target, proposal.routine):
        return proposal
    if stopped := await braked(ledger, proposal):
        await ledger.amend(stopped, "braked", note=stopped.brake)
        return stopped
    vote = Vote(Actor(SYSTEM), ledger.now, unattended=True)
    approved = replace(proposal, votes=(vote,), brake="", waits_for_author=False)
    return await ledger.move(approved, State.APPROVED)


async def to_reconsider(ctx: Context, reader: Reader) -> list[Proposal]:
    """Return the proposals that waited only for an author, and whose reason has changed."""
    estate = ctx.estate
    grants = {name: environment.autonomy for name, environment in estate.environments.items()}
    if not (estate.emails and any(grant.targets or grant.routines for grant in grants.values())):
        return []

    def is_granted(name: str) -> bool:
        grant = grants[estate.targets[name].environment] if name in estate.targets else None
        return bool(grant and (name in grant.targets or grant.routines))

    return [
        proposal
        for proposal in await reader.proposals.in_state(State.PENDING)
        if proposal.waits_for_author
        and is_granted(proposal.target)
        and proposal.expires_at > ctx.clock.now()
        and gate.is_runnable(proposal, estate)
        and proposal.brake
        != await _author_brake(ctx, reader, proposal, proposal.brake == questions.WAITS_FOR_EVENT)
    ]


async def reconsider(ledger: Ledger) -> list[int]:
    """Check every brake again for those proposals. Returns the ones that are now approved."""
    approved = []
    for old in await to_reconsider(ledger.ctx, ledger.tx):
        proposal = replace(old, brake="", waits_for_author=False)
        grant = ledger.ctx.estate.environment(old.environment).autonomy
        if old.votes or old.owner or not grant.covers(old.target, old.routine):
            why = "it has been left to people"
            await ledger.amend(replace(proposal, brake=why), "braked", note=why)
        elif (await consider(ledger, proposal)).state is State.APPROVED:
            approved.append(old.id)
    return approved
