"""The `resume` verb."""

from dataclasses import replace

from driftgate_core.commands import params
from driftgate_core.commands.call import Call
from driftgate_core.commands.handler import handler
from driftgate_core.commands.params import Param
from driftgate_core.commands.replies import requested, shown
from driftgate_core.commands.roles import require_operator
from driftgate_core.messages.reply import Reply
from driftgate_core.workflows.approval.order import resume as resume_runbook


@handler(Param("id", params.ID_HELP), params.PLAN, proposes=True)
async def handle(call: Call) -> Reply:
    stopped = await call.proposal()
    target = call.target(stopped.target)
    require_operator(call, target, "resume")
    call.about = (stopped.target, stopped.id)
    if stopped.watch:
        # A server goes on with the wait by itself. With none, the command line does it.
        return replace(shown(call, stopped), started=(stopped.id,))
    rest = await resume_runbook(call.ctx, call.actor, target, stopped, call.request.agent_request)
    return requested(call, rest)
