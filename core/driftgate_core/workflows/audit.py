"""Checking the audit log's chain."""

from driftgate_core.errors import Code, Refusal
from driftgate_core.model.audit import Link
from driftgate_core.ports import Store


async def verify(store: Store) -> Link:
    """Returns the end of the chain, or refuses, naming the first event that doesn't fit."""
    link = Link()
    async with store.read() as reader:
        head = await reader.audit_head()
        async for entry in reader.audit_log():
            link = link.then(entry.event)
            if entry.link.seq != link.seq:
                raise _broken(f"event {link.seq} is missing")
            if entry.link != link:
                raise _broken(f"event {link.seq} isn't what was written")
    if link != head:
        raise _broken(f"it ends at event {link.seq}, which isn't the last that was written")
    return link


def _broken(what: str) -> Refusal:
    return Refusal(
        Code.AUDIT_BROKEN, f"The audit log is broken: {what}. Compare it with a backup or export."
    )
