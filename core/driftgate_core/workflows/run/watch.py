"""Waiting, after a runbook's steps, for its problem to clear.

The wait is stored and has a lease of its own, so the target is free meanwhile, and any process can
go on with it. It takes the target again to record its result, and to undo.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial

from driftgate_core.errors import Code, Refusal
from driftgate_core.model.plan import Script
from driftgate_core.model.proposal import Proposal, State
from driftgate_core.model.waits import Behind, Blocker, Watch
from driftgate_core.policy import waits
from driftgate_core.ports.backend import Session
from driftgate_core.ports.store import Transaction
from driftgate_core.text import duration
from driftgate_core.workflows.findings import checks
from driftgate_core.workflows.run.attempt import Attempt
from driftgate_core.workflows.run.clearing import Clearing, Uncleared
from driftgate_core.workflows.run.late_undo import stop_scan, undo_if_safe
from driftgate_core.workflows.run.record import PROGRESS_EVERY, RunRecord
from driftgate_core.workflows.run.verify import Verifier, is_to_be_undone
from driftgate_core.workflows.runtime import known
from driftgate_core.workflows.runtime.cancel_scope import Stopped
from driftgate_core.workflows.runtime.context import Context
from driftgate_core.workflows.runtime.failures import explain
from driftgate_core.workflows.runtime.lease import Lease, Taken, leased, watch_lease
from driftgate_core.workflows.runtime.ledger import Ledger, load

log = logging.getLogger(__name__)
_WHILE_TARGET_IS_BUSY = 1.0
# After these the wait stays stored, for a process that can go on with it.
_NOT_THE_RUNS_FAULT = (Code.STORE, Code.TARGET_CHANGED)


async def watch(ctx: Context, number: int, is_leaving: Callable[[], bool]) -> Attempt:
    """Watch a waiting run until it ends, or until this process has to leave it to another."""
    async with ctx.store.read() as reader:
        proposal = await load(reader, number)
        if watch_lease(number) in await reader.leases.active(ctx.clock.now()):
            return Attempt.TARGET_BUSY
        mismatched = (await known.differences(ctx, reader)).mismatched
    if not (proposal.watch and proposal.plan.script):
        return Attempt.NOT_STARTED
    if proposal.target in mismatched or proposal.target not in ctx.estate.targets:
        return Attempt.DELAYED
    try:
        async with leased(ctx, watch_lease(number), wait=False) as lease:
            log.info("watching #%s on %s", number, proposal.target)
            await _Watcher(lease, proposal, proposal.plan.script, proposal.watch, is_leaving).run()
    except Taken:
        return Attempt.TARGET_BUSY
    except (Refusal, Stopped) as reason:
        log.info("#%s is no longer watched here: %s", number, reason)
        return Attempt.NOT_STARTED
    return Attempt.RAN


class _Watcher:
    def __init__(
        self,
        lease: Lease,
        proposal: Proposal,
        script: Script,
        watch: Watch,
        is_leaving: Callable[[], bool],
    ) -> None:
        self._lease, self._ctx, self._is_leaving = lease, lease.ctx, is_leaving
        self._proposal, self._script, self._identity = proposal, script, watch.identity
        self._target = self._ctx.estate.targets[proposal.target]
        self._shown_at = self._ctx.clock.now()
        self._timer = waits.Timer(proposal, script, watch, self._shown_at)

    async def run(self) -> None:
        if self._target.identity != self._identity:
            await self._give_up(f"{self._target.name} now points at something else.")
            return
        self._lease.on_heartbeat = self._on_heartbeat
        backend = self._ctx.tools[self._target.name].backend_for(self._proposal.plan.order)
        try:
            async with self._lease.enter(backend.session()) as session:
                await self._wait(session)
        except Stopped:
            if self._ctx.halt.is_set() or self._is_leaving():
                await self._lease.write(self._mark_unwatched)
            raise
        except Exception as error:
            if isinstance(error, Refusal) and error.code in _NOT_THE_RUNS_FAULT:
                raise
            await self._give_up("The check after the apply failed.", explain(error))

    async def _wait(self, session: Session) -> None:
        clearing, timer = Clearing(self._lease, session, self._proposal), self._timer
        rivals: Sequence[int] = ()
        while True:
            try:
                uncleared = await clearing.look()
            except Taken:
                timer.saw(clear=False)
                await self._sleep(_WHILE_TARGET_IS_BUSY)
                continue
            later_runs = (await self._lease.write(self._save)).later_runs
            if not timer.is_clear:
                rivals = later_runs
            timer.saw(clear=not uncleared)
            if not timer.is_up and not (uncleared and all(each.closed for each in uncleared)):
                await self._sleep(timer.pause)
                timer.paused()
                continue
            try:
                return await self._end(session, clearing, uncleared, rivals)
            except Taken:
                if self._script.undo and await self._has_a_check_got_worse():
                    await self._lease.write(partial(stop_scan, self._ctx, self._proposal.id))
                await self._sleep(_WHILE_TARGET_IS_BUSY)

    async def _has_a_check_got_worse(self) -> bool:
        receipt = self._proposal.receipt
        was = {each.name: each.health.rank for each in (receipt.checks_before if receipt else ())}
        readings = await self._lease.guard(checks.read(self._ctx, self._target))
        return any(each.health.rank > was.get(each.name, 0) for each in readings)

    async def _sleep(self, seconds: float) -> None:
        await self._lease.guard(self._ctx.clock.sleep(seconds))

    async def _on_heartbeat(self, tx: Transaction) -> None:
        try:
            await self._save(tx)
        except Stopped as why:
            self._lease.stop(str(why))

    async def _save(self, tx: Transaction) -> Watch:
        """Store how long it has been watched, or raise `Stopped` if it shouldn't be any more."""
        ledger, stored = Ledger(self._ctx, tx), await load(tx, self._proposal.id)
        if stored.watch is None or stored.stopped_by:
            raise Stopped("its wait is over")
        if self._is_leaving() or self._ctx.outdated.is_set() or stored.target != self._target.name:
            raise Stopped("this server is stopping, or its configuration has changed")
        watch = waits.watched(stored.watch, ledger.now, self._timer.seconds)
        proposal = replace(waits.with_watch(stored, watch), behind=None)
        if stored.behind:
            await ledger.amend(proposal, "wait_resumed")
        else:
            await tx.proposals.save(proposal, was=State.RUNNING)
        if stored.behind or ledger.now - self._shown_at >= PROGRESS_EVERY:
            self._shown_at = ledger.now
            await ledger.show_progress(proposal)
        return watch

    async def _mark_unwatched(self, tx: Transaction) -> None:
        self._lease.on_heartbeat = None
        if (stored := await load(tx, self._proposal.id)).watch:
            left = replace(stored, behind=Behind(Blocker.NO_WORKER))
            await Ledger(self._ctx, tx).amend(left, "wait_left")

    async def _give_up(self, why: str, error: str = "") -> None:
        async def write(tx: Transaction) -> None:
            stored = await load(tx, self._proposal.id)
            if stored.watch and stored.receipt:
                failed = replace(stored, receipt=replace(stored.receipt, error=error))
                note = f"It was applied, but not seen to work. {why}"
                await Ledger(self._ctx, tx).move(failed, State.UNVERIFIED, note)

        await self._lease.write(write)

    async def _end(
        self,
        session: Session,
        clearing: Clearing,
        uncleared: Sequence[Uncleared],
        rivals: Sequence[int],
    ) -> None:
        """Take the target again, run the health checks, undo if need be, and record the result."""
        ctx, number = self._ctx, self._proposal.id
        if self._script.undo and any(each.is_failing for each in uncleared):
            await self._lease.write(partial(stop_scan, ctx, number))
        async with leased(ctx, self._target.name, wait=False, run=number) as lease:
            async with ctx.store.read() as reader:
                proposal = await load(reader, number)
            if (watch := proposal.watch) is None:
                return
            run = RunRecord(lease, proposal)
            lease.on_heartbeat = run.save_progress
            outcome = await clearing.outcome(uncleared, self._script, watch, rivals)
            if watch.seconds_unwatched:
                gap = duration(timedelta(seconds=watch.seconds_unwatched))
                note = f"{outcome.note} The {gap} for which nothing watched it didn't count."
                outcome = replace(outcome, note=note)
            verifier = Verifier(lease, session, proposal)
            try:
                outcome = await verifier.with_checks(outcome, run.receipt.checks_before)
                if is_to_be_undone(run.plan, outcome):
                    outcome = await undo_if_safe(run, session, watch, outcome)
                if run.receipt.watch:
                    outcome = await verifier.survey_after(outcome)
            except Exception as error:
                # Until the undo begins, nothing is lost by starting again.
                if run.receipt.watch:
                    raise
                outcome = run.outcome_of_error(error)
            await run.finish(outcome)
            if run.needs_scan_after_undo:
                await run.scan_whole_target(session)
