"""The `unlock` verb."""

from driftgate_core.commands import views
from driftgate_core.commands.call import Call
from driftgate_core.commands.handler import handler
from driftgate_core.commands.params import Param, Subject
from driftgate_core.messages.message import code, line, say
from driftgate_core.messages.reply import Reply
from driftgate_core.workflows.upkeep import recover


@handler(Param("target", "The held target.", required=True, subject=Subject.TARGET))
async def handle(call: Call) -> Reply:
    name = await call.name(call.value("target"))
    proposal = await recover.unlock(call.ctx, call.actor, name)
    advice = line(" ", code(f"scan {name}"), f" shows what #{proposal.id} left undone.")
    message = say(f"{name} is unlocked.", advice if name in call.targets else ())
    return Reply(message, {"target": name, "proposal": views.proposal(proposal)})
