"""The `approve` verb."""

from driftgate_core.commands import params, several
from driftgate_core.commands.call import Call
from driftgate_core.commands.handler import handler
from driftgate_core.commands.replies import decided
from driftgate_core.messages.reply import Reply
from driftgate_core.workflows.approval import decide


@handler(params.PENDING_IDS, params.PLAN)
async def handle(call: Call) -> Reply:
    return await several.for_each(call, "approve", "id", _approve)


async def _approve(call: Call) -> Reply:
    proposal = await call.proposal(to_vote=True)
    return decided(call, await decide.vote(call.ctx, call.actor, proposal.id))
