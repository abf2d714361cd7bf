"""The `accept` verb."""

from dataclasses import replace

from driftgate_core.commands import naming, params, views
from driftgate_core.commands.call import Call
from driftgate_core.commands.handler import handler
from driftgate_core.commands.params import Shape
from driftgate_core.commands.patches import propose_patch, require_patchable
from driftgate_core.errors import Code, Refusal
from driftgate_core.messages import suppressions as suppression_text
from driftgate_core.messages.message import code, say
from driftgate_core.messages.reply import Reply
from driftgate_core.model.catalog import Order
from driftgate_core.model.symptom import Kind
from driftgate_core.workflows.findings import suppressions


@handler(replace(params.FINDING, shape=Shape.WORDS), params.PLAN)
async def handle(call: Call) -> Reply:
    name, findings = await naming.open_findings(call, call.args["finding"])
    if any(each.kind is not Kind.DRIFT for each in findings):
        raise Refusal(Code.NO_PATCH, "Only drift can be accepted. For anything else, use “mute”.")
    target = call.target(name)
    require_patchable(call, target, "accept")
    async with call.ctx.store.read() as reader:
        suppressed = await suppressions.on_target(reader, name)
    sent = {
        address: suppression
        for address, suppression in suppressed.items()
        if suppression.taken is not None
    }
    if addresses := [each.address for each in findings if each.address not in sent]:
        whole = any(
            naming.proposal_number(word) or call.find_target(word) for word in call.args["finding"]
        )
        return await propose_patch(
            call, target, Order("accept", {"only": "by hand"} if whole else {}), addresses
        )
    suppression = sent[findings[0].address]
    message = say(
        code(suppression.address),
        " is already ",
        suppression_text.why(suppression, call.ctx.estate),
        ".",
    )
    return Reply(message, {"target": name, "patch": None, "sent": views.sent(suppression.sent)})
