"""Asking the authors of drift whether it should stay, and ending the questions that are over."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from driftgate_core.messages import questions as question_text
from driftgate_core.messages.message import line
from driftgate_core.messages.outgoing import Outgoing
from driftgate_core.model.finding import Finding, Remedy
from driftgate_core.model.proposal import WAITING, Proposal
from driftgate_core.model.question import Question
from driftgate_core.policy.authors import may_be_by_hand
from driftgate_core.policy.questions import is_snooze_of, to_ask
from driftgate_core.workflows.findings import question_records as records
from driftgate_core.workflows.findings import suppressions
from driftgate_core.workflows.runtime.context import Context
from driftgate_core.workflows.runtime.ledger import MAX_AUDITED_ADDRESSES, Ledger, load

_FINDING_CLOSED = "its finding is closed"


def _why_over(ctx: Context, question: Question, finding: Finding | None) -> str:
    if finding is None:
        return _FINDING_CLOSED
    if not may_be_by_hand(finding):
        return "what is left to apply comes from the code"
    edit = to_ask(finding, ctx.estate).get(question.person)
    if edit is None:
        return "it is no longer their change"
    if records.edit_of(ctx, edit) == question.edit:
        return ""
    # One change can take several writes, whose events come one by one.
    is_different = records.values_of(ctx, finding) != question.values
    is_after_answer = edit.at and question.answered_at and edit.at > question.answered_at
    return "they changed it again" if is_different or is_after_answer else ""


def _with_late_write(ctx: Context, question: Question, finding: Finding) -> Question:
    """Count a write from before the question as part of the change that it asks about."""
    edit = to_ask(finding, ctx.estate)[question.person]
    if edit.at and edit.at < question.asked_at:
        return replace(question, edit=records.edit_of(ctx, edit))
    return question


async def end_snoozes(ledger: Ledger, target: str, questions: Sequence[Question], why: str) -> None:
    """End the snoozes that these answers began, and have the fixes proposed again."""
    tx, current = ledger.tx, await suppressions.on_target(ledger.tx, target)
    theirs = {
        snooze.address: snooze
        for question in questions
        if (snooze := current.get(question.address)) and is_snooze_of(question, snooze)
    }
    if theirs:
        await suppressions.release(ledger, list(theirs.values()), "snooze_ended", line(why))
        await tx.statuses.save(replace(await tx.statuses.get(target), wanted=True))


async def _keep_current(
    ledger: Ledger, target: str, earlier: Sequence[Question], findings: Mapping[int, Finding]
) -> list[Question]:
    """Return the questions that still stand, and end the others."""
    ctx = ledger.ctx
    over = {each: _why_over(ctx, each, findings.get(each.finding)) for each in earlier}
    kept = [
        _with_late_write(ctx, each, findings[each.finding]) for each in earlier if not over[each]
    ]
    for key, group in records.by_message(earlier).items():
        if all(over[each] for each in group):
            moot = question_text.moot(group, over[group[0]], ctx.estate)
            await records.edit(ledger, target, key, moot)
    # An author's snooze is for their own change, so it must not hide a later one.
    closed = [each for each in earlier if over[each] == _FINDING_CLOSED]
    await end_snoozes(ledger, target, closed, _FINDING_CLOSED)
    changed = [
        question
        for question in earlier
        if (finding := findings.get(question.finding))
        and (over[question] or records.values_of(ctx, finding) != question.values)
    ]
    await end_snoozes(ledger, target, changed, "it has changed again, or has another author")
    return kept


def _thread_of(finding: Finding, waiting: Sequence[Proposal]) -> str | None:
    """Return the key of the card or notice that shows a finding, once one does."""
    for proposal in reversed(waiting):
        if proposal.plan.order is None and finding.address in proposal.subjects:
            return f"card:{proposal.card}"
    return finding.notice if finding.remedy is Remedy.OBSERVE else None


async def _ask(
    ledger: Ledger,
    target: str,
    kept: Sequence[Question],
    findings: Mapping[int, Finding],
    on_cards: bool,
) -> list[Question]:
    """Ask each author what they haven't been asked yet, and return the new questions."""
    ctx, tx = ledger.ctx, ledger.tx
    asked = {(each.finding, each.person) for each in kept}
    suppressed = await records.suppressed_on(tx, target)
    unasked = [
        (finding, person, edit)
        for finding in findings.values()
        for person, edit in to_ask(finding, ctx.estate).items()
        if (finding.id, person) not in asked and finding.address not in suppressed
    ]
    waiting = (
        await tx.proposals.in_state(*WAITING, targets=[target]) if unasked and on_cards else []
    )
    new: list[Question] = []
    threads: dict[str, str] = {}
    for finding, person, edit in unasked:
        if (thread := _thread_of(finding, waiting)) is None:
            continue
        # A late event adds its finding to the open question about the same change.
        still_open = (
            each.message
            for each in kept
            if (each.person, each.answer) == (person, None)
            and (edit.at is None or edit.at <= each.asked_at)
            and _thread_of(findings[each.finding], waiting) == thread
        )
        if (key := next(still_open, None)) is None:
            key = f"question:{(await tx.audit.head()).seq}:{records.digest(ctx, thread, person)}"
            threads[key] = thread
        digests = records.edit_of(ctx, edit), records.values_of(ctx, finding)
        new.append(Question(key, finding.id, finding.address, person, ledger.now, *digests))
    for key, group in records.by_message(new).items():
        addresses = [each.address for each in group][:MAX_AUDITED_ADDRESSES]
        await ledger.audit("author_asked", target, person=group[0].person, addresses=addresses)
        if key in threads:
            message = records.message_for(ctx, group, [findings[each.finding] for each in group])
            outgoing = Outgoing(message, key, parent=threads[key])
            await ledger.post(await ledger.channels_for(target), outgoing)
    return new


async def update(ledger: Ledger, target: str, *, on_cards: bool = True) -> None:
    """Bring a target's questions in line with its findings, their authors and their cards.

    Between a look and its proposals, the cards are out of date, and `on_cards` must be false.
    """
    earlier = await records.stored(ledger.tx, target)
    if not (earlier or ledger.ctx.estate.emails):
        return
    findings = await records.open_drift(ledger.tx, target)
    kept = await _keep_current(ledger, target, earlier, findings)
    questions = [*kept, *await _ask(ledger, target, kept, findings, on_cards)]
    if earlier or questions:
        await records.save(ledger, target, questions)
        await records.redraw(ledger, target)


async def ask_about(ledger: Ledger, proposal: Proposal) -> Proposal:
    """Ask the authors of what a saved proposal fixes, and return it with their questions."""
    if not ledger.ctx.estate.emails:
        return proposal
    await update(ledger, proposal.target)
    return await load(ledger.tx, proposal.id)
