"""Storing a target's questions to authors, and showing them in their messages and on its cards."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, replace
from datetime import datetime
from typing import Any

from driftgate_core.messages import questions as question_text
from driftgate_core.messages.message import Message
from driftgate_core.model.edit import Edit, Via
from driftgate_core.model.finding import Finding
from driftgate_core.model.memo import Memo
from driftgate_core.model.plan import Change, Plan
from driftgate_core.model.proposal import WAITING
from driftgate_core.model.question import Answer, Question
from driftgate_core.model.symptom import Kind
from driftgate_core.policy import authors
from driftgate_core.ports.store import Reader
from driftgate_core.workflows.runtime.context import Context
from driftgate_core.workflows.runtime.ledger import Ledger

# The memo's address. No resource has one like it.
_QUESTIONS = "(questions)"
_TIMES = ("asked_at", "answered_at", "until")
_DIGEST_LENGTH = 12


def _as_json(question: Question) -> dict[str, Any]:
    fields = asdict(question)
    return fields | {name: fields[name] and fields[name].isoformat() for name in _TIMES}


def _from_json(data: dict[str, Any]) -> Question:
    times = {name: data[name] and datetime.fromisoformat(data[name]) for name in _TIMES}
    fields: dict[str, Any] = {**data, **times, "answer": data["answer"] and Answer(data["answer"])}
    return Question(**fields)


async def stored(reader: Reader, target: str) -> list[Question]:
    memo = await reader.memos.get(target, _QUESTIONS)
    return [_from_json(each) for each in memo.data["questions"]] if memo else []


async def save(ledger: Ledger, target: str, questions: Sequence[Question]) -> None:
    memo = Memo({"questions": [_as_json(each) for each in questions]}) if questions else None
    await ledger.tx.memos.save(target, {_QUESTIONS: memo})


async def open_drift(reader: Reader, target: str) -> dict[int, Finding]:
    return {each.id: each for each in await reader.findings.open([target], kinds=[Kind.DRIFT])}


def digest(ctx: Context, *parts: object) -> str:
    return ctx.sign(*parts)[:_DIGEST_LENGTH]


def edit_of(ctx: Context, edit: Edit) -> str:
    return digest(ctx, edit.id, edit.actor, edit.action, edit.at and edit.at.isoformat())


def values_of(ctx: Context, finding: Finding) -> str:
    """Return a digest of the finding's live values, and of who may have set them."""
    assert isinstance(finding.subject, Change), "only drift has an author"
    shown = [(diff.path, diff.before) for diff in finding.subject.diffs]
    rewrites = [edit_of(ctx, edit) for edit in authors.hidden_rewrites(finding)]
    writers = {edit.person or edit.actor for edit in finding.changed_by if edit.via is not Via.GIT}
    return digest(ctx, shown, rewrites, sorted(writers))


def token_of(ctx: Context, question: Question, findings: Collection[Finding]) -> str:
    """Return what ties a button to its question, and to the findings as the question shows them."""
    shown = [
        (
            finding.id,
            values_of(ctx, finding),
            [edit_of(ctx, edit) for edit in finding.changed_by if edit.person != question.person],
        )
        for finding in findings
    ]
    return digest(ctx, question.message, sorted(shown))


def by_message(questions: Sequence[Question]) -> dict[str, list[Question]]:
    groups: dict[str, list[Question]] = {}
    for question in questions:
        groups.setdefault(question.message, []).append(question)
    return groups


def about(plan: Plan, questions: Sequence[Question]) -> tuple[Question, ...]:
    planned = set(plan.addresses)
    return tuple(each for each in questions if each.address in planned)


def awaiting(
    questions: Sequence[Question], findings: Mapping[int, Finding], suppressed: Collection[str]
) -> list[Finding]:
    """Return the findings for which these questions still need an answer."""
    return [
        findings[each.finding]
        for each in questions
        if each.answer is None and each.finding in findings and each.address not in suppressed
    ]


async def suppressed_on(reader: Reader, target: str) -> set[str]:
    return {each.address for each in await reader.suppressions.on_targets([target])}


def message_for(
    ctx: Context, questions: Sequence[Question], unanswered: Sequence[Finding]
) -> Message:
    """Return the message of some questions that share one."""
    if unanswered:
        name = unanswered[0].target
        where = ctx.estate.targets[name].where if name in ctx.estate.targets else name
        token = token_of(ctx, questions[0], unanswered)
        return question_text.asking(where, questions, unanswered, token, ctx.estate)
    if given := [each for each in questions if each.answer]:
        return question_text.answered(given, ctx.estate)
    return question_text.moot(questions, "an operator has held its fix back", ctx.estate)


async def edit(ledger: Ledger, target: str, key: str, message: Message) -> None:
    await ledger.tx.outbox.revise(
        await ledger.channels_for(target), key, lambda _: message, ledger.now
    )


async def after_hold(ledger: Ledger, target: str, addresses: Collection[str]) -> None:
    """Note on their questions that these addresses are now held back."""
    if questions := await stored(ledger.tx, target):
        noted = [replace(each, held=each.held or each.address in addresses) for each in questions]
        await save(ledger, target, noted)
        await redraw(ledger, target)


async def redraw(ledger: Ledger, target: str) -> None:
    """Bring the questions' messages, and the waiting cards that they are about, up to date."""
    tx = ledger.tx
    questions = await stored(tx, target)
    if questions:
        findings, suppressed = await open_drift(tx, target), await suppressed_on(tx, target)
        for key, group in by_message(questions).items():
            message = message_for(ledger.ctx, group, awaiting(group, findings, suppressed))
            await edit(ledger, target, key, message)
    for old in await tx.proposals.in_state(*WAITING, targets=[target]):
        if (new := replace(old, questions=about(old.plan, questions))) != old:
            await tx.proposals.save(new, was=old.state)
            await ledger.publish(new)
