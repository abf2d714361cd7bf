"""Messages to a channel that have nothing to approve."""

from collections.abc import Sequence

from driftgate_core.messages import (
    blocked,
    buttons,
    card,
    coverage,
    health,
    plan_text,
    policies,
    suppressions,
)
from driftgate_core.messages.message import (
    Button,
    Message,
    Tone,
    bullets,
    code,
    first_of,
    footnote,
    line,
    say,
    strong,
    text,
    verbatim,
    when,
)
from driftgate_core.messages.outgoing import Delivery
from driftgate_core.messages.review import named, review, security
from driftgate_core.model import wording
from driftgate_core.model.calendar import Freeze
from driftgate_core.model.catalog import Order
from driftgate_core.model.estate import Estate
from driftgate_core.model.finding import Finding
from driftgate_core.model.plan import Action, Cause, Change, Plan
from driftgate_core.model.proposal import Proposal, ProposalSummary, State, Vote
from driftgate_core.model.survey import Survey
from driftgate_core.model.symptom import Symptom
from driftgate_core.model.target import Target
from driftgate_core.text import clip, count

_MOST_ORPHANS = 10
_MOST_IN_A_WAVE = 15


def observed(
    target: Target, plan: Plan, symptoms: Sequence[Symptom] = (), findings: Sequence[int] = ()
) -> Message:
    weakened = any(change.weakens for change in plan.changes)
    return Message(
        title=f"{'Security drift' if weakened else 'Drift'}: {target.where}",
        topic=target.where,
        tone=Tone.DANGER if weakened else Tone.ATTENTION,
        buttons=suppressions.buttons_for(findings),
        blocks=(
            *security(plan.changes),
            *policies.results(plan),
            *health.on_card([each for each in symptoms if plan.affects(each)]),
            *review(plan, "A fix would change"),
            text(strong("Nothing to approve: "), f"{target.observe_only}."),
        ),
    )


def _left_undone(target: Target, changes: Sequence[Change], lead: str) -> Message:
    how = "no fix can run these. “findings” lists them, and “dismiss” closes one."
    return Message(
        title=f"Work left undone: {target.where}",
        topic=target.where,
        blocks=(verbatim(plan_text.short(changes)), text(strong(lead), how)),
    )


def _held_orphans(target: Target, changes: Sequence[Change], lead: str) -> Message:
    rows = [line(code(change.address), f": {change.note}") for change in changes]
    return Message(
        title=f"Removed from the code, and still there: {target.where}",
        topic=target.where,
        blocks=(
            bullets(first_of(rows, _MOST_ORPHANS)),
            text(strong(lead), "a removal is proposed once nothing is in its way."),
            footnote("If one is meant to stay, dismiss its finding."),
        ),
    )


def unmanaged(target: Target, changes: Sequence[Change], *, beside_a_fix: bool = False) -> Message:
    lead = "No fix for this: " if beside_a_fix else "Nothing to approve: "
    if all(change.action is Action.INVOKE for change in changes):
        return _left_undone(target, changes, lead)
    if any(change.is_blocked for change in changes):
        return blocked.notice(target, changes, lead)
    if all(change.action is Action.DELETE and change.cause is Cause.CODE for change in changes):
        return _held_orphans(target, changes, lead)
    weakened = any(change.weakens for change in changes)
    return Message(
        title=f"{'Security drift' if weakened else 'Changed'} outside the code: {target.where}",
        topic=target.where,
        tone=Tone.DANGER if weakened else Tone.PLAIN,
        blocks=(
            *security(changes),
            verbatim(plan_text.short(changes, past=True)),
            text(
                strong(lead),
                "the code doesn't set these, so no apply would put them back. "
                "If one is unwanted, undo it by hand.",
            ),
            footnote("If one is meant to stay, dismiss its finding. No apply closes it."),
        ),
    )


def wave(environment: str, members: Sequence[ProposalSummary]) -> Message:
    latest = {each.target: each for each in members}.values()
    waiting_first = sorted(latest, key=lambda each: each.state is not State.PENDING)
    rows = [
        line(strong(f"#{proposal.id}"), f" {proposal.target}: {wording.state(proposal.state)}")
        for proposal in waiting_first
    ]
    pending = sum(each.state is State.PENDING for each in latest)
    where = "Their cards are in this thread. So many at once may have one cause."
    return Message(
        f"Drift on {count(len(latest), 'more target')} ({environment}), {pending:,} waiting",
        (bullets(first_of(rows, _MOST_IN_A_WAVE)), text(where)),
        Tone.ATTENTION if pending else Tone.PLAIN,
        buttons.on_wave(members),
    )


def drift_gone(target: Target, survey: Survey) -> Message:
    body = f"{target.where} matches its code again.{coverage.not_checked(survey.unchecked)}"
    return say(body, tone=Tone.GOOD)


def dismissed(findings: Sequence[Finding], by: str, reason: str, estate: Estate) -> Message:
    return say(
        strong(f"{findings[0].target or 'No target'}: "),
        card.people([by], estate),
        " dismissed ",
        named([each.name for each in findings]),
        f": {clip(reason, 200)}" if reason else ".",
    )


def alert_source(source: str, error: str | None) -> Message:
    if error is None:
        return say(f"Alerts from {source} can be read again.", tone=Tone.GOOD)
    warning = text("Until this is fixed, driftgate can't tell when its alerts fire or clear.")
    return Message(
        f"Can't read alerts from {source}", (verbatim(clip(error, 1500)), warning), Tone.DANGER
    )


def freeze(
    environment: str, in_force: Freeze | None, by: str, event: str, estate: Estate
) -> Message:
    who = card.people([by], estate)
    if in_force is None:
        return say(who, f" unfroze {environment}. Nothing starts by itself.", tone=Tone.GOOD)
    did = (
        f" froze {environment}"
        if event == "freeze"
        else f" unfroze {environment}, but it stays frozen"
    )
    return say(who, f"{did} ", card.frozen(in_force), tone=Tone.ATTENTION)


def scan_failed(target: Target, error: str, partly: bool) -> Message:
    return Message(
        title=f"Can't scan {'part of ' if partly else ''}{target.where}",
        tone=Tone.DANGER,
        blocks=(
            verbatim(clip(error, 1500)),
            text("Drift there isn't detected until this is fixed. You'll be told when it is."),
        ),
        buttons=(Button("Scan again", f"scan {target.name}"),),
    )


def not_started(target: Target, order: Order, error: str) -> Message:
    return Message(
        title=f"The scheduled {order.action} of {target.where} didn't start",
        tone=Tone.DANGER,
        blocks=(verbatim(clip(error, 1500)), text("It is tried again at its next scheduled time.")),
        buttons=(Button("Run it now…", order.command(target.name)),),
    )


def scan_recovered(target: Target) -> Message:
    return say(f"{target.where} can be scanned again.", tone=Tone.GOOD)


def break_glass(proposal: Proposal, vote: Vote, estate: Estate) -> Message:
    waiting = text("It still needs ", card.needs(proposal, estate))
    return Message(
        title=f"Break-glass on #{proposal.id}: {proposal.target} ({proposal.environment})",
        tone=Tone.DANGER,
        blocks=(
            text(strong("Who: "), card.people([vote.actor.account], estate)),
            text(strong("Why: "), vote.reason),
            text(strong("What: "), f"{plan_text.counts(proposal.plan.changes)}."),
            *([waiting] if proposal.state is State.PENDING else []),
        ),
    )


def backlog(settled: Sequence[Delivery]) -> Message:
    since = when(min(each.since for each in settled))
    these = f". {len(settled):,} of them need no action now, so they are in this thread."
    return say("Messages for this channel have been delayed since ", since, these)
