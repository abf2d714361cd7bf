"""The `run` verb."""

from driftgate_core.commands.call import Call
from driftgate_core.commands.handler import handler
from driftgate_core.commands.params import Param, Shape, Subject
from driftgate_core.commands.replies import ask, requested
from driftgate_core.commands.roles import require_operator
from driftgate_core.commands.tiers import TIER_TEXT, action_tier
from driftgate_core.errors import Refusal
from driftgate_core.messages import forms
from driftgate_core.messages.message import Message, text, verbatim
from driftgate_core.messages.reply import Reply
from driftgate_core.policy import gate, orders
from driftgate_core.ports.backend import Choices
from driftgate_core.workflows.approval.order import propose_order


@handler(
    Param("action", "Which action.", required=True, subject=Subject.ACTION),
    Param("target", "Where.", required=True, subject=Subject.TARGET),
    Param(
        "parameters",
        "Such as workload=deployment/web. “actions” lists them.",
        Shape.WORDS,
        placeholder="KEY=VALUE",
    ),
    asks=True,
    proposes=True,
)
async def handle(call: Call) -> Reply:
    target = call.target(call.value("target"))
    require_operator(call, target, "run an action")
    gate.require_changeable(target)
    action = orders.action_on(target, call.value("action"))
    if call.request.clicked:
        return ask(forms.action(target, action, TIER_TEXT[action_tier(call, target, action)]))
    try:
        order = orders.order_for(
            action, target.name, call.args.get("parameters", []), call.request.answers
        )
    except Refusal as refusal:
        refusal.form = f"run {action.name} {target.name}"
        raise
    await call.waiting(f"Previewing {action.name} on {target.name}…")
    agent_request = call.request.agent_request
    try:
        proposal = await propose_order(
            call.ctx, call.actor, target, order, agent_request=agent_request
        )
    except Choices as choices:
        blocks = (text(choices.heading), verbatim("\n".join(choices.lines)))
        return Reply(Message(blocks=blocks), {"choices": choices.values})
    return requested(call, proposal)
