"""The only workflow that changes infrastructure.

Claim, plan again, compare digests, snapshot, apply, verify, record.
"""

import logging
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from datetime import timedelta

from driftgate_core.errors import BackendError, Paused, Refusal, Unsettled
from driftgate_core.model.catalog import Order
from driftgate_core.model.proposal import Phase, Proposal, Receipt, State, Step
from driftgate_core.model.symptom import Reading
from driftgate_core.policy import gate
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
from driftgate_core.workflows.proposals.reverts import already_reverted
from driftgate_core.workflows.run.attempt import Attempt
from driftgate_core.workflows.run.claim import claim
from driftgate_core.workflows.run.replan import replan
from driftgate_core.workflows.run.verify import Outcome, Verifier, unsettled
from driftgate_core.workflows.runtime.cancel_scope import Stopped
from driftgate_core.workflows.runtime.context import Context
from driftgate_core.workflows.runtime.failures import explain
from driftgate_core.workflows.runtime.lease import Lease, Taken, leased
from driftgate_core.workflows.runtime.ledger import Ledger, load

log = logging.getLogger(__name__)

_PROGRESS_EVERY = timedelta(seconds=10)
_CANCELLED = "it was cancelled"


async def execute(ctx: Context, proposal: Proposal, *, wait: bool = True) -> Attempt:
    """Run an approved proposal to its end, if it can start here.

    A server doesn't `wait` for a scan to end, since its rules may be reloaded meanwhile.
    """
    if not gate.is_runnable(proposal, ctx.estate):
        return Attempt.NOT_STARTED
    try:
        async with leased(ctx, proposal.target, wait=wait) as lease:
            claimed = Attempt.NOT_STARTED if ctx.halt.is_set() else await claim(lease, proposal.id)
            if isinstance(claimed, Attempt):
                return claimed
            await _Run(lease, claimed).run()
            return Attempt.RAN
    except Taken:
        return Attempt.TARGET_BUSY
    except (Refusal, Stopped) as reason:
        log.info("#%s is left to another worker: %s", proposal.id, reason)
        return Attempt.NOT_STARTED


class _Run:
    def __init__(self, lease: Lease, proposal: Proposal) -> None:
        self.lease, self.ctx = lease, lease.ctx
        self.proposal, self.plan = proposal, proposal.plan
        self.target = self.ctx.estate.targets[proposal.target]
        self.receipt = proposal.receipt or Receipt(self.ctx.clock.now())
        self.steps: dict[str, Step] = {}
        self.shown_at, self.shown_steps = self.receipt.started_at, dict(self.steps)

    def step(self, address: str, step: Step) -> None:
        self.steps[address] = step

    def output(self, text: str) -> None:
        self.receipt = replace(self.receipt, output=text)

    def undo_with(self, order: Order) -> None:
        self.receipt = replace(self.receipt, inverse=order)

    def resume_with(self, order: Order | None) -> None:
        self.receipt = replace(self.receipt, rest=order)

    async def run(self) -> None:
        self.lease.on_heartbeat = self._save_progress
        outcome = None
        try:
            async with (
                self.ctx.tools[self.target.name].backend_for(self.plan.order).session() as session
            ):
                outcome = await self._attempt(session)
                await self._record(outcome)
                if outcome.narrow:
                    await self._scan_whole_target(session)
                elif outcome.survey and outcome.survey.seen and not self.plan.order:
                    await propose.offer(self.lease, session, self.target, outcome.survey)
        except Exception as error:
            if outcome is None:
                await self._record(self._outcome_of_error(error))
                if Step.UNDONE in self.steps.values():
                    await request_scan(self.ctx, [self.target.name])
            elif isinstance(error, BackendError):
                log.warning("what is left on %s waits for a scan: %s", self.target.name, error)
            else:
                raise

    async def _scan_whole_target(self, session: Session) -> None:
        try:
            await compare(self.lease, nullcontext(session), self.target)
        except Stopped:
            await request_scan(self.ctx, [self.target.name])

    async def _attempt(self, session: Session) -> Outcome:
        if reverts := self.proposal.reverts:
            async with self.ctx.store.read() as reader:
                if why := await already_reverted(reader, reverts, self.proposal.resumes):
                    return Outcome(State.NOOP, f"Nothing was changed. {why}")
        # First, so that as little time as possible lies between the new plan and its apply.
        before = await self._readings()
        prepared = await replan(self.lease, session, self.proposal)
        if isinstance(prepared, Outcome):
            return prepared
        self.receipt = replace(self.receipt, revision=prepared.plan.revision)
        applying = replace(self.receipt, phase=Phase.APPLYING, checks_before=before)
        await self._enter_phase(
            replace(applying, snapshot=prepared.snapshot() if prepared.snapshot else {})
        )
        try:
            await self.lease.guard(prepared.apply(self))
        except Paused as pause:
            return await self._pause(session, pause)
        except Unsettled as why:
            if not self.plan.script:
                raise
            outcome = replace(unsettled(self.plan, why), readings=await self._readings())
        else:
            await self._enter_phase(replace(self.receipt, phase=Phase.VERIFYING))
            outcome = await Verifier(self.lease, session, prepared, self.proposal).verify(before)
        if outcome.refuted and self.plan.script and self.plan.script.undo and prepared.undo:
            return await self._undo(prepared.undo, outcome)
        return outcome

    async def _pause(self, session: Session, pause: Paused) -> Outcome:
        rest, readings = self.receipt.rest, await self._readings()
        try:
            plan = await self.lease.guard(session.preview(rest)) if rest else None
        except BackendError as error:
            note = "Its steps so far have run, but the rest can't be previewed."
            return Outcome(State.FAILED, note, error=str(error), readings=readings)
        note = f"It is waiting for a person: {pause}"
        return Outcome(State.PAUSED, note, new_plan=plan, readings=readings)

    async def _readings(self) -> tuple[Reading, ...]:
        return await self.lease.guard(checks.read(self.ctx, self.target))

    async def _undo(self, undo: Callable[[Journal], Async[str]], outcome: Outcome) -> Outcome:
        await self._enter_phase(replace(self.receipt, phase=Phase.UNDOING, inverse=None))
        try:
            undo_note, error = await self.lease.guard(undo(self)), outcome.error
            self.receipt = replace(self.receipt, undone=True)
            outcome = replace(outcome, readings=await self._readings())
        except (BackendError, Stopped) as failure:
            how = "weren't seen to work" if isinstance(failure, Unsettled) else "didn't finish"
            undo_note = f"Its undo steps {how}, so it may be partly undone."
            error = f"{failure}\n{outcome.error}".strip()
        return replace(outcome, note=f"{outcome.note} {undo_note}", error=error, survey=None)

    def _outcome_of_error(self, error: Exception) -> Outcome:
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
        return replace(stored, receipt=replace(self.receipt, steps=dict(self.steps)))

    async def _enter_phase(self, receipt: Receipt) -> None:
        """Record a phase before it begins, so that a crash during it is interpreted correctly."""
        before, self.receipt = self.receipt, receipt
        changes = receipt.phase is not Phase.VERIFYING

        async def write(tx: Transaction) -> None:
            proposal = await self._current(tx)
            if proposal.stopped_by and changes:
                raise Stopped(_CANCELLED)
            ledger = Ledger(self.ctx, tx)
            await ledger.amend(proposal, receipt.phase.value, digest=self.plan.digest)
            await ledger.show_progress(proposal)
            if receipt.phase is Phase.APPLYING:
                await propose.abandon_remaining_steps(ledger, proposal.reverts)

        try:
            await self.lease.write(write)
        except Exception:
            if changes:
                self.receipt = before
            raise

    async def _save_progress(self, tx: Transaction) -> None:
        proposal = await self._current(tx)
        if proposal.state is not State.RUNNING:
            return
        if proposal.stopped_by:
            self.lease.stop(_CANCELLED)
        await tx.proposals.save(proposal, was=State.RUNNING)
        ledger = Ledger(self.ctx, tx)
        stepped = self.plan.script and self.steps != self.shown_steps
        if stepped or ledger.now - self.shown_at >= _PROGRESS_EVERY:
            self.shown_at, self.shown_steps = ledger.now, dict(self.steps)
            await ledger.show_progress(proposal)

    async def _record(self, outcome: Outcome) -> None:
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
            elif undone := [at for at, step in self.steps.items() if step is Step.UNDONE]:
                await record_undone(ledger, self.target, undone)

        await self.lease.write(write)
