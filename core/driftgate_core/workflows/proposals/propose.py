"""Turning plans into proposals, and keeping the waiting ones up to date."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

from driftgate_core.messages import health
from driftgate_core.messages.message import Message, Tone
from driftgate_core.model.agent import AgentReason
from driftgate_core.model.finding import Finding
from driftgate_core.model.plan import Plan
from driftgate_core.model.proposal import WAITING, Proposal, State
from driftgate_core.model.suppression import SuppressedChange
from driftgate_core.model.survey import Seen, Survey
from driftgate_core.model.symptom import Kind, Symptom
from driftgate_core.model.target import Target
from driftgate_core.policy import authors, fights, gate
from driftgate_core.policy.suppressions import suppressed_changes
from driftgate_core.ports.backend import PlanResult, Session
from driftgate_core.ports.store import Transaction
from driftgate_core.text import some
from driftgate_core.workflows.findings import health_findings, questions, suppressions
from driftgate_core.workflows.proposals import declines, freeze, unattended
from driftgate_core.workflows.proposals.fix_planner import FixPlanner
from driftgate_core.workflows.runtime import dependencies
from driftgate_core.workflows.runtime.lease import Lease
from driftgate_core.workflows.runtime.ledger import MAX_BROADCAST_REPLACEMENTS, Ledger, load

# This many targets get a card of their own in this long. The rest share a summary.
_MAX_OWN_CARDS, _WAVE_WINDOW = 2, timedelta(minutes=10)
ALL_SUPPRESSED = "Nothing was applied. What is left is ignored or held back."


async def _symptoms(ledger: Ledger, target: Target, plan: Plan) -> tuple[Symptom, ...]:
    return health_findings.shown_with(
        plan, await health_findings.symptoms_of(ledger.tx, target.name)
    )


async def _suppressed_changes(
    ledger: Ledger, target: Target, plan: Plan
) -> tuple[SuppressedChange, ...]:
    suppressed = await suppressions.on_target(ledger.tx, target.name)
    found = await ledger.tx.findings.open([target.name], kinds=[Kind.DRIFT]) if suppressed else []
    return suppressed_changes(target, plan, suppressed, [each.address for each in found])


async def _with_context(ledger: Ledger, proposal: Proposal) -> Proposal:
    """Add what isn't in the plan: earlier declines, fights, authors, and its outputs' readers."""
    findings = await ledger.tx.findings.open([proposal.target], kinds=[Kind.DRIFT])
    proposal = replace(proposal, fights=fights.in_plan(proposal.plan, findings))
    proposal = replace(proposal, changed_by=authors.in_plan(proposal.plan, findings))
    proposal = await dependencies.with_dependents(ledger, proposal)
    return await declines.with_declines(ledger, proposal)


async def _wave(ledger: Ledger, target: Target) -> int | None:
    """Return the summary that a scan's new card goes under, if too many have come at once."""
    peers = ledger.ctx.estate.targets_in(target.environment)
    recent = await ledger.tx.proposals.fixes_since(peers, ledger.now - _WAVE_WINDOW)
    if len({each.target for each in recent} - {target.name}) < _MAX_OWN_CARDS:
        return None
    return next((each.wave for each in reversed(recent) if each.wave), recent[0].id)


async def propose(
    ledger: Ledger,
    target: Target,
    plan: Plan,
    *,
    picked: bool = False,
    requester: str | None = None,
    resumed_by: tuple[str, ...] = (),
    reverts: int | None = None,
    resumes: int | None = None,
    takes_card: int | None = None,
    under: str | None = None,
    agent_reason: AgentReason | None = None,
    wave: int | None = None,
    replacing: Proposal | None = None,
) -> Proposal:
    environment = ledger.ctx.estate.environment(target.environment)
    tier = gate.tier_of_plan(plan, environment.bound)
    ignored = replacing and not replacing.votes and replacing.tier is tier
    proposal = Proposal(
        id=0,
        target=target.name,
        environment=environment.name,
        plan=plan,
        tier=tier,
        created_at=ledger.now,
        expires_at=ledger.now + environment.expires_after,
        remind_at=ledger.now + environment.remind_after,
        proposer=replacing.proposer if replacing else ledger.actor,
        requester=replacing.requester if replacing else requester,
        resumed_by=replacing.resumed_by if replacing else resumed_by,
        claim=replacing.claim if replacing else agent_reason,
        picked=replacing.picked if replacing else picked,
        reverts=replacing.reverts if replacing else reverts,
        resumes=replacing.resumes if replacing else resumes,
        takes_card=takes_card,
        under=under,
        stamp=ledger.ctx.stamp(target),
        wave=replacing.wave if replacing else wave,
        suppressed=await _suppressed_changes(ledger, target, plan),
        symptoms=await _symptoms(ledger, target, plan),
        churn=replacing.churn + 1 if replacing and ignored else 0,
        replaces=replacing.id if replacing else None,
        owner=replacing.owner if replacing else None,
        notes=replacing.notes if replacing else (),
    )
    proposal = await _with_context(ledger, proposal)
    proposal = await ledger.add(await freeze.applied_to(ledger.ctx, ledger.tx, proposal))
    return await questions.ask_about(ledger, proposal)


async def supersede(ledger: Ledger, target: Target, old: Proposal, plan: Plan) -> Proposal:
    new = await propose(ledger, target, plan, replacing=old)
    why = "The plan changed"
    if plan.digest == old.plan.digest:
        why = f"The policy {some(plan.policies_worse_than(old.plan), 3)} now gives a worse result"
    note = f"{why}, so nothing was applied. #{new.id} takes its place, with no votes."
    if changed := plan.inputs_changed_since(old.plan):
        note += f" What changed since it was proposed: {some(changed, 5)}."
        if old.replaces:
            note += " If a file only holds data that keeps changing, list it under not_code."
    if new.churn > MAX_BROADCAST_REPLACEMENTS:
        note += " It keeps changing, so the latest card is only in this thread."
    await ledger.move(replace(old, replaced_by=new.id), State.SUPERSEDED, note)
    return new


async def propose_rest(
    ledger: Ledger, target: Target, old: Proposal, plan: Plan, asker: str | None = None
) -> Proposal:
    """Propose the rest of a runbook. Its original requester stays the requester."""
    new = await propose(
        ledger,
        target,
        plan,
        picked=True,
        requester=old.requester or asker,
        resumed_by=(*old.resumed_by, asker) if asker else old.resumed_by,
        reverts=old.reverts,
        resumes=old.id,
        agent_reason=old.claim,
    )
    await ledger.amend(replace(old, replaced_by=new.id), "continued", note=f"as #{new.id}")
    return new


async def abandon_remaining_steps(ledger: Ledger, number: int | None) -> None:
    """Drop a runbook's remaining steps, since they depend on those that are being reverted."""
    while number:
        old = await load(ledger.tx, number)
        if old.state in WAITING:
            await ledger.move(old, State.NOOP, "Nothing was run, as the steps before are reverted.")
        elif old.receipt and old.receipt.rest:
            await ledger.amend(replace(old, receipt=replace(old.receipt, rest=None)), "abandoned")
        number = old.replaced_by


def why_nothing_to_apply(
    plan: Plan, survey: Survey, findings: Sequence[Finding], target: Target
) -> str:
    """Return the note for closing a proposal whose plan is now empty."""
    on_other_infrastructure = {
        finding.address
        for finding in findings
        if finding.was_seen_on_other_infrastructure(target.identity)
    }
    open_still = [
        change.address
        for change in plan.changes
        if change.address in on_other_infrastructure or survey.says_of(change) is not Seen.RIGHT
    ]
    if not open_still:
        return "The drift went away by itself. Nothing was applied."
    return (
        f"Nothing was applied. This plan no longer fits {some(open_still, 3)}, but a new scan "
        "doesn't show that the drift is gone. Its finding stays open."
    )


async def _with_policies_of(ledger: Ledger, old: Proposal, plan: Plan) -> Proposal:
    """Give a waiting proposal its new policy results, which are no worse, and their tier."""
    if plan.policies == old.plan.policies:
        return old
    checked = replace(old, plan=replace(old.plan, policies=plan.policies))
    await ledger.tx.proposals.save_policy_results(checked)
    checked = replace(checked, tier=gate.status(checked, ledger.ctx.estate).tier)
    if (checked.tier, plan.unmet_policies()) != (old.tier, old.plan.unmet_policies()):
        checked = replace(checked, brake="")
        await ledger.amend(checked, "policies_changed", tier=checked.tier)
    return checked


async def refresh(ledger: Ledger, target: Target, old: Proposal, plan: Plan) -> Proposal:
    """Compare a waiting proposal with the current plan, and return it or its replacement."""
    if plan.digest != old.plan.digest or plan.policies_worse_than(old.plan):
        return await supersede(ledger, target, old, plan)
    old = await _with_policies_of(ledger, old, plan)
    symptoms = await _symptoms(ledger, target, plan)
    known = {(each.about, each.summary) for each in old.symptoms}
    new_symptoms = [
        symptom for symptom in symptoms if (symptom.about, symptom.summary) not in known
    ]
    suppressed = await _suppressed_changes(ledger, target, plan)
    old = replace(old, symptoms=symptoms, suppressed=suppressed, stamp=ledger.ctx.stamp(target))
    old = await _with_context(ledger, old)
    await ledger.tx.proposals.save(old, was=old.state)
    await ledger.publish(old)
    if new_symptoms:
        await ledger.reply(
            old, Message(blocks=tuple(health.on_card(new_symptoms)), tone=Tone.DANGER)
        )
    return await questions.ask_about(ledger, old)


async def offer(lease: Lease, session: Session, target: Target, survey: Survey) -> None:
    """Update a target's waiting proposals after a survey, and propose a fix if needed.

    The survey is of the whole target, or at least of all its known drift.
    """
    ctx = lease.ctx
    planner = await FixPlanner.after(lease, session, target, PlanResult(survey))
    async with ctx.store.read() as reader:
        waiting = await reader.proposals.in_state(*WAITING, targets=[target.name])
    # An order isn't about drift. It is compared with a fresh preview when it runs.
    fixes = [each for each in waiting if each.plan.order is None]
    whole, findings, drifted = (await planner.for_scan()).plan, planner.findings, planner.drifted

    async def plan_for(old: Proposal) -> Plan | None:
        if old.picked:
            return (await planner.instead_of(old)).plan
        # Someone may have asked for the whole plan, recurring changes and all.
        if planner.not_offered.intersection(old.plan.addresses):
            asked = (await planner.instead_of(old)).plan
            if asked and asked.digest == old.plan.digest:
                return asked
        return whole

    # Once the rest is muted or gone, a fix for some findings is the whole fix. So those go first.
    fixes.sort(key=lambda each: not each.picked)
    plans = {each.id: await plan_for(each) for each in fixes}

    async def write(tx: Transaction) -> None:
        await lease.renew(tx)
        ledger = Ledger(ctx, tx)
        await planner.record(ledger)
        covered, picked = False, dict[str, int]()
        for number, plan in plans.items():
            old = await load(tx, number)
            if old.state not in WAITING:
                continue
            if target.observe_only:
                await ledger.move(old, State.EXPIRED, "The target is now observe-only.")
                continue
            if plan is None and survey.hides_any(old.plan.addresses):
                continue
            if plan is None and drifted.intersection(old.plan.addresses):
                why = planner.why_left_to_pipeline(old.plan.addresses)
                note = f"Nothing was applied. {why}" if why else ALL_SUPPRESSED
                await ledger.move(old, State.NOOP, note)
                continue
            if plan is None:
                await ledger.move(
                    old, State.NOOP, why_nothing_to_apply(old.plan, survey, findings, target)
                )
                continue
            if not old.picked and plan.digest != old.plan.digest and plan.digest in picked:
                note = f"Nothing was applied. #{picked[plan.digest]} has all that is left to fix."
                await ledger.move(old, State.NOOP, note)
                continue
            current = await refresh(ledger, target, old, plan)
            if current.picked:
                picked[plan.digest] = current.id
            covered |= not current.picked or bool(whole and whole.digest == plan.digest)
        status = await tx.statuses.get(target.name)
        if any(plan and plan.is_known_as(status.declined) for plan in (whole, survey.plan)):
            return
        if not survey.hides_any(each.address for each in findings):
            await tx.statuses.save(replace(status, declined=None))
        if whole and not covered:
            made = await propose(ledger, target, whole, wave=await _wave(ledger, target))
            await unattended.consider(ledger, made)

    await ctx.store.write_target(target.name, write)
