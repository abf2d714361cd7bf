"""The only workflow that changes infrastructure.

Claim, plan again, compare digests, snapshot, apply, verify, record.
"""

import logging
from collections.abc import Callable
from dataclasses import replace

from driftgate_core.errors import BackendError, Paused, Refusal, RolloutStopped, Unsettled
from driftgate_core.model.proposal import Phase, Proposal, State, Step
from driftgate_core.model.waits import Watch
from driftgate_core.policy import gate
from driftgate_core.ports.backend import Prepared, Session
from driftgate_core.workflows.drift.scan import request_scan
from driftgate_core.workflows.proposals import propose
from driftgate_core.workflows.proposals.reverts import already_reverted
from driftgate_core.workflows.run.attempt import Attempt
from driftgate_core.workflows.run.claim import claim
from driftgate_core.workflows.run.record import RunRecord
from driftgate_core.workflows.run.replan import replan
from driftgate_core.workflows.run.verify import (
    MustClear,
    Outcome,
    Verifier,
    is_to_be_undone,
    unsettled,
)
from driftgate_core.workflows.run.watch import watch
from driftgate_core.workflows.runtime.cancel_scope import Stopped
from driftgate_core.workflows.runtime.context import Context
from driftgate_core.workflows.runtime.lease import Taken, leased

log = logging.getLogger(__name__)


async def execute(
    ctx: Context,
    proposal: Proposal,
    *,
    wait: bool = True,
    is_leaving: Callable[[], bool] = lambda: False,
) -> Attempt:
    """Run an approved proposal to its end, or go on with one that waits for its problem to clear.

    A server doesn't `wait` for a scan to end, since its rules may be reloaded meanwhile. Once it
    `is_leaving`, a wait is left for the next process.
    """
    if proposal.watch:
        return await watch(ctx, proposal.id, is_leaving)
    if not gate.is_runnable(proposal, ctx.estate):
        return Attempt.NOT_STARTED
    try:
        async with leased(ctx, proposal.target, wait=wait, run=proposal.id) as lease:
            claimed = Attempt.NOT_STARTED if ctx.halt.is_set() else await claim(lease, proposal.id)
            if isinstance(claimed, Attempt):
                return claimed
            run = _Run(lease, claimed)
            await run.run()
    except Taken:
        return Attempt.TARGET_BUSY
    except (Refusal, Stopped) as reason:
        log.info("#%s is left to another worker: %s", proposal.id, reason)
        return Attempt.NOT_STARTED
    if run.receipt.watch:
        await watch(ctx, proposal.id, is_leaving)
    return Attempt.RAN


class _Run(RunRecord):
    async def run(self) -> None:
        self.lease.on_heartbeat = self.save_progress
        outcome = None
        try:
            backend = self.ctx.tools[self.target.name].backend_for(self.plan.order)
            async with self.lease.enter(backend.session()) as session:
                if (outcome := await self._attempt(session)) is None:
                    return
                await self.finish(outcome)
                if outcome.narrow or self.needs_scan_after_undo:
                    await self.scan_whole_target(session)
                elif outcome.survey and outcome.survey.seen and self._offers_rest(outcome):
                    await propose.offer(self.lease, session, self.target, outcome.survey)
        except Exception as error:
            if self.receipt.watch:
                # Only the session's clean-up or the last write failed. If the wait wasn't stored,
                # the run is found without a worker, and is marked as interrupted.
                log.warning("#%s had trouble beginning its wait: %s", self.proposal.id, error)
            elif outcome is None:
                await self.finish(self.outcome_of_error(error))
                if Step.UNDONE in self.steps.values():
                    await request_scan(self.ctx, [self.target.name])
            elif isinstance(error, BackendError):
                log.warning("what is left on %s waits for a scan: %s", self.target.name, error)
            else:
                raise

    def _offers_rest(self, outcome: Outcome) -> bool:
        """Whether to propose the drift that is left. Not at once after a rollout that stopped."""
        return not self.plan.order and outcome.state is not State.FAILED

    async def _attempt(self, session: Session) -> Outcome | None:
        """Return the outcome, or None if it now waits for its problem to clear."""
        if reverts := self.proposal.reverts:
            async with self.ctx.store.read() as reader:
                if why := await already_reverted(reader, reverts, self.proposal.resumes):
                    return Outcome(State.NOOP, f"Nothing was changed. {why}")
        # First, so that as little time as possible lies between the new plan and its apply.
        before = await self.readings()
        prepared = await replan(self.lease, session, self.proposal)
        if isinstance(prepared, Outcome):
            return prepared
        self.receipt = replace(self.receipt, revision=prepared.plan.revision)
        applying = replace(self.receipt, phase=Phase.APPLYING, checks_before=before)
        await self.enter_phase(
            replace(applying, snapshot=prepared.snapshot() if prepared.snapshot else {})
        )
        verifier = Verifier(self.lease, session, self.proposal)
        try:
            await self.lease.guard(prepared.apply(self))
        except Paused as pause:
            return await self._pause(session, pause)
        except RolloutStopped as why:
            note = "The rollout stopped at a host that wasn't verified."
            stopped = Outcome(State.FAILED, note, error=str(why), advice=why.advice)
            return await verifier.survey_after(stopped)
        except Unsettled as why:
            if not self.plan.script:
                raise
            outcome = replace(unsettled(self.plan, why), readings=await self.readings())
        else:
            await self.enter_phase(replace(self.receipt, phase=Phase.VERIFYING))
            result = await verifier.verify(prepared, before)
            if isinstance(result, MustClear):
                await self._begin_wait(prepared, result.note)
                return None
            outcome = result
        if is_to_be_undone(self.plan, outcome) and prepared.undo:
            return await self.undo(prepared.undo, outcome)
        return await verifier.survey_after(outcome)

    async def _pause(self, session: Session, pause: Paused) -> Outcome:
        rest, readings = self.receipt.rest, await self.readings()
        try:
            plan = await self.lease.guard(session.preview(rest)) if rest else None
        except BackendError as error:
            note = "Its steps so far have run, but the rest can't be previewed."
            return Outcome(State.FAILED, note, error=str(error), readings=readings)
        note = f"It is waiting for a person: {pause}"
        return Outcome(State.PAUSED, note, new_plan=plan, readings=readings)

    async def _begin_wait(self, prepared: Prepared, note: str) -> None:
        """Store all that the wait and a later undo need, and give up the target."""
        digest = await self.lease.guard(prepared.undo_digest()) if prepared.undo_digest else ""
        async with self.ctx.store.read() as reader:
            running = await reader.proposals.in_state(State.RUNNING, targets=[self.target.name])
        subjects = self.proposal.subjects
        earlier = tuple(run.id for run in running if run.watch and run.subjects & subjects)
        wait = Watch(self.ctx.clock.now(), self.target.identity, digest, note, earlier_runs=earlier)
        await self.enter_phase(replace(self.receipt, watch=wait))
