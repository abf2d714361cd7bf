"""The `freeze` verb."""

from dataclasses import replace

from driftgate_core.commands import params, views
from driftgate_core.commands.call import Call
from driftgate_core.commands.handler import handler
from driftgate_core.commands.params import Param, Shape
from driftgate_core.messages import notices, waits
from driftgate_core.messages.reply import Reply
from driftgate_core.workflows.proposals import freeze as freezing
from driftgate_core.workflows.proposals.under_way import still_running

_LONGEST_FREEZE_DAYS = 90


@handler(
    params.ENVIRONMENT,
    Param("duration", "For how long, such as 2h or 1d.", required=True),
    Param("reason", "Why, for the cards.", Shape.TEXT, required=True),
)
async def handle(call: Call) -> Reply:
    environment = call.environment(call.value("environment"))
    span = call.span("duration", "For how long?", _LONGEST_FREEZE_DAYS)
    in_force = await freezing.freeze(call.ctx, call.actor, environment, span, call.value("reason"))
    message = notices.freeze(
        environment.name, in_force, call.actor.account, "freeze", call.ctx.estate
    )
    async with call.ctx.store.read() as reader:
        running = await still_running(call.ctx, reader, environment.name)
    data = {
        "environment": environment.name,
        "freeze": views.freeze(in_force),
        "running": [run.id for run in running],
    }
    return Reply(replace(message, blocks=(*message.blocks, *waits.still_running(running))), data)
