"""Undoing a run after its wait, during which the target was free and much may have changed."""

from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial

from driftgate_core.errors import BackendError, Refusal
from driftgate_core.messages.waits import numbers
from driftgate_core.model.proposal import Proposal
from driftgate_core.model.waits import Watch
from driftgate_core.policy import gate
from driftgate_core.ports.backend import Session
from driftgate_core.ports.store import Reader, Transaction
from driftgate_core.text import duration
from driftgate_core.workflows.proposals import freeze
from driftgate_core.workflows.run.record import RunRecord
from driftgate_core.workflows.run.verify import Outcome
from driftgate_core.workflows.runtime.context import Context
from driftgate_core.workflows.runtime.lease import run_of
from driftgate_core.workflows.runtime.ledger import load

# After this long, people may have changed the target by hand, and nobody expects the undo.
_LONGEST_UNWATCHED = timedelta(hours=1)


class _Unsafe(Exception):
    """The target mustn't be changed without a person. The text says why."""


async def _require_safe(ctx: Context, proposal: Proposal, watch: Watch, reader: Reader) -> None:
    name = proposal.target
    if later := numbers(watch.later_runs):
        raise _Unsafe(f"{later} changed {name} since, and an undo could break that")
    if (unwatched := timedelta(seconds=watch.seconds_unwatched)) > _LONGEST_UNWATCHED:
        raise _Unsafe(f"nothing watched it for {duration(unwatched)}")
    if not gate.is_runnable(proposal, ctx.estate):
        raise _Unsafe(f"{name} is now in another environment, or observe-only")
    for holder in await reader.proposals.locking([name]):
        if holder.id != proposal.id:
            raise _Unsafe(f"#{holder.id} holds {name}")
    frozen = (await freeze.applied_to(ctx, reader, proposal)).freeze
    if frozen and not gate.status(proposal, ctx.estate).overridden:
        raise _Unsafe(f"{proposal.environment} is frozen")


async def stop_scan(ctx: Context, number: int, tx: Transaction) -> None:
    """Take the target from a scan or a preview, if the run's undo may go ahead. Never from a run.

    Losing its lease interrupts the scan, and keeps it from recording what it saw before the undo.
    """
    proposal = await load(tx, number)
    worker = (await tx.leases.workers(ctx.clock.now())).get(proposal.target)
    if worker and run_of(worker) is None and proposal.watch:
        with suppress(_Unsafe):
            await _require_safe(ctx, proposal, proposal.watch, tx)
            await tx.leases.release(proposal.target, worker)


async def undo_if_safe(run: RunRecord, session: Session, watch: Watch, outcome: Outcome) -> Outcome:
    """Run the undo steps that were reviewed, or say why not. The caller has the target's lease."""
    proposal, order, guard = run.proposal, run.plan.order, run.lease.guard

    def not_undone(why: str, error: str = "") -> Outcome:
        revert = f" “revert {proposal.id}” proposes the undo." if run.receipt.inverse else ""
        note = f"{outcome.note} It wasn't undone: {why}.{revert}"
        return replace(outcome, note=note, error=error or outcome.error)

    if not (order and watch.undo_digest):
        return not_undone("its undo steps need values that aren't stored")
    if not run.target.is_runbook(order.action):
        return not_undone(f"{proposal.target} no longer has the runbook {order.action}")
    try:
        again = await guard(session.prepare(order))
        digest = await guard(again.undo_digest()) if again and again.undo_digest else ""
    except (BackendError, Refusal) as error:
        return not_undone("its undo steps couldn't be prepared", str(error))
    if not (again and again.undo and digest == watch.undo_digest):
        return not_undone("its undo steps, their code or where they act changed after the review")
    try:
        return await run.undo(again.undo, outcome, partial(_require_safe, run.ctx, proposal, watch))
    except _Unsafe as why:
        return not_undone(str(why))
