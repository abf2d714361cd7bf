"""The only workflow that changes infrastructure.

Claim, plan again, compare digests, snapshot, apply, verify, record.
"""

import logging
from dataclasses import dataclass, replace
from datetime import timedelta

from driftgate_core.errors import BackendError, Refusal, Unsettled
from driftgate_core.model.catalog import Order
from driftgate_core.model.finding import Remedy
from driftgate_core.model.plan import Change, Plan, Survey
from driftgate_core.model.proposal import Phase, Proposal, Receipt, State, Step
from driftgate_core.policy import gate
from driftgate_core.policy.verification import Verdict, judge
from driftgate_core.ports import Session, Transaction
from driftgate_core.text import count, some
from driftgate_core.workflows import propose
from driftgate_core.workflows.claim import claim
from driftgate_core.workflows.context import Context
from driftgate_core.workflows.findings import record_survey
from driftgate_core.workflows.lease import Lease, Stopped, leased
from driftgate_core.workflows.ledger import Ledger, load
from driftgate_core.workflows.scan import explain

log = logging.getLogger(__name__)
_PROGRESS_EVERY = timedelta(seconds=10)
_CANCELLED = "it was cancelled"


async def execute(ctx: Context, proposal: Proposal) -> bool:
    """Run an approved proposal to its end. False if it didn't start here."""
    if not gate.is_runnable(proposal, ctx.estate):
        return False
    try:
        async with leased(ctx, proposal.target) as lease:
            claimed = None if ctx.halt.is_set() else await claim(lease, proposal.id)
            if claimed:
                await _Run(lease, claimed).go()
            return claimed is not None
    except (Refusal, Stopped) as reason:
        log.info("proposal %s is left to another worker: %s", proposal.id, reason)
        return False


@dataclass(frozen=True)
class _Ending:
    state: State
    note: str = ""
    # A look at the whole target, where the run took one.
    survey: Survey | None = None
    recurring: tuple[Change, ...] = ()
    new_plan: Plan | None = None


class _Run:
    def __init__(self, lease: Lease, proposal: Proposal) -> None:
        self.lease, self.ctx = lease, lease.ctx
        self.number, self.plan, self.reverts = proposal.id, proposal.plan, proposal.reverts
        self.target = self.ctx.estate.targets[proposal.target]
        self.receipt = proposal.receipt or Receipt(self.ctx.clock.now())
        self.steps: dict[str, Step] = {}
        self.shown_at = self.receipt.started_at

    def step(self, address: str, step: Step) -> None:
        self.steps[address] = step

    def output(self, text: str) -> None:
        self.receipt = replace(self.receipt, output=text)

    def undo_with(self, order: Order) -> None:
        self.receipt = replace(self.receipt, inverse=order)

    async def go(self) -> None:
        self.lease.on_beat = self._keep_up
        ending = None
        try:
            async with self.ctx.backends[self.target.name].session() as session:
                ending = await self._attempt(session)
                await self._record(ending)
                if ending.survey and ending.survey.seen and not self.plan.order:
                    await propose.offer(self.lease, session, self.target, ending.survey)
        except Exception as error:
            if ending is None:
                await self._record(self._cut_short(error))
            elif isinstance(error, BackendError):
                log.warning("what is left on %s waits for a scan: %s", self.target.name, error)
            else:
                raise

    async def _attempt(self, session: Session) -> _Ending:
        order = self.plan.order
        if ending := await (
            self._preview_again(session, order) if order else self._plan_again(session)
        ):
            return ending
        await self._enter(replace(self.receipt, phase=Phase.APPLYING, snapshot=session.snapshot()))
        await self.lease.guard(session.apply(self))
        await self._enter(replace(self.receipt, phase=Phase.VERIFYING))
        try:
            await self.lease.guard(session.settle())
        except Unsettled as why:
            self.receipt = replace(self.receipt, error=str(why))
            note = "It was applied, but didn't come to rest as it should."
            return _Ending(State.UNVERIFIED, note, await self._look_around(session))
        if order:
            touched = some(self.plan.addresses, 3)
            note = f"Done on {touched}. A fresh look shows that it has taken effect."
            return _Ending(State.VERIFIED, note, await self._look_around(session))
        return await self._judge(session)

    async def _plan_again(self, session: Session) -> _Ending | None:
        """None if the plan is still the one that was approved."""
        survey = await self.lease.guard(session.plan(self.plan.only))
        if survey.plan and survey.plan.digest == self.plan.digest:
            return None
        whole = await self.lease.guard(session.plan()) if self.plan.only else survey
        if not whole.seen and not whole.plan:
            raise BackendError("The new plan covered nothing. Has the target's code moved?")
        if survey.missed_any(self.plan.addresses) and survey.plan is None:
            raise BackendError(survey.error or "It can't be compared until it is healthy again.")
        if survey.plan is None:
            return _Ending(State.NOOP, propose.DRIFT_GONE, whole)
        return _Ending(State.SUPERSEDED, survey=whole, new_plan=survey.plan)

    async def _preview_again(self, session: Session, order: Order) -> _Ending | None:
        plan = await self.lease.guard(session.prepare(order))
        if plan is None:
            return _Ending(State.NOOP, "Nothing was left to do, so nothing was changed.")
        return None if plan.digest == self.plan.digest else _Ending(State.SUPERSEDED, new_plan=plan)

    async def _look_around(self, session: Session) -> Survey | None:
        """This keeps the findings fresh. The outcome doesn't hang on it."""
        try:
            return await self.lease.guard(session.plan())
        except (BackendError, Stopped) as error:
            log.warning("the findings on %s wait for a scan: %s", self.target.name, error)
            return None

    async def _judge(self, session: Session) -> _Ending:
        survey, verdict = await self._verify(session)
        if verdict.verified:
            made = count(len(self.plan.changes), "change")
            note = (
                f"Applied {made}. A fresh look with {self.plan.tool} shows that the drift is gone."
            )
            return _Ending(State.VERIFIED, note, survey)
        if verdict.unseen:
            note = f"It was applied, but a fresh look didn't cover {some(verdict.unseen)}."
            return _Ending(State.UNVERIFIED, note, survey)
        self.receipt = replace(self.receipt, advice=session.ignore_rule(verdict.remaining))
        note = (
            f"It was applied, but a fresh look still shows a difference in "
            f"{some([change.address for change in verdict.remaining], 3)}. "
            "Scans won't propose the same fix again."
        )
        return _Ending(State.UNVERIFIED, note, survey, verdict.remaining)

    async def _verify(self, session: Session) -> tuple[Survey, Verdict]:
        """Clouds can be slow to show a write, so a look that fails or disagrees is repeated."""
        waits = list(self.ctx.verify_waits)
        async with self.ctx.store.read() as reader:
            findings = await reader.open_findings([self.target.name])
        recurring = {
            each.subject.fingerprint
            for each in findings
            if each.remedy is Remedy.RECURS and isinstance(each.subject, Change)
        }
        while True:
            try:
                survey = await self.lease.guard(session.plan())
                verdict = judge(self.plan, survey, recurring)
                if verdict.verified or not waits:
                    return survey, verdict
            except BackendError:
                if not waits:
                    raise
            await self.lease.guard(self.ctx.clock.sleep(waits.pop(0)))

    def _cut_short(self, error: Exception) -> _Ending:
        applied = self.receipt.phase is Phase.VERIFYING
        if isinstance(error, Stopped):
            note = f"The run was stopped: {error}."
        else:
            self.receipt = replace(self.receipt, error=explain(error))
            note = {
                Phase.PLANNING: "The plan couldn't be made again.",
                Phase.APPLYING: "The apply failed.",
                Phase.VERIFYING: "The look afterwards failed.",
            }[self.receipt.phase]
        if applied:
            return _Ending(State.UNVERIFIED, f"It was applied, but not seen to work. {note}")
        return _Ending(State.FAILED, note)

    async def _current(self, tx: Transaction) -> Proposal:
        stored = await load(tx, self.number)
        return replace(stored, receipt=replace(self.receipt, steps=dict(self.steps)))

    async def _enter(self, receipt: Receipt) -> None:
        """Write a phase down before it begins, so that a crash in it is read correctly."""
        before, self.receipt = self.receipt, receipt
        try:
            async with self.ctx.store.write() as tx:
                await self.lease.renew(tx)
                proposal = await self._current(tx)
                if proposal.stopped_by and receipt.phase is Phase.APPLYING:
                    raise Stopped(_CANCELLED)
                ledger = Ledger(self.ctx, tx)
                await ledger.amend(proposal, receipt.phase.value, digest=self.plan.digest)
                await ledger.show_progress(proposal)
        except Exception:
            if receipt.phase is Phase.APPLYING:
                self.receipt = before
            raise

    async def _keep_up(self, tx: Transaction) -> None:
        proposal = await self._current(tx)
        if proposal.state is not State.RUNNING:
            return
        if proposal.stopped_by:
            self.lease.stop(_CANCELLED)
        await tx.save_proposal(proposal, was=State.RUNNING)
        ledger = Ledger(self.ctx, tx)
        if ledger.now - self.shown_at >= _PROGRESS_EVERY:
            self.shown_at = ledger.now
            await ledger.show_progress(proposal)

    async def _record(self, ending: _Ending) -> None:
        async with self.ctx.store.write() as tx:
            await self.lease.renew(tx)
            ledger, proposal = Ledger(self.ctx, tx), await self._current(tx)
            if ending.new_plan:
                await propose.supersede(ledger, self.target, proposal, ending.new_plan)
            else:
                await ledger.move(proposal, ending.state, ending.note)
            if ending.survey and (ending.survey.seen or ending.state is State.VERIFIED):
                kept = self.plan.addresses if self.reverts else ()
                await record_survey(ledger, self.target, ending.survey, ending.recurring, kept)
