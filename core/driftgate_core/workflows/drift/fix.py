"""Proposing a fix that someone has asked for."""

from collections.abc import Sequence

from driftgate_core.errors import BackendError, Code, Refusal
from driftgate_core.messages import suppressions as suppression_text
from driftgate_core.model.actor import Actor
from driftgate_core.model.agent import AgentRequest
from driftgate_core.model.envelope import Reversibility
from driftgate_core.model.plan import Plan
from driftgate_core.model.proposal import WAITING, Proposal
from driftgate_core.model.survey import Survey
from driftgate_core.model.target import Target
from driftgate_core.policy import gate
from driftgate_core.ports.backend import PlanResult
from driftgate_core.workflows.drift.scan import record, take_survey
from driftgate_core.workflows.findings import suppressions
from driftgate_core.workflows.proposals import agents, propose
from driftgate_core.workflows.proposals.fix_planner import FixPlanner
from driftgate_core.workflows.runtime.cancel_scope import Stopped
from driftgate_core.workflows.runtime.context import Context
from driftgate_core.workflows.runtime.lease import leased
from driftgate_core.workflows.runtime.ledger import Ledger


async def fix(
    ctx: Context,
    target: Target,
    actor: Actor,
    addresses: Sequence[str] = (),
    *,
    safe: bool = False,
    agent_request: AgentRequest | None = None,
) -> Proposal:
    """Propose a fix for these addresses, or for the whole target, even one declined before."""
    gate.require_changeable(target)
    if not target.has_drift:
        raise _nothing_to_fix(target)
    await suppressions.release_closed_patches(ctx, target)
    try:
        async with (
            ctx.scan_slots,
            leased(ctx, target.name) as lease,
            lease.enter(ctx.tools[target.name].backend.session()) as session,
        ):
            survey = await take_survey(lease, session)
            planner = await FixPlanner.after(lease, session, target, PlanResult(survey))
            try:
                chosen = _choose_addresses(target, survey, planner, addresses, safe)
                picked = chosen != planner.active
                plan = (await planner.plan(chosen, picked=picked)).plan
                if plan is None and (why := planner.why_left_to_pipeline(chosen)):
                    raise Refusal(Code.HELD_BACK, why)
                if plan is None:
                    raise _blocked_by_patch(planner, chosen) or _nothing_to_fix(target)
                if safe and plan.only and any(change.action.destroys for change in plan.changes):
                    raise _needs_a_destroy(target)
            except Refusal:
                # Record the survey as a scan, unless an agent asked: it must confirm first.
                if not actor.is_agent:
                    await record(lease, target, survey, actor.account)
                    await propose.offer(lease, session, target, survey)
                raise
            agent_reason = await agents.admit(ctx, actor, target, plan, agent_request)
            await record(lease, target, survey, actor.account)
            async with ctx.store.write() as tx:
                await lease.renew(tx)
                ledger = Ledger(ctx, tx, actor.account)
                await planner.record(ledger)
                return await agents.with_agent_reason(
                    ledger, await _propose_or_refresh(ledger, target, plan, picked), agent_reason
                )
    except (BackendError, Stopped) as error:
        raise Refusal(Code.BACKEND, f"Can't plan {target.name}: {error}") from None


def _nothing_to_fix(target: Target) -> Refusal:
    return Refusal(
        Code.NOTHING_TO_FIX,
        f"A new scan of {target.name} shows nothing to apply for that. "
        f"“findings {target.name}” lists what is open.",
    )


def _needs_a_destroy(target: Target) -> Refusal:
    return Refusal(
        Code.NOTHING_TO_FIX,
        f"That can't be fixed without a destroy. “findings {target.name}” lists the drift, and "
        "“fix” takes the numbers of the ones you want.",
    )


def _blocked_by_patch(planner: FixPlanner, chosen: set[str]) -> Refusal | None:
    suppression = next(
        (each for each in planner.blocking if chosen.intersection(each.blocks)), None
    )
    return (
        Refusal(Code.HELD_BACK, suppression_text.why_blocked(suppression)) if suppression else None
    )


def _choose_addresses(
    target: Target, survey: Survey, planner: FixPlanner, asked: Sequence[str], safe: bool
) -> set[str]:
    """Return the addresses to plan a fix for."""
    not_ignored, suppressed = planner.drifted - planner.ignored, planner.suppressed
    chosen = not_ignored.intersection(asked) if asked else planner.active
    for suppression in (
        suppressed[address] for address in sorted(chosen or not_ignored) if address in suppressed
    ):
        if suppression.sent or not chosen:
            why = (
                f"waits for {suppression.sent.label}"
                if suppression.sent
                else f"is {suppression.why}"
            )
            advice = f"“unmute {target.name}” allows the fix again."
            raise Refusal(
                Code.HELD_BACK, f"{suppression.address} {why}, so its fix is held back. {advice}"
            )
    if not chosen:
        raise _nothing_to_fix(target)
    plan = survey.plan
    irreversible = plan and plan.envelope.reversibility is Reversibility.IRREVERSIBLE
    if safe and plan and (irreversible or any(each.action.destroys for each in plan.changes)):
        chosen.intersection_update(plan.safe)
        if not chosen:
            raise _needs_a_destroy(target)
    return chosen


async def _propose_or_refresh(ledger: Ledger, target: Target, plan: Plan, picked: bool) -> Proposal:
    for old in await ledger.tx.proposals.in_state(*WAITING, targets=[target.name]):
        same = old.picked == picked and (not picked or old.plan.only == plan.only)
        if same and old.plan.order is None:
            return await propose.refresh(ledger, target, old, plan)
    return await propose.propose(ledger, target, plan, picked=picked)
