"""Who is asked about a change, what their answer may do, and how long autonomy waits for it."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from driftgate_core.model.actor import platform_of
from driftgate_core.model.edit import Edit, Via
from driftgate_core.model.estate import Estate
from driftgate_core.model.finding import Finding
from driftgate_core.model.proposal import Proposal
from driftgate_core.model.question import Answer, Question
from driftgate_core.model.suppression import Suppression, Why
from driftgate_core.policy.authors import may_be_by_hand
from driftgate_core.text import duration, some

# Counted back from when the drift was found, so a fresh change never ages into an unattended fix.
FRESH = timedelta(days=7)
LONGEST_KEEP = timedelta(days=7)
# How long after a scan an event may still come and name the author.
EVENT_WAIT = timedelta(minutes=5)
WAITS_FOR_EVENT = f"it first waits up to {duration(EVENT_WAIT)} for an event to say who did this"


def chat_accounts_of(person: str, estate: Estate) -> tuple[str, ...]:
    accounts = (account for account, name in estate.people.items() if name == person)
    return tuple(account for account in accounts if platform_of(account) != "cli")


def to_ask(finding: Finding, estate: Estate) -> dict[str, Edit]:
    """Return the people in chat who made a fresh change by hand, each with their newest write."""
    newest: dict[str, Edit] = {}
    for edit in finding.changed_by if may_be_by_hand(finding) else ():
        is_fresh = edit.at is None or edit.at >= finding.opened_at - FRESH
        by_person = edit.via is not Via.GIT and edit.person
        if by_person and is_fresh and chat_accounts_of(by_person, estate):
            newest.setdefault(by_person, edit)
    return newest


def is_snooze_of(question: Question, suppression: Suppression) -> bool:
    """Whether it is the snooze that the question's answer began."""
    began = (Why.SNOOZED, question.answered_by, question.until)
    return (suppression.why, suppression.by, suppression.until) == began


def may_hold_again(question: Question, current: Suppression | None, until: datetime | None) -> bool:
    """Whether an author may replace their own snooze, which mustn't go on for ever."""
    is_theirs = current is not None and is_snooze_of(question, current)
    return is_theirs and (until is None or until <= question.asked_at + LONGEST_KEEP)


def needs_an_operator(
    question: Question, finding: Finding, values: str, waiting: Sequence[Proposal]
) -> str:
    """Return why an author with no role can't hold this finding back, or an empty string.

    `values` is the digest of its live values, and `waiting` has the proposals that would close.
    """
    if finding.weakens:
        return "it weakens security"
    others = any(edit.person != question.person for edit in finding.changed_by)
    if others or values != question.values:
        return "someone else may have changed it too"
    if voted := [f"#{each.id}" for each in waiting if each.by_people]:
        return f"{some(voted, 3)} has an approval already"
    return ""


def _why_it_stays(question: Question | None, estate: Estate, now: datetime) -> str:
    unanswered = "hasn't said whether to keep it"
    if question is None or question.answer is None:
        return unanswered
    if question.answer is Answer.KEEP:
        return "wants to keep it"
    if question.until and question.until > now:
        return f"wants to keep it until {question.until:%-d %b %H:%M} UTC"
    # Or an operator could let the fix run by choosing a minute, though they may not say “undo”.
    is_own = estate.people.get(question.answered_by) == question.person
    return "" if is_own or question.answer is Answer.UNDO else unanswered


def brakes(
    proposal: Proposal,
    findings: Sequence[Finding],
    questions: Sequence[Question],
    estate: Estate,
    now: datetime,
) -> Iterator[str]:
    """Yield why autonomy must leave each person's change alone, for now."""
    asked = {(each.finding, each.person): each for each in questions}
    planned = set(proposal.plan.addresses)
    for finding in findings:
        for person in to_ask(finding, estate):
            question = asked.get((finding.id, person))
            if finding.address in planned:
                if why := _why_it_stays(question, estate, now):
                    yield f"{person} made this change and {why}"
            # A runbook's steps have no preview, so it might undo any change on its target.
            elif proposal.plan.script and question and question.answer is None:
                yield f"it might undo a change by {person}, who hasn't said whether to keep it"


def unexplained(proposal: Proposal, findings: Sequence[Finding], estate: Estate) -> list[Finding]:
    """Return the proposal's drift that a person may have made whose event hasn't come."""
    planned = set() if proposal.plan.order else set(proposal.plan.addresses)
    return [
        finding
        for finding in findings
        if finding.address in planned and may_be_by_hand(finding)
        # Events come in any order, and known writes may all be from before it changed again.
        if finding.changed_at or not to_ask(finding, estate)
    ]


def event_may_come(findings: Sequence[Finding], now: datetime) -> bool:
    return any(now < (each.changed_at or each.opened_at) + EVENT_WAIT for each in findings)
