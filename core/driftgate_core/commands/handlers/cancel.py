"""The `cancel` verb."""

from dataclasses import replace

from driftgate_core.commands import params
from driftgate_core.commands.call import Call
from driftgate_core.commands.handler import handler
from driftgate_core.commands.params import Param, Shape, Subject
from driftgate_core.commands.replies import ask, decided, requested
from driftgate_core.messages import forms, later, rows, waits
from driftgate_core.messages.message import Message, say, text
from driftgate_core.messages.reply import Reply
from driftgate_core.model.proposal import State
from driftgate_core.policy import gate
from driftgate_core.workflows.approval import decide
from driftgate_core.workflows.runtime.ledger import load
from driftgate_core.workflows.upkeep import recover


@handler(
    Param("id", params.ID_HELP, subject=Subject.ACTIVE),
    Param("approval", "Only withdraw an approval for later.", Shape.FLAG, option=True),
    params.PLAN,
    asks=True,
)
async def handle(call: Call) -> Reply:
    proposal = await call.proposal()
    # A run can still be stopped after its environment has been renamed or removed.
    rules = {proposal.environment: call.rules_for(proposal.environment)}
    estate = replace(call.ctx.estate, environments={**call.ctx.estate.environments, **rules})
    if call.request.clicked:
        gate.check_cancel(proposal, call.actor, estate)
        if proposal.slot and not proposal.receipt:
            return ask(later.withdraw_form(proposal, proposal.slot))
        return ask(forms.cancel(proposal))
    ctx = replace(call.ctx, estate=estate)
    cancelled = await decide.cancel(
        ctx, call.actor, proposal.id, only_approval="approval" in call.args
    )
    if cancelled.state is State.PENDING:
        withdrawn = say("The approval is withdrawn. ", rows.proposal(cancelled, estate))
        return replace(decided(call, cancelled), brief=withdrawn)
    if cancelled.receipt is None:
        return decided(call, cancelled)
    stays = tuple(waits.stays_done(cancelled))
    if cancelled.watch:
        # No tool has to be stopped, so it ends at once, whether or not anything is watching it.
        await recover.sweep(call.ctx)
        async with ctx.store.read() as reader:
            cancelled = await load(reader, cancelled.id)
    did = "is cancelled" if cancelled.state.final else "is being stopped"
    brief = Message(blocks=(text(f"#{cancelled.id} on {cancelled.target} {did}."), *stays))
    return replace(requested(call, cancelled), brief=brief)
