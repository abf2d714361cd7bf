"""The `break-glass` verb."""

from driftgate_core.commands import params
from driftgate_core.commands.call import Call
from driftgate_core.commands.handler import handler
from driftgate_core.commands.params import Param, Shape
from driftgate_core.commands.replies import ask, decided
from driftgate_core.messages import forms
from driftgate_core.messages.reply import Reply
from driftgate_core.policy import gate
from driftgate_core.workflows.approval import decide


@handler(
    params.PENDING_ID,
    Param("reason", "Why. Always needed.", Shape.TEXT, option=True, placeholder="TEXT"),
    Param(
        "confirm",
        "The name that the card asks for. Needed where the plan can't be approved.",
        option=True,
        placeholder="NAME",
    ),
    params.PLAN,
    asks=True,
)
async def handle(call: Call) -> Reply:
    proposal, estate = await call.proposal(to_vote=True), call.ctx.estate
    if call.request.clicked:
        gate.check_voter(proposal, call.actor, estate, break_glass=True)
        return ask(forms.break_glass(proposal, gate.status(proposal, estate).tier))
    voted = await decide.break_glass(
        call.ctx, call.actor, proposal.id, call.value("reason"), call.value("confirm")
    )
    return decided(call, voted)
