"""Something that needs a person now, from the first ping until it is over."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum


class Trigger(StrEnum):
    """What opened an incident, which decides what ends it."""

    # Critical alerts, or security drift that has no fix. It ends when none is open and unmuted.
    FINDINGS = "findings"
    # A proposal that destroys something or fixes security drift. It ends with the proposal.
    PROPOSAL = "proposal"
    # A run that went wrong. It ends when the target is seen to be right.
    RUN = "run"
    # Scans that keep failing. It ends when one works.
    SCAN = "scan"


@dataclass(frozen=True)
class EscalationStep:
    after: timedelta
    # Chat accounts, chat groups and sinks.
    to: tuple[str, ...]


@dataclass(frozen=True)
class Incident:
    """An open incident. It isn't stored once it has ended."""

    # A pager knows the incident by this.
    key: str
    trigger: Trigger
    environment: str
    # The first one, if there are several. Empty for an alert that belongs to no target.
    target: str
    # One line that makes sense alone, on a locked phone.
    summary: str
    # The key of the message that it is about.
    card: str
    opened_at: datetime
    proposal: int | None = None
    # If there are any, it ends when none of them is open and unmuted.
    findings: tuple[int, ...] = ()
    # What makes it urgent: an alert's name, or each destroy and security flag. The same again
    # doesn't ping again.
    hazards: tuple[str, ...] = ()
    # Its run may have left the target partly changed.
    damaged: bool = False
    owner: str | None = None
    # When the escalation began. None while somebody is dealing with it.
    unanswered_since: datetime | None = None
    steps_taken: int = 0
    # The sinks that were told, and so must be told when it ends.
    sinks: tuple[str, ...] = ()
    # The keys of the messages that it has posted in chat, besides the card.
    notices: tuple[str, ...] = ()
