"""Events, and the looks that they ask for."""

from dataclasses import dataclass
from datetime import datetime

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
class CloudResource:
    """What events may call a resource that a target manages."""

    address: str
    names: tuple[str, ...]
    # Each is empty where the state doesn't say or the resource has none, and then matches any.
    account: str = ""
    region: str = ""
    service: str = ""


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
