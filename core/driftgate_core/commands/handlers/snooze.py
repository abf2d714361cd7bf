"""The `snooze` verb."""

from driftgate_core.commands import params
from driftgate_core.commands.call import Call
from driftgate_core.commands.handler import handler
from driftgate_core.commands.params import Param
from driftgate_core.commands.suppressing import suppress
from driftgate_core.messages.reply import Reply
from driftgate_core.model.suppression import Why


@handler(
    params.FINDINGS,
    Param("duration", "For how long, such as 4h or 2d.", required=True),
    params.REASON,
    params.PLAN,
    asks=True,
)
async def handle(call: Call) -> Reply:
    return await suppress(call, "snooze", Why.SNOOZED)
