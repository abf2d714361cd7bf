"""Events, and the looks that they ask for."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from driftgate_core.model.edit import Edit


@dataclass(frozen=True)
class CloudEvent:
    """A successful call that wrote to a cloud account. The call's parameters aren't kept."""

    edit: Edit
    account: str
    region: str
    # Every ID, ARN and name in the call that may identify a resource.
    names: tuple[str, ...]
    # The cloud's name for the API, such as "ec2".
    service: str = ""


@dataclass(frozen=True)
class ReceivedEvent:
    """An event as it is stored: its names are keyed hashes."""

    # The same for every delivery of the event.
    key: str
    event: CloudEvent
    received_at: datetime


class EventOutcome(StrEnum):
    """What became of an event when it arrived."""

    MATCHED = "matched"
    UNMATCHED = "unmatched"
    DUPLICATE = "duplicate"
    # A read, a failed call, or one of driftgate's own.
    SKIPPED = "skipped"
    MALFORMED = "malformed"


@dataclass(frozen=True)
class CloudResource:
    """What events may call a resource that a target manages."""

    address: str
    names: tuple[str, ...]
    # Each is empty where the state doesn't say or the resource has none, and then matches any.
    account: str = ""
    region: str = ""
    service: str = ""


@dataclass(frozen=True)
class ResourceName:
    """One name of a `CloudResource` as it is stored: a keyed hash."""

    target: str
    address: str
    name: str
    account: str
    region: str
    service: str


@dataclass(frozen=True)
class Hint:
    """A reason to look at one address of a target."""

    target: str
    # Empty for the whole target.
    address: str
    received_at: datetime
    # The write behind it, unless the backend's own look will name the author.
    edit: Edit | None = None
    # Given by the store. Later hints have higher numbers.
    id: int = 0


@dataclass(frozen=True)
class Backlog:
    """The times of one target's waiting hints."""

    first_due: datetime
    first_received: datetime
    last_received: datetime
