"""The verbs that do something."""

from dataclasses import replace

from driftgate_core.commands import naming, views
from driftgate_core.commands.call import Call
from driftgate_core.commands.lists import shown
from driftgate_core.errors import Code, Refusal
from driftgate_core.messages import forms, health, rows
from driftgate_core.messages.message import (
    Form,
    Message,
    code,
    line,
    say,
)
from driftgate_core.messages.reply import Reply
from driftgate_core.model.estate import Role
from driftgate_core.model.finding import Finding
from driftgate_core.model.proposal import Proposal, State
from driftgate_core.model.symptom import Symptom
from driftgate_core.model.target import Target
from driftgate_core.policy import access, gate
from driftgate_core.workflows.approval import decide
from driftgate_core.workflows.approval.order import place
from driftgate_core.workflows.drift.fix import fix as propose_fix
from driftgate_core.workflows.upkeep import recover


def require_operator(call: Call, target: Target, doing: str) -> None:
    call.about = (target.name, None)
    access.require(call.actor, Role.OPERATOR, call.environments[target.environment], doing)
    call.differences.require_match(target.name)


async def fix(call: Call) -> Reply:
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
            "That alert has no target to fix. Give one an “alerts” that matches it.",
        )
    target = call.target(name)
    require_operator(call, target, "propose a fix")
    naming.require_open(chosen, Code.NOTHING_TO_FIX)
    await call.waiting(f"Planning {target.name}…")
    if symptoms := [each.subject for each in chosen if isinstance(each.subject, Symptom)]:
        return await _treat(call, target, symptoms[0], alone=len(chosen) == 1 and not whole)
    addresses = [] if whole else [finding.address for finding in chosen]
    proposal = await propose_fix(
        call.ctx,
        target,
        call.actor,
        addresses,
        safe="safe" in call.args,
        agent_request=call.request.agent_request,
    )
    return _changed(call, proposal)


async def _asked_for_on(call: Call, card: Proposal) -> list[Finding]:
    """Something muted that the card only takes along isn't asked for by name."""
    found, only = await naming.on_card(call, card), card.plan.only
    return [each for each in found if each.address in only] or found


async def _treat(call: Call, target: Target, symptom: Symptom, alone: bool) -> Reply:
    if not alone:
        raise Refusal(
            Code.AMBIGUOUS, "An alert, check or symptom takes a “fix” of its own, by its number."
        )
    if symptom.offer is None:
        raise Refusal(
            Code.NOTHING_TO_FIX,
            f"Nothing is offered for {health.named([symptom])}. "
            f"“actions {target.name}” lists what you can run.",
        )
    offered = await place(
        call.ctx,
        call.actor,
        target,
        symptom.offer,
        requested=False,
        agent_request=call.request.agent_request,
    )
    return _changed(call, offered)


def _changed(call: Call, proposal: Proposal) -> Reply:
    return replace(shown(call, proposal), brief=say(rows.proposal(proposal, call.ctx.estate)))


def decided(call: Call, proposal: Proposal) -> Reply:
    started = proposal.id if proposal.state is State.APPROVED else None
    return replace(_changed(call, proposal), started=started, announced=True)


def ask(form: Form) -> Reply:
    return Reply(Message(form.title, form.blocks), form=form)


async def approve(call: Call) -> Reply:
    proposal = await call.proposal(to_vote=True)
    return decided(call, await decide.vote(call.ctx, call.actor, proposal.id))


async def break_glass(call: Call) -> Reply:
    proposal, estate = await call.proposal(to_vote=True), call.ctx.estate
    if call.request.clicked:
        gate.check_voter(proposal, call.actor, estate, break_glass=True)
        return ask(forms.break_glass(proposal, gate.standing(proposal, estate).tier))
    voted = await decide.vote(
        call.ctx,
        call.actor,
        proposal.id,
        break_glass=True,
        reason=call.value("reason"),
        confirm=call.value("confirm"),
    )
    return decided(call, voted)


async def decline(call: Call) -> Reply:
    proposal = await call.proposal()
    if call.request.clicked:
        decide.check_decline(proposal, call.actor, call.ctx.estate)
        return ask(forms.decline(proposal))
    reason = call.value("reason")
    return decided(call, await decide.decline(call.ctx, call.actor, proposal.id, reason))


async def cancel(call: Call) -> Reply:
    proposal = await call.proposal()
    # A run can still be stopped after its environment has been renamed or removed.
    rules = {proposal.environment: call.rules_for(proposal.environment)}
    estate = replace(call.ctx.estate, environments={**call.ctx.estate.environments, **rules})
    if call.request.clicked:
        gate.check_cancel(proposal, call.actor, estate)
        return ask(forms.cancel(proposal))
    ctx = replace(call.ctx, estate=estate)
    return decided(call, await decide.cancel(ctx, call.actor, proposal.id))


async def unlock(call: Call) -> Reply:
    name = await call.name(call.value("target"))
    proposal = await recover.unlock(call.ctx, call.actor, name)
    look = line(" ", code(f"scan {name}"), f" shows what #{proposal.id} left undone.")
    message = say(f"{name} is unlocked.", look if name in call.targets else ())
    return Reply(message, {"target": name, "proposal": views.proposal(proposal)})
