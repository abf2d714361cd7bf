"""The `decline` verb."""

from driftgate_core.commands import params, several
from driftgate_core.commands.call import Call
from driftgate_core.commands.handler import handler
from driftgate_core.commands.replies import ask, decided
from driftgate_core.messages import forms
from driftgate_core.messages.reply import Reply
from driftgate_core.workflows.approval import decide


@handler(params.PENDING_IDS, params.REASON, params.PLAN, asks=True)
async def handle(call: Call) -> Reply:
    return await several.for_each(call, "decline", "id", _decline)


async def _decline(call: Call) -> Reply:
    proposal = await call.proposal()
    if call.request.clicked:
        decide.check_decline(proposal, call.actor, call.ctx.estate)
        return ask(forms.decline(proposal))
    reason = call.value("reason")
    return decided(call, await decide.decline(call.ctx, call.actor, proposal.id, reason))
