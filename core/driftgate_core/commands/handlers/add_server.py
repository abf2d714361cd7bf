"""The `add-server` verb."""

from driftgate_core.commands import params
from driftgate_core.commands.call import Call
from driftgate_core.commands.handler import handler
from driftgate_core.commands.params import Param
from driftgate_core.commands.patches import propose_patch, require_patchable
from driftgate_core.messages.reply import Reply
from driftgate_core.model.catalog import Order
from driftgate_core.policy import additions


@handler(
    params.TARGET,
    Param("name", "What the inventory will call it.", required=True),
    Param("address", "Its IP address or host name.", required=True),
    Param("group", "One of the inventory's groups.", option=True, placeholder="NAME"),
    Param("user", "The account to log in as.", option=True, placeholder="NAME"),
    Param("port", "Its SSH port.", option=True, placeholder="N"),
)
async def handle(call: Call) -> Reply:
    target = call.target(call.value("target"))
    require_patchable(call, target, "add-server")
    given = {key: call.value(key) for key in additions.SERVER if call.value(key)}
    return await propose_patch(call, target, Order("add-server", additions.server(given)))
