"""Pruning old output, resolved findings, events and leases."""

from collections import Counter
from datetime import datetime, timedelta

from driftgate_core.ports.store import Reader
from driftgate_core.workflows.runtime import audit
from driftgate_core.workflows.runtime.context import Context
from driftgate_core.workflows.runtime.ledger import Ledger

# Longer than a queue keeps a message by default, so that a late repeat is still known.
_KEEP_EVENTS = timedelta(days=7)
_KEEP_EXPIRED_LEASES = timedelta(days=1)


async def prune(ctx: Context, keep: timedelta) -> None:
    while not ctx.halt.is_set():
        async with ctx.store.write() as tx:
            ledger = Ledger(ctx, tx)
            before = ledger.now - keep
            if not (gone := +Counter(await tx.retention.prune(before))):
                return
            await ledger.audit("pruned", None, before=before.isoformat(), **gone)


async def pruned_before(reader: Reader, since: datetime) -> datetime | None:
    """Return the time up to which records have been pruned, if it is later than `since`."""
    events = await reader.audit.events_since("pruned", None, since)
    cuts = [datetime.fromisoformat(each.detail["before"]) for each in events]
    # In time, those events are removed too.
    if await reader.audit.newest(audit.TRIMMED) and (oldest := await reader.audit.oldest()):
        cuts.append(oldest.at)
    return max((cut for cut in cuts if cut > since), default=None)


async def forget_events(ctx: Context) -> None:
    """Remove old events, their hints and the names of deleted resources. Findings keep authors."""
    before = ctx.clock.now() - _KEEP_EVENTS
    while not ctx.halt.is_set():
        async with ctx.store.write() as tx:
            gone = [
                await tx.cloud_events.forget_before(before),
                await tx.hints.forget_before(before),
                await tx.cloud_names.forget_before(before),
            ]
        if not any(gone):
            return


async def forget_leases(ctx: Context) -> None:
    """Remove the leases that nobody holds, such as a finished run's or a removed target's."""
    before, estate = ctx.clock.now() - _KEEP_EXPIRED_LEASES, ctx.estate
    # These are taken all the time.
    channels = (name for each in estate.environments.values() for name in each.destinations)
    in_use = {*estate.targets, *channels}
    while not ctx.halt.is_set():
        async with ctx.store.write() as tx:
            if not await tx.retention.remove_leases(before, but=in_use):
                return
