"""The question to the author of a change, and what a card says of the answer."""

from collections.abc import Iterator, Sequence

from driftgate_core import finding_lists
from driftgate_core.messages.message import (
    Block,
    Button,
    Field,
    Form,
    Line,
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
    when,
    who,
)
from driftgate_core.model import wording
from driftgate_core.model.estate import Estate
from driftgate_core.model.finding import Finding
from driftgate_core.model.plan import Action, Change, Diff
from driftgate_core.model.question import Answer, Question
from driftgate_core.policy.questions import LONGEST_KEEP, chat_accounts_of
from driftgate_core.text import clip, count

_MOST = 4
# Enough for a firewall rule, with its ports.
_LONGEST_VALUE = 120
# With the rest of a button's command, this is within Discord's 100 characters.
_LONGEST_LIST = 50


def _named(questions: Sequence[Question]) -> Line:
    return line(code(wording.addresses(each.address for each in questions)))


def _said(question: Question, estate: Estate) -> Line:
    """Describe an answer, without what it is about."""
    by = estate.identity(question.answered_by)
    speaker = line(who(by), "" if by == question.person else f", for {question.person},")
    if question.answer is Answer.UNDO:
        return line(speaker, " says to undo it. That is not an approval.")
    until = line(" until ", when(question.until)) if question.until else ()
    return line(speaker, " says to keep it", until, ". " if question.limit else ".", question.limit)


def answers(questions: Sequence[Question], estate: Estate, *, named: bool) -> list[Line]:
    """Return a line for each different answer, or for each person who has yet to give one."""
    alike: dict[Line, list[Question]] = {}
    for question in questions:
        waiting = line(who(question.person), " has been asked whether to keep it.")
        alike.setdefault(_said(question, estate) if question.answer else waiting, []).append(
            question
        )
    return [line(_named(group), ": ", said) if named else said for said, group in alike.items()]


def on_card(questions: Sequence[Question], changes: int, estate: Estate) -> Iterator[Block]:
    """Yield what the authors have said. An answer about part of the plan names that part."""
    rows = answers(questions, estate, named=False)
    if len(rows) > 1 or len({each.address for each in questions}) < changes:
        rows = answers(questions, estate, named=changes > 1)
    if len(rows) == 1:
        yield text(strong("Author: "), rows[0])
    elif rows:
        yield text(strong("Authors:"))
        yield bullets(first_of(rows, _MOST))


def _difference(diff: Diff) -> Line:
    """Say what is there now. What the code lacks may be one entry among many."""
    path = clip(diff.path, 60)
    if diff.before is None:
        return line(f"{path} is not set")
    now = "now has" if diff.after is None else "is now"
    return line(f"{path} {now} ", code(clip(diff.before, _LONGEST_VALUE)))


def _row(finding: Finding) -> Line:
    """Name a finding, and say what became of it."""
    name, change = line(f"F{finding.id} ", code(clip(finding.address, 80))), finding.subject
    if not isinstance(change, Change):
        return name
    if change.action is Action.CREATE:
        return line(name, ": ", change.note or "it is missing")
    if not change.diffs:
        return name
    first, *rest = change.diffs
    more = f", and {count(len(rest), 'more difference')}" if rest else ""
    return line(name, ": ", _difference(first), more)


def _buttons(findings: Sequence[Finding], token: str) -> tuple[Button, ...]:
    numbers = [each.id for each in findings]
    # The token names the whole question, so one finding is enough to lead to it.
    listed = finding_lists.in_full(numbers)
    word = listed if len(listed) <= _LONGEST_LIST else f"F{numbers[0]}"

    def button(label: str, answer: Answer, typed: str = "") -> Button:
        command = f"answer {word} {answer} --question {token}"
        return Button(label, command, typed=f"answer {listed} {answer}{typed}")

    return (
        button("Keep it", Answer.KEEP),
        button("Undo it", Answer.UNDO),
        button("Keep it until…", Answer.UNTIL, " TIME"),
    )


def asking(
    where: str,
    questions: Sequence[Question],
    unanswered: Sequence[Finding],
    token: str,
    estate: Estate,
) -> Message:
    """Return the question, with the answers that its other findings have had."""
    person = questions[0].person
    answered = answers([each for each in questions if each.answer], estate, named=True)
    blocks = [
        text(strong(f"{person}, should your change to {where} stay?")),
        bullets(first_of([_row(each) for each in unanswered], _MOST)),
        *map(text, answered),
    ]
    if any(each.weakens for each in unanswered):
        blocks.append(
            text(
                strong("Security: "),
                "it weakens security, so only an operator can hold back its fix.",
            )
        )
    blocks.append(
        footnote("Your answer is not an approval. Until you answer, autonomy leaves this alone.")
    )
    return Message(
        blocks=tuple(blocks),
        tone=Tone.ATTENTION,
        buttons=_buttons(unanswered, token),
        ping=chat_accounts_of(person, estate),
        push=f"{where}: should your change stay?",
    )


def answered(
    questions: Sequence[Question], estate: Estate, still_held: Sequence[int] = ()
) -> Message:
    rows = first_of(answers(questions, estate, named=True), _MOST)
    if held := finding_lists.write_some(still_held):
        unmute = code(f"unmute {held}")
        rows.append(
            line("It was held back already, and stays so. An operator can say ", unmute, ".")
        )
    findings = finding_lists.write_some(each.finding for each in questions)
    change = footnote("To answer again: ", code(f"answer {findings} keep|undo|until TIME"))
    return Message(blocks=(*map(text, rows), change))


def moot(questions: Sequence[Question], why: str, estate: Estate) -> Message:
    """Return what is left of a question that is over. Its answers stay readable."""
    given = answers([each for each in questions if each.answer], estate, named=True)
    if given:
        return Message(blocks=(*map(text, first_of(given, _MOST)), footnote(f"Since then, {why}.")))
    person = who(questions[0].person)
    return say(_named(questions), ": no answer is needed from ", person, f", as {why}.")


def until_form(command: str, questions: Sequence[Question], timezone: str) -> Form:
    return Form(
        title="Keep it until",
        submit="Keep it",
        command=command,
        blocks=(
            text(
                _named(questions),
                ": the snooze ends then. Any fix is proposed again, and runs unattended if "
                "autonomy is granted for it.",
            ),
            text(
                f"Say “09:00”, “Mon 9am” or “4h”, up to {LONGEST_KEEP.days} days ahead. "
                f"Times are in {timezone}."
            ),
        ),
        fields=(Field("when", "Until when?", example="tomorrow 09:00"),),
    )
