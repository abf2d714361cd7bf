"""The way in for every command, from every surface."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from driftgate_core.commands import grammar, verbs
from driftgate_core.commands.call import Call, Reply, Request
from driftgate_core.errors import Code, Refusal
from driftgate_core.messages.message import Button, Message, Tone, say, text, verbatim
from driftgate_core.model.audit import Event
from driftgate_core.workflows import recover
from driftgate_core.workflows.context import Context
from driftgate_core.workflows.scan import explain


def refused(refusal: Refusal) -> Reply:
    first, _, rest = str(refusal).partition("\n")
    message = say(first, tone=Tone.DANGER)
    if rest:
        message = Message(blocks=(text(first), verbatim(rest)), tone=Tone.DANGER)
    if refusal.form:
        message = replace(
            message, buttons=(Button("Fill in a form…", refusal.form, form_only=True),)
        )
    return Reply(message, refusal=refusal)


def parse(
    command: str | Sequence[str], answers: Mapping[str, str] | None = None
) -> tuple[grammar.Verb, dict[str, list[str]]]:
    first, *rest = grammar.split(command) or [grammar.Word("help")]
    verb = verbs.lookup(first.text)
    if any(word == grammar.Word("--help") for word in rest):
        return verbs.VERBS["help"], {"verb": [verb.name]}
    return verb, grammar.bind(verb, rest, answers or {})


async def dispatch(ctx: Context, request: Request) -> Reply | None:
    """Carry out a command. None for a request that has been delivered before."""
    try:
        if request.key:
            async with ctx.store.write() as tx:
                if not await tx.first_time(request.key, ctx.clock.now()):
                    return None
        return await _carry_out(ctx, request)
    except Refusal as refusal:
        return refused(refusal)
    except Exception as error:
        return refused(Refusal(Code.INTERNAL, explain(error)))


async def _carry_out(ctx: Context, request: Request) -> Reply:
    verb, args = parse(request.command, request.answers)
    if verb.acts and request.aside:
        raise Refusal(Code.USAGE, f"Nothing was done. To {verb.name}, start the message with me.")
    call = Call(ctx, request, args)
    # With no server running, this is what notices an expiry or a dead worker.
    await recover.sweep(ctx)
    try:
        return await verb.handler(call)
    except Refusal as refusal:
        if refusal.code not in (Code.USAGE, Code.UNKNOWN_VERB):
            detail = {
                "verb": verb.name,
                "code": refusal.code,
                "channel": request.origin.channel,
                "note": str(refusal),
            }
            async with ctx.store.write() as tx:
                await tx.audit(
                    Event(ctx.clock.now(), call.actor.account, "refused", *call.about, detail)
                )
        raise
