"""The entry point for every command, from chat, the command line or an agent."""

from collections.abc import Mapping, Sequence

from driftgate_core.commands import advice, grammar, synonyms, verbs, views
from driftgate_core.commands.call import Call
from driftgate_core.commands.handler import handler_of
from driftgate_core.commands.refusals import audit_refusal
from driftgate_core.errors import Code, Refusal
from driftgate_core.messages.message import say
from driftgate_core.messages.reply import Reply, refused
from driftgate_core.model.request import Request
from driftgate_core.policy import access, gate
from driftgate_core.workflows.proposals import agents
from driftgate_core.workflows.runtime import known, shared_secrets
from driftgate_core.workflows.runtime.admission import admit
from driftgate_core.workflows.runtime.context import Context
from driftgate_core.workflows.runtime.failures import explain
from driftgate_core.workflows.upkeep import recover


def parse(
    command: str | Sequence[str], answers: Mapping[str, str] | None = None
) -> tuple[verbs.Verb, dict[str, list[str]]]:
    words = grammar.split(command) or [grammar.Word("help")]
    name, length = synonyms.read([word.text for word in words])
    verb, rest = verbs.lookup(name), words[length:]
    if any(word == grammar.Word("--help") for word in rest):
        return verbs.VERBS["help"], {"verb": [verb.name]}
    return verb, grammar.bind(verb, rest, answers or {})


async def dispatch(ctx: Context, request: Request) -> Reply:
    """Carry out a command."""
    try:
        if request.rate_limited or request.actor.is_agent:
            await admit(ctx, request.actor)
        return await _carry_out(ctx, request)
    except agents.Unconfirmed as shown:
        return _to_confirm(ctx, request, shown)
    except Refusal as refusal:
        return refused(refusal)
    except Exception as error:
        return refused(Refusal(Code.INTERNAL, explain(error)))


def _to_confirm(ctx: Context, request: Request, shown: agents.Unconfirmed) -> Reply:
    target, plan = shown.target, shown.plan
    tier = gate.tier_of_plan(plan, ctx.estate.environment(target.environment).bound)
    stale = request.agent_request and request.agent_request.token
    message = "That token has expired, or is for another plan. " if stale else ""
    message += "Nothing was proposed. To propose this plan, call again with the token."
    data = {"message": message, "token": shown.token, "plan": views.unproposed(target, plan, tier)}
    return Reply(say(message), data, status="confirmation-required")


async def _call(
    ctx: Context, request: Request, args: Mapping[str, list[str]], *, acts: bool = False
) -> Call:
    # With no server running, this is what notices an expiry, a dead worker or a rename.
    await recover.sweep(ctx, for_display=not acts)
    async with ctx.store.read() as reader:
        return Call(ctx, request, args, await known.differences(ctx, reader))


async def _carry_out(ctx: Context, request: Request) -> Reply:
    if request.given is None:
        try:
            verb, args = parse(request.command, request.answers)
        except synonyms.Unclear as unclear:
            raise await advice.refusal_for(await _call(ctx, request, {}), unclear) from None
    else:
        verb = verbs.lookup("".join(request.command))
        args = grammar.take(verb, request.given) if verb.for_agents else {}
    if verb.acts and request.mid_sentence:
        raise Refusal(
            Code.USAGE, f"Nothing was done. To {verb.name}, start the message with my name."
        )
    if reason := args.get("reason"):
        args["reason"] = [(await shared_secrets.redactor_for(ctx)).text(" ".join(reason))]
    call = await _call(ctx, request, args, acts=verb.acts)
    try:
        if request.actor.is_agent and not verb.for_agents:
            raise Refusal(Code.FORBIDDEN, f"No agent may {verb.name}. {access.ONLY_PEOPLE}")
        return await handler_of(verb)(call)
    except Refusal as refusal:
        if refusal.code not in (Code.USAGE, Code.UNKNOWN_VERB):
            await audit_refusal(call, verb.name, refusal)
        raise
