"""The messages that ask for a person now. Each summary makes sense alone, on a locked phone."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

from driftgate_core.messages import buttons, card, plan_text
from driftgate_core.messages.message import (
    Block,
    Button,
    IncidentEvent,
    Line,
    Message,
    Tone,
    code,
    line,
    strong,
    text,
    verbatim,
)
from driftgate_core.messages.ownership import TAKE, take_button
from driftgate_core.model.estate import Estate
from driftgate_core.model.finding import Finding
from driftgate_core.model.incident import Incident, Trigger
from driftgate_core.model.proposal import Proposal, State
from driftgate_core.model.target import Target
from driftgate_core.text import clip, count, duration, one_line, some


def _summary(where: str, what: str) -> str:
    return clip(one_line(f"{where}: {what}"), 240)


def _where(proposal: Proposal) -> str:
    return f"{proposal.target} ({proposal.environment})"


def of_alerts(findings: Sequence[Finding], environment: str) -> str:
    """Summarize critical alerts that have one name."""
    targets = list(dict.fromkeys(finding.target or "no target" for finding in findings))
    first = findings[0].symptom
    what = f"{clip(first.about, 80)} is critical"
    if len(findings) > 1:
        what += f", {count(len(findings), 'alert')}"
    elif first.summary not in (first.about, "firing"):
        what += f". {first.summary}"
    return _summary(f"{some(targets, 2)} ({environment})", what)


def of_security_drift(target: Target, findings: Sequence[Finding]) -> str:
    flags = list(dict.fromkeys(flag for finding in findings for flag in finding.weakens))
    return _summary(target.where, f"security drift with no fix to approve: {some(flags, 2)}")


def of_proposal(proposal: Proposal) -> str:
    changes, what = proposal.plan.changes, []
    if flags := list(dict.fromkeys(flag for change in changes for flag in change.weakens)):
        what.append(f"fixes security drift: {some(flags, 2)}")
    if flags := list(dict.fromkeys(flag for change in changes for flag in change.fix_weakens)):
        what.append(f"would weaken security: {some(flags, 2)}")
    if destroyed := [change.address for change in changes if change.action.destroys]:
        what.insert(0, f"would destroy {some(destroyed, 2)}")
    return _summary(_where(proposal), f"#{proposal.id} {', and '.join(what)}")


def of_run(proposal: Proposal) -> str:
    if proposal.state in (State.FAILED, State.INTERRUPTED):
        ended = "failed" if proposal.state is State.FAILED else "was interrupted"
        left = "may be partly changed" if proposal.was_applied else "nothing was changed"
        return _summary(_where(proposal), f"#{proposal.id} {ended}, {left}")
    names = list(dict.fromkeys(symptom.about for symptom in proposal.cured))
    what = f"wasn't seen to fix {some(names, 2)}" if names else "ran, but wasn't seen to work"
    undone = ", and was rolled back" if proposal.receipt and proposal.receipt.undone else ""
    if proposal.is_half_undone:
        undone = ", and may be partly undone"
    return _summary(_where(proposal), f"#{proposal.id} {what}{undone}")


def of_correction(proposal: Proposal) -> str:
    what = f"#{proposal.id} was called verified too soon, and its alert hasn't recovered"
    return _summary(_where(proposal), what)


def of_failing_scans(target: Target, span: timedelta) -> str:
    return _summary(target.where, f"scans have failed for {duration(span)}")


def about_proposal(proposal: Proposal, estate: Estate) -> Message:
    """Return the details that go under a summary."""
    if proposal.state.final:
        blocks = tuple(card.outcome(proposal, estate))
        return Message(blocks=blocks, buttons=tuple(buttons.next_steps(proposal)))
    return Message(
        blocks=(text(strong("Will change: "), f"{plan_text.counts(proposal.plan.changes)}."),)
    )


def about_failing_scans(target: Target, error: str) -> Message:
    return Message(
        blocks=(
            verbatim(clip(error, 700)),
            text("Drift there isn't detected until this is fixed."),
        ),
        buttons=(Button("Scan again", f"scan {target.name}"),),
    )


def reference(incident: Incident) -> str:
    """Return the word that names the incident in a command."""
    if incident.proposal:
        return f"#{incident.proposal}"
    return f"F{incident.findings[0]}" if incident.findings else incident.target


def notice(incident: Incident, details: Message, ping: Sequence[str]) -> Message:
    """Return a top-level message about an incident."""
    word = reference(incident)
    show = [] if incident.trigger is Trigger.SCAN else [Button(f"Show {word}", f"show {word}")]
    return Message(
        title=incident.summary,
        blocks=details.blocks,
        tone=Tone.DANGER,
        buttons=(take_button(word), *show, *details.buttons),
        ping=tuple(ping),
        push=incident.summary,
    )


def escalated(
    incident: Incident, waited: timedelta, proposal: Proposal | None, estate: Estate
) -> Message:
    """Return the details of an escalation."""
    why = line(f"Escalated after {duration(waited)} with no answer.")
    if proposal and proposal.state is State.PENDING and proposal.votes:
        why = line(f"Its approval has been incomplete for {duration(waited)}.")
    elif incident.owner:
        why = line(
            card.people([incident.owner], estate), f" hasn't answered in {duration(waited)}."
        )
    blocks = [text(why)]
    if proposal and proposal.state is State.PENDING:
        blocks.append(text(strong(f"#{proposal.id} needs: "), card.needs(proposal, estate)))
    return Message(blocks=tuple(blocks))


def for_sink(incident: Incident, blocks: Sequence[Block]) -> Message:
    event = IncidentEvent(incident.key)
    return Message(
        incident.summary, tuple(blocks), Tone.DANGER, push=incident.summary, incident=event
    )


def ended_for_sink(incident: Incident, why: str) -> Message:
    title, event = f"Over: {incident.summary}", IncidentEvent(incident.key, resolved=True)
    return Message(title, (text(why),), Tone.GOOD, push=title, incident=event)


def as_taken(posted: Message, by: Line) -> Message:
    kept = tuple(button for button in posted.buttons if button.label != TAKE)
    if kept == posted.buttons:
        return posted
    return replace(posted, blocks=(text(strong("Taken by: "), by), *posted.blocks), buttons=kept)


def as_ended(posted: Message, why: str) -> Message:
    return Message(f"Over: {posted.title}", (text(why),))


def row(incident: Incident, estate: Estate) -> Line:
    """Return an incident's line in `status` and `handover`."""
    if incident.owner:
        return line(f"{incident.summary}. ", card.people([incident.owner], estate), " has it.")
    return line(f"{incident.summary}. Nobody has it: ", code(f"take {reference(incident)}"))
