"""The `take` verb."""

from driftgate_core.commands import owning
from driftgate_core.commands.call import Call
from driftgate_core.commands.handler import handler
from driftgate_core.messages.reply import Reply


@handler(owning.ID)
async def handle(call: Call) -> Reply:
    return await owning.give(call, "take", call.actor.account)
