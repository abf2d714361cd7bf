"""The incidents that a proposal opens, and how they follow it from state to state."""

from dataclasses import replace

from driftgate_core.messages import card
from driftgate_core.messages import incidents as incident_text
from driftgate_core.messages.outgoing import Outgoing
from driftgate_core.model.envelope import Tier
from driftgate_core.model.incident import Incident, Trigger
from driftgate_core.model.proposal import Proposal, State
from driftgate_core.policy import gate, urgency
from driftgate_core.workflows.runtime import incidents
from driftgate_core.workflows.runtime.recorder import Recorder

_ENDINGS = {
    State.VERIFIED: "ran and was verified",
    State.DECLINED: "was declined",
    State.EXPIRED: "expired, and nothing was changed",
    State.NOOP: "was closed, and nothing was changed",
    State.SUPERSEDED: "was replaced",
    State.PAUSED: "is paused",
}
_ANSWERED = (State.APPROVED, State.RUNNING, State.VERIFIED, State.DECLINED)


def _new(recorder: Recorder, trigger: Trigger, proposal: Proposal, summary: str) -> Incident:
    key = f"card:{proposal.card}"
    incident = incidents.new(recorder, trigger, proposal.environment, proposal.target, summary, key)
    return replace(incident, proposal=proposal.id)


async def proposed(recorder: Recorder, proposal: Proposal) -> None:
    """Page for a destroy or a security flag, and take over an earlier proposal's incidents."""
    tx, earlier = recorder.tx, proposal.replaces or proposal.resumes
    hazards, inherited = urgency.hazards(proposal), None
    for incident in await tx.incidents.of_proposal(earlier) if earlier else ():
        if incident.trigger is Trigger.RUN:
            continue
        incident = replace(incident, proposal=proposal.id, card=f"card:{proposal.card}")
        if incident.trigger is Trigger.PROPOSAL:
            inherited = incident
        else:
            await tx.incidents.save(await _for_replacement(recorder, incident, earlier))
    # Whoever asks for a routine action is there already, and needs nobody else.
    if not hazards or (proposal.requester and proposal.tier is Tier.ROUTINE):
        if inherited:
            why = f"#{proposal.id} took its place, with no destroy or security flag."
            await incidents.end(recorder, inherited, why)
        return
    summary = incident_text.of_proposal(proposal)
    incident = inherited or _new(recorder, Trigger.PROPOSAL, proposal, summary)
    incident = replace(incident, summary=summary, hazards=hazards)
    if inherited and set(hazards) <= set(inherited.hazards):
        await tx.incidents.save(await _for_replacement(recorder, incident, earlier))
    else:
        details = incident_text.about_proposal(proposal, recorder.ctx.estate)
        await incidents.announce(
            recorder, incidents.escalating(recorder, incident), details, on_card=True
        )


async def _for_replacement(recorder: Recorder, incident: Incident, earlier: int | None) -> Incident:
    """Escalate again if the earlier proposal was approved: its approvers think it is running."""
    old = await recorder.tx.proposals.get(earlier) if earlier else None
    was_approved = old is not None and old.state is not State.PENDING
    return incidents.escalating(recorder, incident) if was_approved else incident


async def passed_on(recorder: Recorder, incident: Incident) -> Incident:
    """Return an incident that leaves its owner. It escalates again if only they had stopped it."""
    proposal = await recorder.tx.proposals.get(incident.proposal) if incident.proposal else None
    is_answered = proposal and proposal.state in _ANSWERED and incident.trigger is not Trigger.RUN
    return incident if is_answered else incidents.escalating(recorder, incident)


async def voted(recorder: Recorder, proposal: Proposal) -> None:
    """Escalate an urgent proposal that lacks another approval, even if somebody has taken it."""
    if proposal.state is State.PENDING:
        for incident in await recorder.tx.incidents.of_proposal(proposal.id):
            await recorder.tx.incidents.save(incidents.escalating(recorder, incident))


async def moved(recorder: Recorder, proposal: Proposal, was: State) -> bool:
    """Follow a proposal to its new state. Returns whether that state opened an incident."""
    tx, state = recorder.tx, proposal.state
    own = await tx.incidents.of_proposal(proposal.id)
    if went_wrong := urgency.went_wrong(proposal, was_urgent=bool(own)):
        await run_went_wrong(recorder, proposal, incident_text.of_run(proposal))
    answered = went_wrong or state in _ANSWERED
    for incident in own:
        if state.final and incident.trigger is Trigger.PROPOSAL:
            how = _ENDINGS.get(state, "went wrong, which is an incident of its own")
            await incidents.end(recorder, incident, f"#{proposal.id} {how}.")
        elif answered:
            await incidents.pause(recorder, incident)
        elif was is not State.PENDING or not incident.owner:
            # Whoever has it may think that what was approved has run.
            await tx.incidents.save(incidents.escalating(recorder, incident))
    if state is State.VERIFIED:
        await _end_earlier_failures(recorder, proposal)
    return went_wrong


async def run_went_wrong(recorder: Recorder, proposal: Proposal, summary: str) -> None:
    damaged, subjects = urgency.may_be_partly_changed(proposal), proposal.subjects
    # What a damaged target shows can't end the incident: that takes a new scan.
    needs_scan = damaged or proposal.holds_target
    still_open = [] if needs_scan else await recorder.tx.findings.open([proposal.target])
    incident = replace(
        _new(recorder, Trigger.RUN, proposal, summary),
        damaged=damaged,
        findings=tuple(finding.id for finding in still_open if finding.address in subjects),
    )
    details = incident_text.about_proposal(proposal, recorder.ctx.estate)
    await incidents.announce(recorder, incident, details)


def _repeats(verified: Proposal, failed: Proposal) -> bool:
    """Whether it ran the same order afterwards. A run that waits can begin first and end last."""
    if not (failed.plan.order and failed.receipt and verified.receipt):
        return False
    is_later = verified.receipt.started_at >= failed.receipt.started_at
    return is_later and gate.repeat_command(failed) == gate.repeat_command(verified)


async def _end_earlier_failures(recorder: Recorder, verified: Proposal) -> None:
    """End the incidents of runs that this one has finished, repeated or reverted."""
    tx = recorder.tx
    for incident in await tx.incidents.on_target(verified.target):
        if incident.trigger is not Trigger.RUN or not incident.proposal:
            continue
        failed = await tx.proposals.get(incident.proposal)
        if (failed and _repeats(verified, failed)) or incident.proposal in (
            verified.reverts,
            verified.resumes,
        ):
            await incidents.end(
                recorder, incident, f"#{verified.id} ran after it, and was verified."
            )


async def redraw(recorder: Recorder, run: Proposal) -> None:
    """Bring the first notice of a run that went wrong up to date, as after an unlock."""
    details = incident_text.about_proposal(run, recorder.ctx.estate)
    for incident in await recorder.tx.incidents.of_proposal(run.id):
        if incident.trigger is Trigger.RUN and incident.notices:
            notice = incident_text.notice(incident, details, ())
            if incident.owner and not incident.unanswered_since:
                owner = card.people([incident.owner], recorder.ctx.estate)
                notice = incident_text.as_taken(notice, owner)
            channels = (await recorder.rules_for(incident.environment)).chat_channels
            await recorder.post(channels, Outgoing(notice, incident.notices[0]))
