"""What the core needs from a chat platform."""

from typing import Protocol

from driftgate_core.messages.outgoing import Delivery, Posted
from driftgate_core.model.actor import Actor


class Chat(Protocol):
    """Sending raises `ChatUnavailable`, `MessageRejected` or, for an edit, `MessageGone`."""

    async def identify(self, account: str) -> Actor:
        """Ask the platform afresh. When it can't say, the actor is `unconfirmed`."""

    async def post(self, delivery: Delivery) -> Posted: ...

    async def edit(self, delivery: Delivery) -> None: ...

    async def find(self, delivery: Delivery) -> Posted | None:
        """The message, if an attempt with no answer did get through."""
