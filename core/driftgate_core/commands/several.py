"""Carrying out a verb on several IDs, each judged on its own."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from driftgate_core import finding_lists
from driftgate_core.commands.call import Call
from driftgate_core.commands.refusals import audit_refusal
from driftgate_core.errors import Code, Refusal
from driftgate_core.messages.message import Layout, Line, Message, Tone, bullets, line, strong, text
from driftgate_core.messages.reply import Reply, refused
from driftgate_core.text import as_id
from driftgate_core.workflows.runtime.failures import explain

MOST_IDS = 50
_One = Callable[[Call], Awaitable[Reply]]
_InOrder = Callable[[Call, Sequence[str]], Awaitable[list[str]]]


async def for_each(
    call: Call, verb: str, name: str, one: _One, in_order: _InOrder | None = None
) -> Reply:
    """Call `one` for each word of the parameter `name`. With one word, its reply is the answer.

    Check first whatever all of them share, such as a duration, so that it is refused only once.
    `in_order` chooses the order of the calls. The answers stay in the order that was typed.
    """
    if len(call.args.get(name, ())) < 2:
        return await one(call)
    typed = distinct_words(call, name)
    words = await in_order(call, typed) if in_order else typed
    progress, replies = call.request.progress, {}
    progress.left = list(words)
    for word in words:
        single = Call(call.ctx, call.request, {**call.args, name: [word]}, call.differences)
        try:
            replies[word] = await _judge(single, verb, one)
        except Refusal as refusal:
            if refusal.code is not Code.STORE or not replies:
                raise
            raise Refusal(Code.STORE, f"{refusal} {progress.summary()}") from None
        progress.advance(accepted=replies[word].refusal is None)
    return combined({word: replies[word] for word in typed})


def distinct_words(call: Call, name: str) -> list[str]:
    words = list(dict.fromkeys(_normal(name, word) for word in call.args[name]))
    if len(words) > MOST_IDS:
        raise Refusal(Code.USAGE, f"Nothing was done. Give up to {MOST_IDS} numbers at a time.")
    if call.value("plan"):
        raise Refusal(Code.USAGE, "--plan checks one card, so it goes with one number.")
    return words


def _normal(name: str, word: str) -> str:
    number = as_id(word)
    if name == "id" and number is not None:
        return f"#{number}"
    return word.upper() if finding_lists.read(word) else word


async def _judge(call: Call, verb: str, one: _One) -> Reply:
    """Return the reply for one ID. It raises only if the command as a whole can't go on."""
    try:
        return await one(call)
    except Refusal as error:
        if error.code is Code.STORE:
            raise
        refusal = error
    except Exception as error:
        refusal = Refusal(Code.INTERNAL, explain(error))
    # This write also fails if another server has taken the command over.
    await audit_refusal(call, verb, refusal)
    return refused(refusal)


def _rows(word: str, reply: Reply) -> Sequence[Line]:
    if reply.refusal:
        return [line(strong(f"{word} refused: "), str(reply.refusal).partition("\n")[0])]
    blocks = (reply.brief or reply.message).blocks
    return [each for block in blocks if block.layout is Layout.TEXT for each in block.lines][:1]


def _result(word: str, reply: Reply) -> dict[str, object]:
    number = as_id(word, "f")
    details = {key: value for key, value in reply.envelope.items() if key != "status"}
    return {"id": word if number is None else number, "ok": reply.refusal is None, **details}


def combined(replies: dict[str, Reply]) -> Reply:
    accepted = sum(reply.refusal is None for reply in replies.values())
    rows = [row for word, reply in replies.items() for row in _rows(word, reply)]
    reply = Reply(
        Message(blocks=(text(strong(f"{accepted} of {len(replies)} accepted.")), bullets(rows))),
        {"results": [_result(word, reply) for word, reply in replies.items()]},
        started=tuple(number for reply in replies.values() for number in reply.started),
        unattended=tuple(number for reply in replies.values() for number in reply.unattended),
    )
    if accepted == len(replies):
        return reply
    return replace(reply, message=replace(reply.message, tone=Tone.ATTENTION), failed=True)
