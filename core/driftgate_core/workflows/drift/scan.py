"""Scanning targets, on a schedule or on request."""

import asyncio
import weakref
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from dataclasses import dataclass, replace
from datetime import datetime

from driftgate_core import collector
from driftgate_core.errors import BackendError, Code, Postponed, Refusal
from driftgate_core.model.actor import SYSTEM
from driftgate_core.model.proposal import State
from driftgate_core.model.survey import Survey
from driftgate_core.model.symptom import Reading
from driftgate_core.model.target import ScanResult, Target
from driftgate_core.policy.schedule import next_scan
from driftgate_core.ports.backend import Session
from driftgate_core.ports.store import Transaction
from driftgate_core.workflows.findings import checks, scan_incidents, suppressions
from driftgate_core.workflows.findings.drift_findings import (
    record_failure,
    record_success,
    record_survey,
    with_gaps,
)
from driftgate_core.workflows.findings.hints import cover_hints
from driftgate_core.workflows.findings.postponed_scans import record_postponed
from driftgate_core.workflows.proposals import propose, recheck
from driftgate_core.workflows.runtime import known
from driftgate_core.workflows.runtime.cancel_scope import CancelScope, Stopped
from driftgate_core.workflows.runtime.context import Context
from driftgate_core.workflows.runtime.failures import explain
from driftgate_core.workflows.runtime.lease import Lease, Taken, leased
from driftgate_core.workflows.runtime.ledger import Ledger
from driftgate_core.workflows.upkeep import recover

# With this many changes and their findings in memory, a full garbage collection is a long pause.
MANY_CHANGES = 2000


@dataclass(frozen=True)
class Scanned:
    target: Target
    result: ScanResult
    survey: Survey | None = None
    error: str | None = None
    readings: tuple[Reading, ...] = ()
    # Only some addresses were looked at, so the result is about those and what was known before.
    narrow: bool = False


async def _set_wanted(ctx: Context, names: Sequence[str], wanted: bool) -> None:
    async with ctx.store.write() as tx:
        for name in names:
            if (status := await tx.statuses.get(name)).wanted is not wanted:
                await tx.statuses.save(replace(status, wanted=wanted))


async def request_scan(ctx: Context, names: Sequence[str]) -> None:
    """Ask the server to scan these targets. If a scan has begun already, another follows it."""
    await _set_wanted(ctx, names, wanted=True)


async def scan_all(ctx: Context, targets: Sequence[Target], actor: str) -> list[Scanned]:
    # Only a few queue for a slot at a time, so that another person's command needn't wait for all.
    queued = asyncio.Semaphore(ctx.scan_slots.count)

    async def scan_one(target: Target) -> Scanned:
        async with queued if target.has_drift else nullcontext():
            return await scan(ctx, target, actor)

    return await asyncio.gather(*map(scan_one, targets))


async def scan(ctx: Context, target: Target, actor: str = SYSTEM) -> Scanned:
    try:
        if not target.has_drift:
            await known.require_match(ctx, target.name)
            return await scan_with(ctx, target, actor, lease=None)
        async with ctx.scan_slots, leased(ctx, target.name) as lease:
            return await scan_with(ctx, target, actor, lease)
    except Stopped as stop:
        return Scanned(target, ScanResult.ERROR, error=f"The scan was stopped: {stop}.")
    except Refusal as busy:
        return Scanned(target, ScanResult.ERROR, error=str(busy))


async def scan_if_due(ctx: Context, target: Target, started: datetime) -> Scanned | None:
    """Scan the target if a scan is due.

    The schedule is read under the lease, so that of many servers only one makes each scan.
    """
    slot = ctx.scan_slots.in_background() if target.has_drift else nullcontext()
    with suppress(Taken, Stopped):
        async with slot, leased(ctx, target.name, wait=False) as lease:
            async with ctx.store.read() as reader:
                due = next_scan(target, await reader.statuses.get(target.name), started)
            if due and due <= ctx.clock.now() and not (ctx.halt.is_set() or ctx.outdated.is_set()):
                return await scan_with(ctx, target, SYSTEM, lease)
    return None


async def scan_with(ctx: Context, target: Target, actor: str, lease: Lease | None) -> Scanned:
    """Scan one target. Only a target that has code to compare needs a lease."""
    async with ctx.store.read() as reader:
        wanted = (await reader.statuses.get(target.name)).wanted
    if wanted:
        await _set_wanted(ctx, [target.name], wanted=False)
    try:
        began = ctx.clock.now()
        readings = await checks.check(ctx, target)
        if lease and target.has_drift:
            await recover.sweep(ctx)
            await suppressions.release_closed_patches(ctx, target)
            scanned = await compare(lease, ctx.tools[target.name].backend.session(), target, actor)
        else:
            unfinished = await _record_unfinished_work(ctx, target, actor)
            if unfinished and not readings:
                scanned = unfinished
            else:
                scanned = await _record_checks_only(ctx, target, readings, began)
        await recheck.waiting_orders(ctx, target)
    except (Stopped, Refusal):
        if wanted:
            await request_scan(ctx, [target.name])
        raise
    return replace(scanned, readings=readings)


async def _record_unfinished_work(ctx: Context, target: Target, actor: str) -> Scanned | None:
    """Record the work that a run left undone on a target that has no code to compare."""
    async with ctx.store.read() as reader:
        running = await reader.proposals.in_state(State.RUNNING, targets=[target.name])
        if running or not await reader.memos.of_target(target.name):
            return None
    with suppress(BackendError):
        scope = CancelScope(ctx.halt)
        async with scope.enter(ctx.tools[target.name].backend.session()) as session:
            survey = await scope.guard(session.survey())
        if survey.seen:
            async with ctx.store.write() as tx:
                result = await record_survey(Ledger(ctx, tx, actor), target, survey)
            return Scanned(target, result, survey)
    return None


async def _record_checks_only(
    ctx: Context, target: Target, readings: Sequence[Reading], began: datetime
) -> Scanned:
    """Record the scan result of a target that has only health checks."""

    async def write(tx: Transaction) -> Scanned:
        findings = await tx.findings.open([target.name])
        # It has no lease, so a run may have ended since the checks began.
        survey = replace(checks.survey(readings, findings), observed_at=began)
        result, error = ScanResult.DRIFTED if findings else ScanResult.CLEAN, None
        if not survey.seen:
            why = readings[0].evidence if readings else "It has no checks."
            result, error = ScanResult.ERROR, f"Nothing could be checked. {why}"
        ledger = Ledger(ctx, tx)
        status = replace(with_gaps(await tx.statuses.get(target.name), survey), result=result)
        failed = replace(status, error=error, scanned_at=ledger.now)
        if error and readings:
            await scan_incidents.scan_failed(ledger, target, failed)
        elif error:
            await tx.statuses.save(failed)
        else:
            await record_success(ledger, target, replace(status, observed_at=ledger.now), survey)
        return Scanned(target, result, None if error else survey, error)

    return await ctx.store.write_target(target.name, write)


async def compare(
    lease: Lease,
    workspace: AbstractAsyncContextManager[Session],
    target: Target,
    actor: str = SYSTEM,
) -> Scanned:
    """Survey the whole target, and update its findings and proposals to match."""
    ctx, began = lease.ctx, lease.ctx.clock.now()
    try:
        async with lease.enter(workspace) as session:
            survey = await take_survey(lease, session)
            result = await record(lease, target, survey, actor)
            await propose.offer(lease, session, target, survey)
    except Stopped:
        raise
    except Postponed as busy:
        async with ctx.store.write() as tx:
            await lease.renew(tx)
            result = await record_postponed(Ledger(ctx, tx, actor), target, str(busy))
        return Scanned(target, result, error=str(busy))
    except Exception as error:
        # These errors are driftgate's own, so they aren't recorded against the target.
        if isinstance(error, Refusal) and error.code in (Code.STORE, Code.NO_WORKER):
            raise
        reason = explain(error)
        async with ctx.store.write() as tx:
            await lease.renew(tx)
            await record_failure(Ledger(ctx, tx, actor), target, reason)
        return Scanned(target, ScanResult.ERROR, error=reason)
    await cover_hints(lease, target.name, survey, began)
    return Scanned(target, result, survey, survey.error)


async def take_survey(lease: Lease, session: Session) -> Survey:
    began = lease.ctx.clock.now()
    survey = replace(await lease.guard(session.survey()), began_at=began)
    if not (survey.seen or survey.plan or survey.error):
        raise BackendError(
            "The scan covered nothing, so it can't call the target clean. "
            "Check that the target's settings point at the right code."
        )
    if len(survey.changes) + len(survey.unmanaged) >= MANY_CHANGES:
        weakref.finalize(survey, collector.postpone_full_collections())
    return survey


async def record(lease: Lease, target: Target, survey: Survey, actor: str) -> ScanResult:
    async def write(tx: Transaction) -> ScanResult:
        await lease.renew(tx)
        return await record_survey(Ledger(lease.ctx, tx, actor), target, survey)

    return await lease.ctx.store.write_target(target.name, write)
