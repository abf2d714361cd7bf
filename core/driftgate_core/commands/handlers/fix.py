"""The `fix` verb."""

from dataclasses import replace

from driftgate_core.commands import naming, params, several
from driftgate_core.commands.call import Call
from driftgate_core.commands.handler import handler
from driftgate_core.commands.params import Param, Shape
from driftgate_core.commands.replies import changed
from driftgate_core.commands.roles import require_operator
from driftgate_core.commands.why import propose
from driftgate_core.errors import Code, Refusal
from driftgate_core.messages import health
from driftgate_core.messages.reply import Reply
from driftgate_core.model.finding import Finding
from driftgate_core.model.proposal import Proposal
from driftgate_core.model.symptom import Symptom
from driftgate_core.model.target import Target
from driftgate_core.workflows.approval.order import propose_order
from driftgate_core.workflows.drift.fix import fix as propose_fix


@handler(
    replace(params.FINDING, shape=Shape.WORDS),
    Param("safe", "Leave out whatever needs a destroy.", Shape.FLAG, option=True),
    Param(
        "with",
        "The action that “why” offered. It is proposed if it still fits.",
        option=True,
        placeholder="ACTION",
    ),
    params.PLAN,
    proposes=True,
)
async def handle(call: Call) -> Reply:
    if action := call.value("with"):
        return await propose.answer(call, action)
    environment = await naming.whole_environment(call, call.value("finding"))
    if environment is None:
        return await _fix(call)
    # An agent confirms one plan at a time.
    if call.actor.is_agent:
        raise call.one_target_needed(environment)
    names = await naming.targets_with_drift(call, environment)
    if len(names) > several.MOST_IDS:
        raise Refusal(
            Code.USAGE,
            f"{len(names):,} targets have drift. “scan {environment}” proposes a fix for each.",
        )
    call.args = {**call.args, "finding": names}
    return await several.for_each(call, "fix", "finding", _fix)


async def _fix(call: Call) -> Reply:
    whole: set[str] = set()
    chosen: list[Finding] = []
    for word in call.args["finding"]:
        if name := await naming.whole_target(call, word):
            whole.add(name)
        elif (number := naming.proposal_number(word)) is not None:
            chosen += await _asked_for_on(call, await call.numbered(number))
        else:
            chosen += naming.still_open(await naming.findings(call, word, harmless=True))
    name = naming.one_target(chosen, whole)
    if not name:
        raise Refusal(
            Code.NOTHING_TO_FIX,
            "That alert has no target to fix. Add its labels to a target's “alerts” setting.",
        )
    target = call.target(name)
    require_operator(call, target, "propose a fix")
    naming.require_open(chosen, Code.NOTHING_TO_FIX)
    await call.waiting(f"Planning {target.name}…")
    if symptoms := [each.subject for each in chosen if isinstance(each.subject, Symptom)]:
        return await _propose_for_symptom(
            call, target, symptoms[0], alone=len(chosen) == 1 and not whole
        )
    addresses = [] if whole else [finding.address for finding in chosen]
    proposal = await propose_fix(
        call.ctx,
        target,
        call.actor,
        addresses,
        safe="safe" in call.args,
        agent_request=call.request.agent_request,
    )
    return changed(call, proposal)


async def _asked_for_on(call: Call, card: Proposal) -> list[Finding]:
    """Return the findings that a card was made for, without muted ones that its plan pulls in."""
    found, only = await naming.on_card(call, card), card.plan.only
    return [each for each in found if each.address in only] or found


async def _propose_for_symptom(call: Call, target: Target, symptom: Symptom, alone: bool) -> Reply:
    if not alone:
        raise Refusal(
            Code.AMBIGUOUS, "Fix an alert, check or symptom on its own: give “fix” only its number."
        )
    if symptom.offer is None:
        raise Refusal(
            Code.NOTHING_TO_FIX,
            f"Nothing is offered for {health.named([symptom])}. "
            f"“actions {target.name}” lists what you can run.",
        )
    offered = await propose_order(
        call.ctx,
        call.actor,
        target,
        symptom.offer,
        requested=False,
        agent_request=call.request.agent_request,
    )
    return changed(call, offered)
