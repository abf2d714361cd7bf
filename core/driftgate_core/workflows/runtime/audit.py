"""Checking the audit log's chain."""

from driftgate_core.errors import Code, Refusal
from driftgate_core.model.audit import Link
from driftgate_core.ports.store import Reader


async def verify(reader: Reader, expected: str | None = None) -> Link:
    """Check the audit chain and return its last link.

    The refusal names the first bad event. `expected` is an earlier last hash that was kept outside
    the database.
    """
    link = Link()
    met = expected in (None, link.hash)
    head = await reader.audit.head()
    async for entry in reader.audit.entries():
        link = link.then(entry.event)
        met |= link.hash == expected
        if entry.link.seq != link.seq:
            raise _broken(f"event {link.seq} is missing")
        if entry.link != link:
            raise _broken(f"event {link.seq} isn't what was written")
    if link != head:
        raise _broken(f"it ends at event {link.seq}, which isn't the last that was written")
    if not met:
        raise _broken("no event has that hash, so it was rewritten, or restored to an earlier time")
    return link


def _broken(what: str) -> Refusal:
    return Refusal(
        Code.AUDIT_BROKEN, f"The audit log is broken: {what}. Compare it with a backup or export."
    )
