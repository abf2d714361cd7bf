"""The audit log's events, each tied by a hash to the one before."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from driftgate_core.digest import canonical


@dataclass(frozen=True)
class Event:
    at: datetime
    actor: str
    event: str
    target: str | None = None
    proposal: int | None = None
    detail: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Link:
    """A position in the chain. The default is the position before the first event."""

    seq: int = 0
    hash: str = "0" * 64

    def then(self, event: Event) -> "Link":
        seq = self.seq + 1
        facts = [event.at.isoformat(), event.actor, event.event, event.target, event.proposal]
        material = canonical([seq, self.hash, *facts, event.detail])
        return Link(seq, hashlib.sha256(material).hexdigest())


@dataclass(frozen=True)
class Entry:
    link: Link
    event: Event
