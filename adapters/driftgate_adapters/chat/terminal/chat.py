"""The terminal as the core's `Chat`."""

from rich.console import Console

from driftgate_adapters.chat.terminal import render
from driftgate_core.messages.message import Message
from driftgate_core.messages.outgoing import Delivery, Posted
from driftgate_core.model.actor import Actor


class TerminalChat:
    """Prints messages. Cards can't be edited, so the thread's messages show what changed."""

    def __init__(self, console: Console) -> None:
        self.console = console
        # The proposals whose cards have been printed.
        self.cards: set[int] = set()

    def show(self, message: Message) -> None:
        self.console.print(render.card(message) if message.title else render.message(message))

    async def identify(self, account: str) -> Actor:
        return Actor(account)

    async def post(self, delivery: Delivery) -> Posted:
        if delivery.card_of:
            self.cards.add(delivery.card_of)
        if delivery.thread is None or delivery.card_of:
            self.show(delivery.message)
        # The card has just said most of the plan, and the prompt shows progress itself.
        elif not (delivery.key or "").startswith(("plan:", "progress:")):
            self.console.print(render.reply(delivery.message))
        return Posted(str(delivery.id), delivery.thread or str(delivery.id))

    async def edit(self, delivery: Delivery) -> None:
        pass

    async def delete(self, channel: str, posted: Posted) -> None:
        pass

    async def find(self, delivery: Delivery) -> Posted | None:
        return None

    async def link(self, channel: str, posted: Posted) -> str:
        return ""
