"""Asking a person whether a change that they made by hand should stay."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum


class Answer(StrEnum):
    KEEP = "keep"
    UNDO = "undo"
    UNTIL = "until"


@dataclass(frozen=True)
class Question:
    """What one person was asked about one finding. Their answer is never a vote."""

    # The key of the message that asks it. The findings of one card share a message.
    message: str
    finding: int
    address: str
    person: str
    asked_at: datetime
    # Digests of the person's newest write, and of the live values, when they were asked.
    edit: str
    values: str
    answer: Answer | None = None
    answered_by: str = ""
    answered_at: datetime | None = None
    until: datetime | None = None
    # Why the answer only stops autonomy, and leaves the fix on offer to people.
    limit: str = ""
    # The finding has been held back once since. Only an operator can do that again.
    held: bool = False
