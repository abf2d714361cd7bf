"""Renewing many leases in one transaction.

With a transaction for each, a busy process would spend its time on renewals. Its work would then
take longer, and hold still more leases.
"""

import asyncio
from dataclasses import dataclass, field
from datetime import timedelta

from driftgate_core.ports.clock import Clock
from driftgate_core.ports.store import Store
from driftgate_core.waiting import set_within


@dataclass
class _Batch:
    # Each is a lease's name and its worker.
    wanted: set[tuple[str, str]] = field(default_factory=set)
    renewed: set[tuple[str, str]] = field(default_factory=set)
    ended: asyncio.Event = field(default_factory=asyncio.Event)


class Renewals:
    """Renewals that are asked for while one transaction is under way share the next.

    No wait for another's transaction lasts a whole lease, since a dead connection never answers.
    """

    def __init__(self) -> None:
        self._last: _Batch | None = None
        self._next = _Batch()

    async def renew(
        self, store: Store, clock: Clock, length: timedelta, name: str, worker: str
    ) -> bool:
        """Return False if it wasn't renewed: it is lost, locked, or its batch failed or is late."""
        batch, is_first = self._next, not self._next.wanted
        batch.wanted.add((name, worker))
        if is_first:
            await self._write_next(store, clock, length)
        else:
            await set_within(batch.ended, length.total_seconds() / 2)
        return (name, worker) in batch.renewed

    async def _write_next(self, store: Store, clock: Clock, length: timedelta) -> None:
        batch = self._next
        try:
            try:
                if self._last:
                    await set_within(self._last.ended, length.total_seconds() / 4)
            finally:
                self._last, self._next = batch, _Batch()
            async with store.claim() as tx:
                renewed = await tx.leases.renew_unlocked(batch.wanted, clock.now() + length)
            batch.renewed = renewed
        finally:
            batch.ended.set()
