"""What is waiting for one particular person."""

from driftgate_core.messages import card
from driftgate_core.messages.message import Button, Message, Tone, text
from driftgate_core.model.actor import Actor, Origin
from driftgate_core.model.proposal import State
from driftgate_core.policy import access, gate
from driftgate_core.text import count
from driftgate_core.workflows.runtime.context import Context

_MOST_CARDS = 5


async def inbox(ctx: Context, actor: Actor) -> list[Message]:
    """Return a heading, then the cards that this person can vote on, earliest expiry first."""
    if not access.visible(actor, Origin(), ctx.estate):
        nothing = text(str(access.nothing_visible(actor, Origin(), ctx.estate)))
        return [Message("Nothing is waiting for you", (nothing,))]
    async with ctx.store.read() as reader:
        pending = await reader.proposals.in_state(State.PENDING)
    mine = [each for each in pending if gate.awaits(each, actor, ctx.estate)]
    mine.sort(key=lambda each: each.expires_at)
    buttons = (Button("Show status", "status"),)
    if not mine:
        return [Message("Nothing is waiting for you", tone=Tone.GOOD, buttons=buttons)]
    cut = (
        [text(f"These are the {_MOST_CARDS} that expire first.")] if len(mine) > _MOST_CARDS else []
    )
    heading = Message(
        f"{count(len(mine), 'proposal')} waiting for you", tuple(cut), buttons=buttons
    )
    return [heading, *(card.card(each, ctx.estate) for each in mine[:_MOST_CARDS])]
