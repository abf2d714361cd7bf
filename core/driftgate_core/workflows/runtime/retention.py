"""Pruning old output and resolved findings."""

from collections import Counter
from datetime import timedelta

from driftgate_core.workflows.runtime.context import Context
from driftgate_core.workflows.runtime.ledger import Ledger


async def prune(ctx: Context, keep: timedelta) -> None:
    while not ctx.halt.is_set():
        async with ctx.store.write() as tx:
            ledger = Ledger(ctx, tx)
            before = ledger.now - keep
            if not (gone := +Counter(await tx.retention.prune(before))):
                return
            await ledger.audit("pruned", None, before=before.isoformat(), **gone)
