"""The `note` verb."""

from driftgate_core.commands import owning
from driftgate_core.commands.call import Call
from driftgate_core.commands.handler import handler
from driftgate_core.commands.params import Param, Shape
from driftgate_core.errors import Code, Refusal
from driftgate_core.messages import card
from driftgate_core.messages.message import say
from driftgate_core.messages.reply import Reply
from driftgate_core.workflows.approval import ownership
from driftgate_core.workflows.runtime import shared_secrets
from driftgate_core.workflows.runtime.ledger import Ledger

_LONGEST = 500


@handler(owning.ID, Param("text", "What the next person should know.", Shape.TEXT, required=True))
async def handle(call: Call) -> Reply:
    ctx, item = call.ctx, await owning.named_item(call, "add a note")
    if not (item.proposal or item.findings):
        raise Refusal(Code.USAGE, "A note goes on a proposal, as #6, or on a finding, as F4.")
    if not 0 < len(typed := call.value("text")) <= _LONGEST:
        raise Refusal(
            Code.USAGE, f"A note has 1 to {_LONGEST} characters. This has {len(typed):,}."
        )
    text = (await shared_secrets.redactor_for(ctx)).text(typed)
    message = say(card.people([call.actor.account], ctx.estate), f" noted on {item.word}: {text}")
    async with ctx.store.write() as tx:
        ledger = Ledger(ctx, tx, call.actor.account)
        await ownership.add_note(ledger, item, text)
        await ownership.tell(ledger, item, message)
    return await owning.answer(call, item, message)
