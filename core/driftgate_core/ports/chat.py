"""What the core needs from a chat platform."""

from typing import Protocol

from driftgate_core.messages.outgoing import Delivery, Posted
from driftgate_core.model.actor import Actor


class Chat(Protocol):
    """A chat platform.

    Sending raises `ChatUnavailable`, `MessageRejected` or, for an edit, `MessageGone`.
    """

    async def identify(self, account: str) -> Actor:
        """Look the account up on the platform, with no cache.

        If that fails, it is `unconfirmed`.
        """

    async def post(self, delivery: Delivery) -> Posted: ...

    async def edit(self, delivery: Delivery) -> None: ...

    async def delete(self, channel: str, posted: Posted) -> None: ...

    async def find(self, delivery: Delivery) -> Posted | None:
        """Return the message, if an attempt that got no answer did post it."""

    async def link(self, channel: str, posted: Posted) -> str:
        """Return the message's address, or nothing if there is none to be had."""
