"""Renewing many leases in one transaction.

With a transaction for each, a busy process would spend its time on renewals. Its work would then
take longer, and hold still more leases.
"""

import asyncio
from dataclasses import dataclass, field
from datetime import timedelta

from driftgate_core.ports.clock import Clock
from driftgate_core.ports.store import Store


@dataclass
class _Batch:
    # Each is a lease's name and its worker.
    wanted: set[tuple[str, str]] = field(default_factory=set)
    renewed: set[tuple[str, str]] = field(default_factory=set)


class Renewals:
    """Renewals that are asked for while one transaction is under way share the next."""

    def __init__(self) -> None:
        self._turn, self._next = asyncio.Lock(), _Batch()

    async def renew(
        self, store: Store, clock: Clock, length: timedelta, name: str, worker: str
    ) -> bool:
        """Return False if it wasn't renewed: it is lost, locked, or its batch failed."""
        batch = self._next
        batch.wanted.add((name, worker))
        async with self._turn:
            if batch is self._next:
                self._next = _Batch()
                async with store.claim() as tx:
                    renewed = await tx.leases.renew_unlocked(batch.wanted, clock.now() + length)
                batch.renewed = renewed
        return (name, worker) in batch.renewed
