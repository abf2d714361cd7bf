"""Giving each target's waiting hints their look."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime

from driftgate_core.model.target import Target
from driftgate_core.policy import looks
from driftgate_core.ports.store import Reader, Transaction
from driftgate_core.workflows.drift.look import look
from driftgate_core.workflows.drift.scan import Scanned
from driftgate_core.workflows.findings.hints import record_look, retry_lease
from driftgate_core.workflows.runtime.cancel_scope import Stopped
from driftgate_core.workflows.runtime.context import Context
from driftgate_core.workflows.runtime.lease import Lease, Taken, leased
from driftgate_core.workflows.runtime.ledger import Ledger


def _booking_lease(target: str) -> str:
    """Return the name of the lease whose end says how much time a target's looks have booked."""
    return f"look-time:{target}"


async def due_times(reader: Reader, leases: Mapping[str, datetime]) -> dict[str, datetime]:
    """Return when each target with waiting hints gets its look, given the active leases."""
    return {
        name: looks.next_look(
            backlog, leases.get(_booking_lease(name)), leases.get(retry_lease(name))
        )
        for name, backlog in (await reader.hints.backlogs()).items()
    }


async def look_if_due(ctx: Context, target: Target) -> Scanned | None:
    """Look at what the target's hints point to, if that is due.

    The hints are read under the lease, so that of many servers only one makes each look.
    """
    with suppress(Taken, Stopped):
        async with ctx.scan_slots.urgently(), leased(ctx, target.name, wait=False) as lease:
            if not (ctx.halt.is_set() or ctx.outdated.is_set()):
                return await _look(lease, target)
    return None


async def _look(lease: Lease, target: Target) -> Scanned | None:
    ctx, name, began = lease.ctx, target.name, lease.ctx.clock.now()
    async with ctx.store.read() as reader:
        leases = await reader.leases.active(began)
        due = (await due_times(reader, leases)).get(name)
        hints = await reader.hints.waiting([name], due_by=began)
    if due is None or due > began:
        return None
    scanned = await look(lease, target, looks.addresses(hints))
    async with ctx.store.write() as tx:
        await lease.renew(tx)
        now = ctx.clock.now()
        if scanned.survey:
            await record_look(Ledger(ctx, tx), name, hints, scanned.survey, began)
        else:
            await _hold(tx, retry_lease(name), now, looks.retry_at(hints, now))
        booked = looks.booked_until(leases.get(_booking_lease(name)), began, now)
        await _hold(tx, _booking_lease(name), now, booked)
    return scanned


async def _hold(tx: Transaction, name: str, now: datetime, until: datetime) -> None:
    """Keep a time in a lease of nobody's, which every server reads in each round anyway."""
    if not await tx.leases.renew(name, "", until):
        await tx.leases.take(name, "", now, until)
