"""Checking the audit log's chain."""

from collections.abc import AsyncGenerator
from dataclasses import dataclass
from datetime import datetime, timedelta

from driftgate_core.errors import Code, Refusal
from driftgate_core.model.audit import Entry, Link
from driftgate_core.ports.store import Reader

# The event that records the last link of a beginning that was removed. It is in the chain too.
TRIMMED = "audit_trimmed"
# Brakes and reports look back this far.
SHORTEST_RETENTION = timedelta(days=30)


@dataclass(frozen=True)
class Extent:
    """What a log holds."""

    head: Link
    removed: int
    first_at: datetime | None

    @property
    def kept(self) -> int:
        return self.head.seq - self.removed


async def start(reader: Reader) -> Link:
    """Return the link before the first event that is still kept."""
    if (trimmed := await reader.audit.newest(TRIMMED)) is None:
        return Link()
    seq, last_hash = trimmed.detail.get("through"), trimmed.detail.get("hash")
    if not (isinstance(seq, int) and isinstance(last_hash, str)):
        raise _broken("the record of its removed beginning isn't what was written")
    return Link(seq, last_hash)


async def checked(reader: Reader, link: Link) -> AsyncGenerator[Entry, None]:
    """Yield the entries, which follow this link. The refusal names the first bad one."""
    async for entry in reader.audit.entries():
        link = link.then(entry.event)
        if entry.link.seq != link.seq:
            raise _broken(f"event {link.seq} is missing")
        if entry.link != link:
            raise _broken(f"event {link.seq} isn't what was written")
        yield entry


async def verify(reader: Reader, expected: str | None = None) -> Extent:
    """Check the audit chain, and return what it holds.

    The refusal names the first bad event. `expected` is an earlier last hash that was kept outside
    the database.
    """
    link = first = await start(reader)
    # Anyone can write a cut that names a hash, so only a kept event proves one.
    met = expected is None or (expected == first.hash and not first.seq)
    head, first_at = await reader.audit.head(), None
    async for entry in checked(reader, first):
        link, first_at = entry.link, first_at or entry.event.at
        met |= link.hash == expected
    if link != head:
        raise _broken(f"it ends at event {link.seq}, which isn't the last that was written")
    if not met:
        why = "no event has that hash, so it was rewritten, or restored to an earlier time"
        removed = f", or the hash is from before event {first.seq} and was removed with it"
        raise _broken(why + removed if first.seq else why)
    return Extent(head, first.seq, first_at)


def require_cut_by_retention(extent: Extent, has_retention: bool, now: datetime) -> None:
    """Refuse a missing beginning that retention can't explain.

    Otherwise whoever can write to the database could drop the beginning, and keep the last hash.
    """
    if not extent.removed:
        return
    lacks = f"it lacks the events up to {extent.removed}"
    if not has_retention:
        raise _broken(f"{lacks}, and history_retention isn't set. If it once was, set it again")
    if extent.first_at and extent.first_at > now - SHORTEST_RETENTION:
        raise _broken(f"{lacks}, some of which may be too recent for history_retention to remove")


def _broken(what: str) -> Refusal:
    return Refusal(
        Code.AUDIT_BROKEN, f"The audit log is broken: {what}. Compare it with a backup or export."
    )
