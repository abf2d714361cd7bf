"""The `take` verb."""

from driftgate_core.commands import owning
from driftgate_core.commands.call import Call
from driftgate_core.commands.handler import handler
from driftgate_core.errors import Code, Refusal
from driftgate_core.messages import incidents
from driftgate_core.messages.reply import Reply
from driftgate_core.workflows.notify import escalate

_MOST = 3


async def _refuse_with_choices(call: Call) -> None:
    """Name the incidents that a bare `take` or `ack` could mean, if there are any."""
    async with call.ctx.store.read() as reader:
        visible = await escalate.visible(reader, call.ctx.estate, call.environments)
    choices = [
        f"“take {incidents.reference(incident)}” for {incident.summary.rstrip('.')}."
        for incident in visible
        if incident.unanswered_since or not incident.owner
    ]
    if choices:
        rest = ["“status” has the rest."] if choices[_MOST:] else []
        text = " ".join(["Nothing was taken. Say which:", *choices[:_MOST], *rest])
        raise Refusal(Code.USAGE, text)


@handler(owning.ID)
async def handle(call: Call) -> Reply:
    if not call.value("id") and not call.request.origin.thread:
        await _refuse_with_choices(call)
    return await owning.give(call, "take", call.actor.account)
