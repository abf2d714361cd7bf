"""Keeping the names by which events find a target's resources."""

from collections.abc import Iterable

from driftgate_core.model.hint import CloudResource, Hint, ResourceName
from driftgate_core.policy.event_matching import matches
from driftgate_core.workflows.runtime.context import Context
from driftgate_core.workflows.runtime.ledger import Ledger

# In bytes. PostgreSQL can't index much more, so a resource with a longer one is left to scans.
_LONGEST_ADDRESS = 2000


def hashed(ctx: Context, names: Iterable[str]) -> tuple[str, ...]:
    """Return the names as they are stored. An ID can be a secret."""
    return tuple({ctx.sign("cloud name", name)[:32]: None for name in names if name})


async def remember_names(
    ledger: Ledger, target: str, resources: Iterable[CloudResource] | None
) -> None:
    """Store what has changed in a target's names, and match the stored events to the new ones.

    A name that has gone is kept for a while, since the event of its deletion may come later.
    """
    if resources is None:
        return
    tx = ledger.tx
    known = await tx.cloud_names.of_target(target)
    current = {
        ResourceName(target, each.address, name, each.account, each.region, each.service)
        for each in resources
        if len(each.address.encode(errors="replace")) <= _LONGEST_ADDRESS
        for name in hashed(ledger.ctx, each.names)
    }
    new = current - known.keys()
    back = {name for name in current if known.get(name)}
    gone = {name for name, gone_at in known.items() if not gone_at} - current
    await tx.cloud_names.save(dict.fromkeys(new | back) | dict.fromkeys(gone, ledger.now))

    events = await tx.cloud_events.naming({each.name for each in new})
    matched_before = matches(events, known)
    await tx.hints.add(
        [
            Hint(target, address, received.received_at, received.event.edit)
            for received, places in matches(events, new).items()
            for _, address in sorted(places - matched_before[received])
        ]
    )
