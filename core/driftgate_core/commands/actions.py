"""The verbs for the catalog's actions, and for undoing a run."""

from dataclasses import replace

from driftgate_core.commands import views
from driftgate_core.commands.approvals import ask, decided, require_operator
from driftgate_core.commands.call import Call
from driftgate_core.errors import Code, Refusal
from driftgate_core.messages import forms
from driftgate_core.messages.message import (
    Block,
    Button,
    Message,
    bullets,
    code,
    line,
    strong,
    text,
)
from driftgate_core.messages.reply import Reply
from driftgate_core.model.catalog import CatalogAction
from driftgate_core.model.envelope import Tier
from driftgate_core.model.proposal import Proposal
from driftgate_core.model.target import Target
from driftgate_core.policy import gate, orders
from driftgate_core.text import clip, some
from driftgate_core.workflows.approval.order import place
from driftgate_core.workflows.approval.order import resume as resume_runbook
from driftgate_core.workflows.proposals.reverts import already_reverted

_MOST_TARGETS = 20
_TAKES = {
    Tier.ROUTINE: "Runs at once.",
    Tier.APPROVAL: "Needs approval.",
    Tier.BREAK_GLASS: "Needs break-glass.",
}


def _tier(call: Call, target: Target, action: CatalogAction) -> Tier:
    return gate.tier_of(action.envelope, call.environments[target.environment].bound)


async def actions(call: Call) -> Reply:
    targets = [each for each in call.chosen_targets("target") if each.actions]
    blocks: list[Block] = [text("No target here has actions.")]
    buttons = []
    if len(targets) == 1:
        (target,) = targets
        rows = (
            line(code(orders.usage(it, target.name)), f" {it.summary} ")
            + line(_TAKES[_tier(call, target, it)])
            for it in target.actions
        )
        blocks = [bullets(rows)]
        buttons = [
            Button(f"{it.name}…", f"run {it.name} {target.name}", form_only=True)
            for it in target.actions
        ]
    elif targets:
        shown = targets[:_MOST_TARGETS]
        names = (
            line(strong(it.name), f": {some([a.name for a in it.actions], 12)}") for it in shown
        )
        blocks = [bullets(names), text(code("actions TARGET"), " shows what each one takes.")]
        buttons = [Button(each.name, f"actions {each.name}") for each in shown]
    listed = [
        views.action(target, each, _tier(call, target, each))
        for target in targets
        for each in target.actions
    ]
    return Reply(Message("Actions", tuple(blocks), buttons=tuple(buttons)), {"actions": listed})


async def run(call: Call) -> Reply:
    target = call.target(call.value("target"))
    require_operator(call, target, "run an action")
    gate.require_changeable(target)
    action = orders.action_on(target, call.value("action"))
    if call.request.clicked:
        return ask(forms.action(target, action, _TAKES[_tier(call, target, action)]))
    try:
        order = orders.order_for(
            action, target.name, call.args.get("parameters", []), call.request.answers
        )
    except Refusal as refusal:
        refusal.form = f"run {action.name} {target.name}"
        raise
    await call.waiting(f"Previewing {action.name} on {target.name}…")
    agent_request = call.request.agent_request
    return _placed(
        call, await place(call.ctx, call.actor, target, order, agent_request=agent_request)
    )


def _placed(call: Call, proposal: Proposal) -> Reply:
    """The answer may be far from the new card, so it always says what became of the request."""
    return replace(decided(call, proposal), announced=False)


async def resume(call: Call) -> Reply:
    stopped = await call.proposal()
    target = call.target(stopped.target)
    require_operator(call, target, "resume")
    call.about = (stopped.target, stopped.id)
    rest = await resume_runbook(call.ctx, call.actor, target, stopped, call.request.agent_request)
    return _placed(call, rest)


async def revert(call: Call) -> Reply:
    done = await call.proposal()
    target = call.target(done.target)
    require_operator(call, target, "revert")
    call.about = (done.target, done.id)
    receipt = done.receipt
    if not done.state.final:
        raise Refusal(Code.WRONG_STATE, f"#{done.id} hasn't finished. “cancel {done.id}” stops it.")
    if receipt is None or not done.was_applied:
        raise Refusal(Code.WRONG_STATE, f"#{done.id} changed nothing, so there is nothing to undo.")
    if receipt.inverse is None:
        before = "\n".join(
            f"{name}\n  {clip(was, 600)}" for name, was in receipt.snapshot.items() if was
        )
        kept = f"\nAs it was before:\n{clip(before, 2000)}" if before else ""
        steps = " ".join(done.plan.revert)
        raise Refusal(Code.NO_INVERSE, f"#{done.id} can't be reverted from here. {steps}{kept}")
    async with call.ctx.store.read() as reader:
        if why := await already_reverted(reader, done.id):
            raise Refusal(Code.WRONG_STATE, why)
    if call.request.clicked:
        return ask(forms.revert(done))
    await call.waiting(f"Previewing the revert of #{done.id}…")
    proposal = await place(
        call.ctx,
        call.actor,
        target,
        receipt.inverse,
        reverts=done.id,
        agent_request=call.request.agent_request,
    )
    return _placed(call, proposal)
