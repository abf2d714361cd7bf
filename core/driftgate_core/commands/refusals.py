"""Recording that a command was refused."""

from driftgate_core.commands.call import Call
from driftgate_core.errors import Refusal
from driftgate_core.model.audit import Event


async def audit_refusal(call: Call, verb: str, refusal: Refusal) -> None:
    detail = {
        "verb": verb,
        "code": refusal.code,
        "channel": call.request.origin.channel,
        "note": str(refusal),
    }
    async with call.ctx.store.write() as tx:
        await tx.audit.add(
            Event(call.ctx.clock.now(), call.actor.account, "refused", *call.about, detail)
        )
