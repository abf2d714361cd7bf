"""What the core needs from a service that only listens, such as a pager."""

from typing import Protocol

from driftgate_core.messages.outgoing import Delivery


class Sink(Protocol):
    async def send(self, delivery: Delivery, link: str) -> None:
        """Send the message, unless it is of a kind that this sink isn't for.

        `link` leads to its card, and may be empty. Raises `ChatUnavailable` or `MessageRejected`.
        """
