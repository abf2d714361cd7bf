"""Messages on their way to a channel."""

from dataclasses import dataclass
from datetime import datetime

from driftgate_core.messages.message import Message


@dataclass(frozen=True)
class Outgoing:
    """A message to send.

    Sending again under the same key edits it; with no key it is always new.
    """

    message: Message
    key: str | None = None
    # The key of the message whose thread this goes in.
    parent: str | None = None
    # Show a reply in the channel as well.
    broadcast: bool = False
    # Set on a proposal's card, so that commands in its thread can leave the ID out.
    card_of: int | None = None


@dataclass(frozen=True)
class Posted:
    """A message that is on a platform, by the platform's own IDs."""

    ref: str
    # The thread it is in, or the one that replies to it go in.
    thread: str


@dataclass(frozen=True)
class Delivery:
    """One message that is waiting to be sent to one channel."""

    id: int
    channel: str
    message: Message
    key: str | None
    card_of: int | None
    revision: int
    # Marks the message on the platform, so that a send with no answer can be looked for.
    nonce: str
    broadcast: bool
    # The thread of its parent.
    thread: str | None
    posted: Posted | None
    # When the first attempt with an unknown outcome began.
    in_doubt_since: datetime | None
    # When it was queued.
    since: datetime
    # The message that it replies to.
    parent: Message | None = None


@dataclass(frozen=True)
class ChannelStatus:
    name: str
    waiting: int = 0
    # Since when the oldest of them has waited.
    since: datetime | None = None
    rejected: int = 0
    failures: int = 0
    error: str | None = None
    not_before: datetime | None = None
