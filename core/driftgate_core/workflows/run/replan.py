"""Planning an approved proposal again, so that only what was reviewed is applied."""

from driftgate_core.errors import BackendError, Code, Refusal
from driftgate_core.model.catalog import Order
from driftgate_core.model.plan import Plan
from driftgate_core.model.proposal import Proposal, State
from driftgate_core.ports.backend import PlanResult, Prepared, Session
from driftgate_core.text import some
from driftgate_core.workflows.proposals import propose
from driftgate_core.workflows.proposals.fix_planner import FixPlanner
from driftgate_core.workflows.run.verify import Outcome
from driftgate_core.workflows.runtime.lease import Lease


async def replan(lease: Lease, session: Session, proposal: Proposal) -> Prepared | Outcome:
    """Return the reviewed plan, ready to apply, or the run's outcome if the plan has changed.

    A plan that a policy now finds worse than its reviewers saw counts as changed.
    """
    if order := proposal.plan.order:
        fresh = await _replan_order(lease, session, proposal, order)
    else:
        fresh = await _replan_fix(lease, session, proposal)
    if isinstance(fresh, Prepared) and fresh.plan.policies_worse_than(proposal.plan):
        return Outcome(State.SUPERSEDED, new_plan=fresh.plan)
    return fresh


def _is_reviewed(plan: Plan | None, proposal: Proposal) -> bool:
    """Whether this is the reviewed plan. No other comparison lets an apply begin."""
    return plan is not None and plan.digest == proposal.plan.digest


def _fix_of(result: PlanResult) -> Prepared:
    if result.prepared is None:
        raise BackendError("This target can only be observed.")
    return result.prepared


async def _replan_fix(lease: Lease, session: Session, proposal: Proposal) -> Prepared | Outcome:
    reviewed, target = proposal.plan, lease.ctx.estate.targets[proposal.target]
    async with lease.ctx.store.read() as reader:
        suppressions = await reader.suppressions.on_targets([target.name])
    # A proposal from an earlier release may include an address that a sent patch accepts.
    allowed = {suppression.address for suppression in suppressions if suppression.sent}.isdisjoint(
        reviewed.addresses
    )
    if allowed and session.plan_narrowly:
        narrow = await lease.guard(session.plan_narrowly(reviewed))
        if narrow and _is_reviewed(narrow.plan, proposal):
            return narrow
    same = await lease.guard(session.plan(reviewed.only))
    if allowed and _is_reviewed(same.plan, proposal):
        return _fix_of(same)
    whole = await lease.guard(session.plan()) if reviewed.only else same
    if not whole.survey.seen and not whole.plan:
        raise BackendError(
            whole.survey.error
            or "The new plan covered nothing. Check that the target's code hasn't moved."
        )
    if same.survey.hides_any(reviewed.addresses) and same.plan is None:
        gaps = dict.fromkeys(filter(None, map(same.survey.gap_over, reviewed.addresses)))
        unseen = some([gap.text for gap in gaps])
        raise BackendError(same.survey.error or f"Not seen now: {unseen}.")
    planner = await FixPlanner.after(lease, session, target, whole)
    if same.plan is None:
        note = propose.why_nothing_to_apply(reviewed, whole.survey, planner.findings, target)
        return Outcome(State.NOOP, note, whole.survey)
    instead = await planner.instead_of(proposal)
    if instead.plan is None:
        return Outcome(State.NOOP, propose.ALL_SUPPRESSED, whole.survey)
    # All that has changed since the review may be ignored or muted.
    if allowed and _is_reviewed(instead.plan, proposal):
        return _fix_of(instead)
    return Outcome(State.SUPERSEDED, survey=whole.survey, new_plan=instead.plan)


async def _replan_order(
    lease: Lease, session: Session, proposal: Proposal, order: Order
) -> Prepared | Outcome:
    try:
        prepared = await lease.guard(session.prepare(order))
    except Refusal as refusal:
        if refusal.code is not Code.NOTHING_TO_FIX:
            raise
        return Outcome(State.NOOP, f"Nothing was changed. {refusal}")
    if prepared is None:
        return Outcome(State.NOOP, "Nothing was left to do, so nothing was changed.")
    if _is_reviewed(prepared.plan, proposal):
        return prepared
    return Outcome(State.SUPERSEDED, new_plan=prepared.plan)
