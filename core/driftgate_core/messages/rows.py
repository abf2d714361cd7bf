"""One line for each thing in a list."""

from datetime import datetime, timedelta

from driftgate_core.messages import (
    authors,
    card,
    coverage,
    events,
    fights,
    ownership,
    plan_text,
    waits,
)
from driftgate_core.messages.message import Line, code, line, strong, when
from driftgate_core.model import wording
from driftgate_core.model.audit import Event
from driftgate_core.model.estate import Estate
from driftgate_core.model.finding import Finding, Remedy
from driftgate_core.model.memo import LEFT_UNDONE
from driftgate_core.model.plan import Cause
from driftgate_core.model.proposal import Outline, Proposal, State
from driftgate_core.model.symptom import Symptom
from driftgate_core.model.target import ScanResult, Target, TargetStatus
from driftgate_core.policy import gate
from driftgate_core.policy.schedule import is_overdue
from driftgate_core.text import clip, count, duration, some

_REMEDIES = {
    Remedy.FIX: "",
    Remedy.RECURS: ", comes back after every fix",
    Remedy.KEPT: ", put back by a revert",
    Remedy.ACTION: "",
    Remedy.OBSERVE: ", observe-only",
    Remedy.PIPELINE: ", left to its pipeline",
    Remedy.NOTHING_TO_APPLY: ", nothing to apply",
}
_CAUSES = {
    Cause.OUTSIDE: "changed outside",
    Cause.BOTH: "changed outside and in code",
    Cause.CODE: "code not applied",
    Cause.KNOCK_ON: "follows from another",
    Cause.UNDONE: "left undone by an earlier run",
    Cause.UNKNOWN: "differs from the code",
}


def ago(moment: datetime, now: datetime) -> str:
    return f"{duration(now - moment)} ago"


def describe_cause(cause: Cause) -> str:
    return _CAUSES[cause]


def first_line(text: str, limit: int = 200) -> str:
    return clip(text.partition("\n")[0], limit)


def proposal(value: Proposal, estate: Estate) -> Line:
    return outline(Outline(value, {}, is_whole=True), estate)


def outline(listed: Outline, estate: Estate) -> Line:
    value = listed.proposal
    does = gate.repeat_command(value) if value.plan.order else plan_text.outlined(listed)
    what = f" {value.target} ({value.environment}): {does}. "
    pending = value.state is State.PENDING
    state = (
        line("Needs ", card.needs(value, estate))
        if pending
        else f"It {wording.state_clause(value.state)}."
    )
    if value.slot and value.state is State.APPROVED:
        state = f"It runs at {value.slot.label}."
    state = waits.waiting_for(value) or state
    return line(strong(f"#{value.id}"), what, state, ownership.in_row(value, estate))


def finding(value: Finding, now: datetime, suppression_note: Line = ()) -> Line:
    subject = value.subject
    if isinstance(subject, Symptom):
        offer = subject.offer if value.remedy is Remedy.ACTION else None
        address = subject.about
        about = clip(subject.summary, 140) + (
            f", “fix F{value.id}” proposes {offer.action}" if offer else ""
        )
    else:
        no_action = value.remedy is Remedy.NOTHING_TO_APPLY or subject.cause is Cause.UNDONE
        action = "" if no_action else f"{subject.action}, "
        address, about = (
            subject.address,
            f"{action}{_CAUSES[subject.cause]}{_REMEDIES[value.remedy]}",
        )
        if subject.cause is Cause.UNDONE and subject.note not in ("", LEFT_UNDONE):
            about += f": {clip(subject.note, 200)}"
        if value.note and value.remedy is Remedy.FIX:
            about += f", but {value.note}"
    return line(
        strong(f"F{value.id}"),
        f" {value.target or '(no target)'} ",
        code(clip(address, 120)),
        strong(f" {some(value.weakens, 2)};") if value.weakens else "",
        f" {about}; found {ago(value.opened_at, now)}",
        authors.in_row(value),
        line("; ", suppression_note) if suppression_note else (),
        _unseen(value),
        fights.in_row(value),
    )


def _unseen(value: Finding) -> Line:
    if not value.unseen:
        return ()
    why = first_line(value.unseen, 140).rstrip(".")
    return line(f". Not seen now: {why}. If it no longer matters: ", code(f"dismiss F{value.id}"))


def target(
    value: Target, status: TargetStatus, findings: int, delay: timedelta, now: datetime
) -> Line:
    if value.every:
        schedule = f"every {duration(value.every)}"
    else:
        schedule = f"at {value.cron}" if value.cron else "on request"
    traits = [value.environment, value.kind, schedule]
    if value.observe_only:
        traits.append("observe-only")
    seen = "never scanned"
    if status.result and status.scanned_at:
        failed = status.result is ScanResult.ERROR
        at = status.scanned_at if failed else status.observed_at or status.scanned_at
        seen = f"{status.result} {ago(at, now)}"
    if status.result is ScanResult.DRIFTED:
        seen += f", {count(findings, 'finding')}"
    if is_overdue(delay):
        seen = f"overdue for a scan, {'was ' if status.result else ''}{seen}"
    why = ""
    if status.error:
        why = f": {first_line(status.error)}"
    elif status.unchecked:
        why = f".{coverage.not_checked(status.gaps, status.unchecked)}"
    return line(strong(value.name), f" ({', '.join(traits)}) {seen}{why}")


def event(value: Event, estate: Estate) -> Line:
    subject, note = events.subject(value), events.note(value)
    return line(
        when(value.at),
        f" {subject} " if subject else " ",
        strong(events.label(value)),
        " (",
        card.people([value.actor], estate),
        f"): {first_line(note, 140)}" if note else ")",
    )
