"""A run's record: its phases, its progress, its undo and its result."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from datetime import timedelta

from driftgate_core.errors import BackendError, Unsettled
from driftgate_core.model.catalog import Order
from driftgate_core.model.proposal import WAITING, Phase, Proposal, Receipt, State, Step
from driftgate_core.model.survey import Seen, Survey
from driftgate_core.model.symptom import Reading
from driftgate_core.policy.waits import with_watch
from driftgate_core.ports.backend import Async, Journal, Session
from driftgate_core.ports.store import Transaction
from driftgate_core.workflows.drift.scan import compare, request_scan
from driftgate_core.workflows.findings import checks
from driftgate_core.workflows.findings.drift_findings import (
    record_fixed,
    record_survey,
    record_undone,
)
from driftgate_core.workflows.proposals import propose
from driftgate_core.workflows.run.verify import Outcome
from driftgate_core.workflows.runtime import dependencies
from driftgate_core.workflows.runtime.cancel_scope import Stopped
from driftgate_core.workflows.runtime.failures import explain
from driftgate_core.workflows.runtime.lease import Lease
from driftgate_core.workflows.runtime.ledger import Ledger, load

PROGRESS_EVERY = timedelta(seconds=10)
_CANCELLED = "it was cancelled"
_Check = Callable[[Transaction], Async[None]]


async def _tell_waiting_runs(ledger: Ledger, changing: Proposal) -> None:
    """Record on the target's waiting runs that another run changes it now."""
    for run in await ledger.tx.proposals.in_state(State.RUNNING, targets=[changing.target]):
        if run.watch and changing.id not in run.watch.later_runs:
            watch = replace(run.watch, later_runs=(*run.watch.later_runs, changing.id))
            await ledger.amend(with_watch(run, watch), "target_changed", note=f"by #{changing.id}")


async def _close_mended_fixes(ledger: Ledger, run: Proposal, survey: Survey) -> None:
    """Close the waiting fixes whose drift is all seen to be gone after an action."""
    for fix in await ledger.tx.proposals.in_state(*WAITING, targets=[run.target]):
        mended = all(survey.says_of(change) is Seen.RIGHT for change in fix.plan.changes)
        if mended and fix.plan.changes and not fix.plan.order:
            note = f"The drift was gone after #{run.id}. Nothing was applied."
            await ledger.move(fix, State.NOOP, note)


class RunRecord:
    """Writes what a run does, under its lease. It is also the backend's `Journal`."""

    def __init__(self, lease: Lease, proposal: Proposal) -> None:
        self.lease, self.ctx = lease, lease.ctx
        self.proposal, self.plan = proposal, proposal.plan
        self.target = self.ctx.estate.targets[proposal.target]
        self.receipt = proposal.receipt or Receipt(self.ctx.clock.now())
        self.steps = dict(self.receipt.steps)
        self.shown_at, self.shown_steps = self.receipt.started_at, dict(self.steps)

    def step(self, address: str, step: Step) -> None:
        self.steps[address] = step

    def output(self, text: str) -> None:
        self.receipt = replace(self.receipt, output=text)

    def undo_with(self, order: Order) -> None:
        self.receipt = replace(self.receipt, inverse=order)

    def resume_with(self, order: Order | None) -> None:
        self.receipt = replace(self.receipt, rest=order)

    async def readings(self) -> tuple[Reading, ...]:
        return await self.lease.guard(checks.read(self.ctx, self.target))

    async def undo(
        self, undo: Callable[[Journal], Async[str]], outcome: Outcome, require: _Check | None = None
    ) -> Outcome:
        undoing = replace(self.receipt, phase=Phase.UNDOING, inverse=None, watch=None)
        await self.enter_phase(undoing, require)
        try:
            undo_note, error = await self.lease.guard(undo(self)), outcome.error
            self.receipt = replace(self.receipt, undone=True)
            outcome = replace(outcome, readings=await self.readings())
        except (BackendError, Stopped) as failure:
            how = "weren't seen to work" if isinstance(failure, Unsettled) else "didn't finish"
            undo_note = f"Its undo steps {how}, so it may be partly undone."
            error = f"{failure}\n{outcome.error}".strip()
        return replace(outcome, note=f"{outcome.note} {undo_note}", error=error, survey=None)

    @property
    def needs_scan_after_undo(self) -> bool:
        """An undo goes before any scan, and may leave the target other than it was.

        Not after one that failed: a clean scan would end its incident before anyone was paged.
        """
        return self.receipt.undone and self.target.has_drift

    async def scan_whole_target(self, session: Session) -> None:
        try:
            await compare(self.lease, nullcontext(session), self.target)
        except Stopped:
            await request_scan(self.ctx, [self.target.name])

    def outcome_of_error(self, error: Exception) -> Outcome:
        phase, detail = self.receipt.phase, ""
        if isinstance(error, Stopped):
            note = f"The run was stopped: {error}."
        else:
            detail = explain(error)
            note = {
                Phase.PLANNING: "The plan couldn't be made again.",
                Phase.APPLYING: "The apply failed.",
                Phase.VERIFYING: "The check after the apply failed.",
                Phase.UNDOING: "Its undo steps failed.",
            }[phase]
        if phase in (Phase.VERIFYING, Phase.UNDOING):
            return Outcome(
                State.UNVERIFIED, f"It was applied, but not seen to work. {note}", error=detail
            )
        return Outcome(State.FAILED, note, error=detail)

    async def _current(self, tx: Transaction) -> Proposal:
        stored = await load(tx, self.proposal.id)
        return replace(stored, receipt=replace(self.receipt, steps=dict(self.steps)), behind=None)

    async def enter_phase(self, receipt: Receipt, require: _Check | None = None) -> None:
        """Record a phase before it begins, so that a crash during it is interpreted correctly.

        `require` runs in the same transaction, and raises if the phase mustn't begin.
        """
        before, self.receipt = self.receipt, receipt
        changes = receipt.phase is not Phase.VERIFYING

        async def write(tx: Transaction) -> None:
            worker = None if receipt.watch else self.lease.worker
            proposal = replace(await self._current(tx), worker=worker)
            if proposal.stopped_by and changes:
                raise Stopped(_CANCELLED)
            if proposal.state is not State.RUNNING:
                raise Stopped("it has already ended")
            if require:
                await require(tx)
            ledger = Ledger(self.ctx, tx)
            event = "waiting" if receipt.watch else receipt.phase.value
            await ledger.amend(proposal, event, digest=self.plan.digest)
            await ledger.show_progress(proposal)
            if changes:
                await _tell_waiting_runs(ledger, proposal)
            if receipt.phase is Phase.APPLYING:
                await propose.abandon_remaining_steps(ledger, proposal.reverts)

        try:
            await self.lease.write(write)
        except Exception:
            if changes:
                self.receipt = before
            raise

    async def save_progress(self, tx: Transaction) -> None:
        proposal = await self._current(tx)
        if proposal.state is not State.RUNNING or proposal.worker != self.lease.worker:
            return
        if proposal.stopped_by:
            self.lease.stop(_CANCELLED)
        await tx.proposals.save(proposal, was=State.RUNNING)
        ledger = Ledger(self.ctx, tx)
        stepped = self.plan.script and self.steps != self.shown_steps
        if stepped or ledger.now - self.shown_at >= PROGRESS_EVERY:
            self.shown_at, self.shown_steps = ledger.now, dict(self.steps)
            await ledger.show_progress(proposal)

    async def finish(self, outcome: Outcome) -> None:
        self.receipt = replace(
            self.receipt, error=outcome.error, advice=outcome.advice, checks_after=outcome.readings
        )

        async def write(tx: Transaction) -> None:
            ledger, proposal = Ledger(self.ctx, tx), await self._current(tx)
            if proposal.state is not State.RUNNING:
                return
            if outcome.new_plan and outcome.state is State.SUPERSEDED:
                await propose.supersede(ledger, self.target, proposal, outcome.new_plan)
            else:
                proposal = await ledger.move(proposal, outcome.state, outcome.note)
                if outcome.new_plan:
                    await propose.propose_rest(ledger, self.target, proposal, outcome.new_plan)
            await dependencies.request_scans(ledger, proposal)
            if outcome.readings and (
                self.receipt.undone or self.receipt.phase is not Phase.UNDOING
            ):
                await checks.record(ledger, self.target, outcome.readings)
            if outcome.narrow:
                await record_fixed(ledger, self.target, set(self.plan.addresses))
            survey = outcome.survey
            if survey and (
                survey.seen or (outcome.state is State.VERIFIED and not self.plan.order)
            ):
                kept = self.plan.changes if self.proposal.reverts else ()
                await record_survey(ledger, self.target, survey, outcome.recurring, kept)
                if self.plan.order:
                    await _close_mended_fixes(ledger, proposal, survey)
            elif undone := [at for at, step in self.steps.items() if step is Step.UNDONE]:
                await record_undone(ledger, self.target, undone)

        await self.lease.write(write)
