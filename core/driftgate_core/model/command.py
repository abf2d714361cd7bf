"""A command from chat, as it is stored until it has been answered."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from driftgate_core.model.actor import Origin


@dataclass(frozen=True)
class Command:
    """A chat command. It never has a response URL or interaction token, which are credentials."""

    # The platform's name, a colon, and the platform's ID for it.
    key: str
    account: str
    origin: Origin
    # None if the text wasn't stored.
    text: str | None
    answers: Mapping[str, str] = field(default_factory=dict)
    clicked: bool = False
    # The message didn't start with the bot's name, so it may only mention a command.
    mid_sentence: bool = False
    # Only its sender will see the answer.
    private: bool = False


@dataclass(frozen=True)
class StoredCommand:
    command: Command
    received_at: datetime
    # Written together with its effect: empty if it was carried out, or else why it was refused.
    outcome: str | None = None
