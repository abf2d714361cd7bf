"""What is urgent enough to wake somebody, and when the next person is woken."""

from collections.abc import Sequence
from datetime import datetime

from driftgate_core.model.incident import EscalationStep, Incident
from driftgate_core.model.proposal import Proposal, State


def hazards(proposal: Proposal) -> tuple[str, ...]:
    """Return the destroys and security flags of a proposal, each with its address."""
    found = []
    for change in proposal.plan.changes:
        destroys = ["destroy"] if change.action.destroys else []
        flags = (*destroys, *change.weakens, *change.fix_weakens)
        found += [f"{change.address}: {flag}" for flag in flags]
    return tuple(found)


def went_wrong(proposal: Proposal, *, was_urgent: bool) -> bool:
    """Whether a run's end is urgent. Routine drift whose fix isn't verified can wait."""
    if proposal.state is State.UNVERIFIED:
        return was_urgent or bool(proposal.cured) or proposal.is_half_undone
    return proposal.state in (State.FAILED, State.INTERRUPTED)


def may_be_partly_changed(proposal: Proposal) -> bool:
    cut_short = proposal.state in (State.FAILED, State.INTERRUPTED) and proposal.was_applied
    return cut_short or proposal.is_half_undone


def next_escalation(incident: Incident, steps: Sequence[EscalationStep]) -> datetime | None:
    """Return when the incident's next step is due, or None if it has no more."""
    if incident.unanswered_since is None or incident.steps_taken >= len(steps):
        return None
    return incident.unanswered_since + steps[incident.steps_taken].after


def due_steps(
    incident: Incident, steps: Sequence[EscalationStep], now: datetime
) -> list[EscalationStep]:
    """Return the steps to take now. After an outage there may be several."""
    since = incident.unanswered_since
    return [step for step in steps[incident.steps_taken :] if since and since + step.after <= now]
