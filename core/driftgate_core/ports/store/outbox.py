"""The messages that wait to be sent, and the state of each channel."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Protocol

from driftgate_core.messages.message import Message
from driftgate_core.messages.outgoing import ChannelStatus, Delivery, Outgoing, Posted


class OutboxReader(Protocol):
    async def cards_in_thread(self, channel: str, thread: str) -> list[int]: ...

    async def key_of_thread(self, channel: str, thread: str) -> str | None:
        """Return the key of the message that the thread is under."""

    async def channel_statuses(self) -> list[ChannelStatus]: ...

    async def due_channels(self, now: datetime) -> list[str]:
        """Return the channels that have messages waiting and may be tried now."""

    async def next_delivery(self, channel: str) -> Delivery | None: ...

    async def backlog(self, channel: str) -> list[Delivery]:
        """Return the untried messages that would show in the channel, and not only in a thread."""


class OutboxWriter(OutboxReader, Protocol):
    async def add(self, channels: Sequence[str], outgoing: Outgoing, now: datetime) -> None: ...

    async def revise(
        self, channels: Sequence[str], key: str, change: Callable[[Message], Message], now: datetime
    ) -> None:
        """Edit a message, in those of the channels that have it."""

    async def make_urgent(
        self, channel: str, key: str, change: Callable[[Message], Message]
    ) -> bool:
        """Change a waiting message, and send it first and outside any thread.

        Returns False if it is too late for that, or the message is urgent already.
        """

    async def withdraw(self, channels: Sequence[str], key: str) -> None:
        """Forget a message, where no attempt has been made to send it."""

    async def move_to_thread(self, key: str, deliveries: Sequence[Delivery]) -> None:
        """Keep these out of the channel. Any that has no thread goes under the message `key`."""

    async def reset_channel(self, channel: str) -> None:
        """Record that the channel works, and may be used again at once."""

    async def defer_channel(self, channel: str, error: str, until: datetime) -> None: ...

    async def save_delivery(
        self, delivery: Delivery, *, done: bool = False, rejected: str | None = None
    ) -> None: ...

    async def send_again(self, number: int, now: datetime) -> Posted | None:
        """Queue a message again as it is now. Return where it is posted, if it is."""

    async def remove_channel(self, channel: str) -> None: ...
