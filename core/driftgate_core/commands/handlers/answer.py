"""The `answer` verb."""

import re
from dataclasses import replace

from driftgate_core import finding_lists
from driftgate_core.commands import naming, views
from driftgate_core.commands.call import Call
from driftgate_core.commands.handler import handler
from driftgate_core.commands.params import Param, Shape, Subject
from driftgate_core.commands.patches import propose_patch
from driftgate_core.commands.replies import ask
from driftgate_core.commands.suppressing import propose_the_rest
from driftgate_core.errors import Code, Refusal
from driftgate_core.messages import questions as question_text
from driftgate_core.messages.reply import Reply
from driftgate_core.model.catalog import Order
from driftgate_core.model.question import Answer
from driftgate_core.policy import later, when
from driftgate_core.policy.questions import LONGEST_KEEP
from driftgate_core.workflows.approval import answers

_SAID = re.compile(r"(?:(keep|undo)(?: it)?\b[ ,]*)?(?:(until|till|for)\b ?(.*))?")


def _read(call: Call) -> tuple[Answer, str]:
    """Return the answer, and the time that was typed with it."""
    typed = f"{call.value('choice')} {call.value('when')}".casefold().strip(" .!")
    said = _SAID.fullmatch(typed)
    if not (typed and said) or (said[1] == "undo" and said[2]):
        raise Refusal(
            Code.USAGE,
            "Nothing was done. Answer with “keep”, “undo” or “until 09:00”.",
            field="choice",
        )
    return (Answer.UNTIL, said[3]) if said[2] else (Answer(said[1]), "")


async def _response(call: Call, answer: Answer) -> answers.Response:
    words = call.args.get("id") or [f"#{(await call.proposal(to_vote=True)).id}"]
    name, findings = await naming.open_findings(call, words)
    target = call.target(name)
    call.differences.require_match(name)
    numbers = [each.id for each in findings]
    return answers.Response(call.actor, target, numbers, answer, call.value("question"))


@handler(
    Param(
        "id",
        "Findings as F4 F5, or a card as #4. In its thread it can be left out.",
        Shape.IDS,
        subject=Subject.FINDING,
    ),
    Param("choice", "keep, undo or until.", required=True, placeholder="keep|undo|until"),
    Param("when", "With until: 09:00, Mon 9am or 4h. In your time zone.", Shape.WORDS),
    Param("question", "Refuse if the question has changed.", option=True, placeholder="TOKEN"),
    asks=True,
)
async def handle(call: Call) -> Reply:
    ctx, (answer, time) = call.ctx, _read(call)
    response = await _response(call, answer)
    if answer is Answer.UNTIL:
        timezone = later.timezone_of(call.actor, ctx.estate)
        if call.request.clicked:
            async with ctx.store.read() as reader:
                chosen = await answers.chosen_questions(ctx, reader, response)
            findings = finding_lists.write_some(response.findings[:1])
            command = f"answer {findings} until --question {response.token}"
            return ask(question_text.until_form(command, chosen, timezone))
        until = when.read_end(time, ctx.clock.now(), timezone, LONGEST_KEEP)
        response = replace(response, until=until)
    done = await answers.record(ctx, response)
    await propose_the_rest(call, done.closed)
    data = {"answers": [views.question(each) for each in done.questions]}
    if done.to_accept:
        try:
            reply = await propose_patch(call, response.target, Order("accept"), done.to_accept)
        except Refusal as refusal:
            stands = "Your answer stands, so autonomy leaves it alone, but people can still fix it."
            raise Refusal(refusal.code, f"{stands} {refusal}") from None
        return replace(reply, data={**data, **reply.data})
    message = question_text.answered(done.questions, ctx.estate, done.still_held)
    return Reply(message, data, unattended=tuple(done.unattended))
