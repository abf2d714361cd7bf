"""The `add-ssh-key` verb."""

from driftgate_core.commands import params
from driftgate_core.commands.call import Call
from driftgate_core.commands.handler import handler
from driftgate_core.commands.params import Param, Shape
from driftgate_core.commands.patches import propose_patch, require_patchable
from driftgate_core.messages.reply import Reply
from driftgate_core.model.catalog import Order
from driftgate_core.policy import additions


@handler(params.TARGET, Param("key", "The one line of its .pub file.", Shape.TEXT, required=True))
async def handle(call: Call) -> Reply:
    target = call.target(call.value("target"))
    require_patchable(call, target, "add-ssh-key")
    return await propose_patch(
        call, target, Order("add-ssh-key", additions.ssh_key(call.value("key")))
    )
