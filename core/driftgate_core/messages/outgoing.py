"""Messages on their way to a channel."""

from dataclasses import dataclass, replace
from datetime import datetime

from driftgate_core.messages.message import Message, Tone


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
    # It goes before the channel's other messages.
    urgent: bool = False
    # A reply that ends the story, so sinks get it too.
    is_result: bool = False
    # The key of the card that a sink links to, where that isn't this message or its parent.
    about: str | None = None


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
    # For a sink: the chat channel and the place of the card that the message is about.
    card: tuple[str, Posted] | None = None
    # That card isn't posted yet, but waits in a channel that works.
    card_is_coming: bool = False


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


def for_sinks(outgoing: Outgoing) -> Outgoing | None:
    """Return a message as a sink gets it. A sink has no threads, so most replies are left out."""
    if outgoing.parent and not (outgoing.broadcast or outgoing.is_result):
        return None
    own_card = outgoing.key if outgoing.card_of else None
    about = outgoing.about or own_card or outgoing.parent or outgoing.key
    return Outgoing(outgoing.message, outgoing.key, urgent=outgoing.urgent, about=about)


def as_edit_of(message: Message, earlier: Message) -> Message:
    """Return a redrawn message with the ping that the earlier one had, until it has settled.

    An edit notifies nobody, but one that drops a mention may withdraw its notification.
    """
    if message.tone in (Tone.GOOD, Tone.PLAIN):
        return message
    push = earlier.push if message.title == earlier.title else ""
    return replace(message, ping=message.ping or earlier.ping, push=message.push or push)
