"""Posting an answer in the channel, for everybody to see."""

from dataclasses import replace

from driftgate_core.commands.call import Call
from driftgate_core.commands.params import Param, Shape
from driftgate_core.errors import Code, Refusal
from driftgate_core.messages import card
from driftgate_core.messages.message import Button, say, text, when
from driftgate_core.messages.outgoing import Outgoing
from driftgate_core.messages.reply import Reply
from driftgate_core.workflows.runtime.recorder import Recorder

SHARE = Param("share", "Post it in this channel, for everybody.", Shape.FLAG, option=True)


async def offer_or_share(call: Call, command: str, reply: Reply) -> Reply:
    """Post the answer if that was asked for. Otherwise give it a button that asks."""
    channel, message = call.request.origin.channel, reply.message
    if "share" not in call.args:
        share = (Button("Share to the channel", f"{command} --share"),) if channel else ()
        return replace(reply, message=replace(message, buttons=(*message.buttons, *share)))
    if channel is None:
        raise Refusal(Code.USAGE, f"Say “{command} --share” in the channel that should see it.")
    async with call.ctx.store.write() as tx:
        recorder = Recorder(call.ctx, tx, call.actor.account)
        by = card.people([recorder.actor], call.ctx.estate)
        shared = replace(
            message, blocks=(*message.blocks, text("Shared by ", by, ", ", when(recorder.now), "."))
        )
        await recorder.post([channel], Outgoing(shared))
    return replace(reply, brief=say("It is posted in the channel."), announced=True)
