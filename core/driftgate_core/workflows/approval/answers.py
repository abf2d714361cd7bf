"""Recording what an author says of their change. An answer is never a vote."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from driftgate_core.errors import Code, Refusal
from driftgate_core.model.actor import Actor
from driftgate_core.model.estate import Role
from driftgate_core.model.finding import Finding
from driftgate_core.model.proposal import Proposal, State
from driftgate_core.model.question import Answer, Question
from driftgate_core.model.suppression import Suppression, Why
from driftgate_core.model.target import Target
from driftgate_core.policy import access
from driftgate_core.policy.questions import may_hold_again, needs_an_operator
from driftgate_core.ports.store import Reader
from driftgate_core.text import some
from driftgate_core.workflows.findings import question_records as records
from driftgate_core.workflows.findings import questions, suppressions
from driftgate_core.workflows.proposals import unattended
from driftgate_core.workflows.runtime.context import Context
from driftgate_core.workflows.runtime.ledger import MAX_AUDITED_ADDRESSES, Ledger

_NO_PATCH = "No patch can be made for this target, so the code needs an edit by hand."


@dataclass(frozen=True)
class Response:
    actor: Actor
    target: Target
    findings: Sequence[int]
    answer: Answer
    # From a button, which answers its whole question, and only as it was shown.
    token: str = ""
    until: datetime | None = None


@dataclass(frozen=True)
class Answered:
    questions: Sequence[Question]
    # The addresses to take into the code.
    to_accept: Sequence[str]
    # The findings that a mute, a snooze or a patch was holding back already.
    still_held: Sequence[int]
    # The proposals that a snooze closed, and those that autonomy has now approved.
    closed: Sequence[Proposal]
    unattended: Sequence[int]


async def _on_button(
    ctx: Context, reader: Reader, response: Response, asked: Sequence[Question]
) -> list[Question]:
    name = response.target.name
    findings = await records.open_drift(reader, name)
    suppressed = await records.suppressed_on(reader, name)
    for group in records.by_message(asked).values():
        shown = records.awaiting(group, findings, suppressed)
        if shown and records.token_of(ctx, group[0], shown) == response.token:
            numbers = {each.id for each in shown}
            return [each for each in group if each.finding in numbers]
    first = f"F{response.findings[0]}"
    raise Refusal(
        Code.WRONG_STATE,
        f"Nothing was done: that question has been answered, or {first} has changed since. "
        f"Read “show {first}”, then say “answer {first} {response.answer}” if you still mean it.",
    )


async def chosen_questions(ctx: Context, reader: Reader, response: Response) -> list[Question]:
    """Return the questions that a response answers. Refuse one that its sender may not give."""
    actor, target = response.actor, response.target
    asked = await records.stored(reader, target.name)
    if response.token:
        named = await _on_button(ctx, reader, response, asked)
    else:
        named = [each for each in asked if each.finding in response.findings]
    if not named:
        listed = some([f"F{number}" for number in response.findings], 3)
        raise Refusal(
            Code.WRONG_STATE,
            f"Nobody has been asked about {listed}. An operator can say “accept” or “snooze”.",
        )
    for run in await reader.proposals.in_state(State.RUNNING, targets=[target.name]):
        if records.about(run.plan, named):
            raise Refusal(
                Code.WRONG_STATE,
                f"Too late: #{run.id} is undoing it now. An operator can say “cancel {run.id}”.",
            )
    person = ctx.estate.people.get(actor.account)
    if not actor.deactivated and (own := [each for each in named if each.person == person]):
        return own
    # “Undo” may let autonomy run the fix, which is more than an operator can bring about.
    role = Role.APPROVER if response.answer is Answer.UNDO else Role.OPERATOR
    authors = some(list(dict.fromkeys(each.person for each in named)), 3)
    access.require(actor, role, ctx.estate.environment(target.environment), f"answer for {authors}")
    return named


async def _limit(ledger: Ledger, response: Response, question: Question, finding: Finding) -> str:
    """Return why an answer that keeps a change can't hold its fix back, or an empty string."""
    ctx, target = ledger.ctx, response.target
    if response.answer is Answer.KEEP and "accept" not in target.patch_verbs:
        return _NO_PATCH
    if access.has_role(response.actor, Role.OPERATOR, ctx.estate.environment(target.environment)):
        return ""
    waiting = await suppressions.waiting_on(ledger.tx, target.name, {finding.address})
    why = needs_an_operator(question, finding, records.values_of(ctx, finding), waiting)
    current = (await suppressions.on_target(ledger.tx, target.name)).get(finding.address)
    if not why and question.held and not may_hold_again(question, current, response.until):
        why = "it has been held back once already"
    verb = "accept" if response.answer is Answer.KEEP else "snooze"
    return f"Only an operator can {verb} it, as {why}." if why else ""


async def _with_answer(
    ledger: Ledger, response: Response, question: Question, finding: Finding
) -> Question:
    is_undo = response.answer is Answer.UNDO
    limit = "" if is_undo else await _limit(ledger, response, question, finding)
    answered = replace(
        question,
        answer=response.answer,
        answered_by=response.actor.account,
        answered_at=ledger.now,
        until=response.until,
        limit=limit,
    )
    # Saying “undo” mustn't make somebody else's values theirs to keep afterwards.
    if is_undo or limit:
        return answered
    return replace(answered, values=records.values_of(ledger.ctx, finding))


async def _save(ledger: Ledger, response: Response, given: Mapping[Question, Question]) -> None:
    """Put each answered question in the place of the one that it was."""
    name = response.target.name
    await ledger.audit(
        "author_answered",
        name,
        answer=response.answer,
        reason=response.answer,
        people=sorted({each.person for each in given}),
        addresses=sorted({each.address for each in given})[:MAX_AUDITED_ADDRESSES],
        until=response.until and response.until.isoformat(),
    )
    asked = await records.stored(ledger.tx, name)
    await records.save(ledger, name, [given.get(each, each) for each in asked])
    await questions.end_snoozes(ledger, name, list(given), "the answer has changed")
    await records.redraw(ledger, name)


async def record(ctx: Context, response: Response) -> Answered:
    name, account, answer = response.target.name, response.actor.account, response.answer
    async with ctx.store.write() as tx:
        ledger = Ledger(ctx, tx, account)
        findings = await records.open_drift(tx, name)
        given = {
            each: await _with_answer(ledger, response, each, findings[each.finding])
            for each in await chosen_questions(ctx, tx, response)
        }
        await _save(ledger, response, given)
        # Somebody else's mute, snooze or patch stays as it is.
        suppressed = await records.suppressed_on(tx, name)
        free = {
            each.address: findings[each.finding].weakens
            for each in given.values()
            if not each.limit and each.address not in suppressed
        }
        closed = []
        if answer is Answer.UNTIL and free:
            snooze = Suppression(name, "", Why.SNOOZED, account, until=response.until)
            snoozes = [replace(snooze, address=at, despite=weak) for at, weak in free.items()]
            closed = await suppressions.add(ledger, snoozes)
        return Answered(
            questions=list(given.values()),
            to_accept=list(free) if answer is Answer.KEEP else [],
            still_held=sorted({each.finding for each in given if each.address in suppressed}),
            closed=closed,
            unattended=await unattended.reconsider(Ledger(ctx, tx)),
        )
