"""Proposals for an action from the catalog, or to undo a run."""

from dataclasses import replace

from driftgate_core.errors import BackendError, Code, Refusal
from driftgate_core.model.actor import Actor
from driftgate_core.model.agent import AgentRequest
from driftgate_core.model.catalog import Order
from driftgate_core.model.plan import Plan
from driftgate_core.model.proposal import WAITING, Proposal, State, Vote
from driftgate_core.model.target import Target
from driftgate_core.policy import gate
from driftgate_core.workflows.approval.decide import require_not_held
from driftgate_core.workflows.proposals import agents, declines, propose
from driftgate_core.workflows.runtime.cancel_scope import Stopped
from driftgate_core.workflows.runtime.context import Context
from driftgate_core.workflows.runtime.ledger import Ledger, latest, load
from driftgate_core.workflows.runtime.preview import preview


async def propose_order(
    ctx: Context,
    actor: Actor,
    target: Target,
    order: Order,
    *,
    requested: bool = True,
    reverts: int | None = None,
    under: str | None = None,
    agent_request: AgentRequest | None = None,
) -> Proposal:
    """Preview the order and propose it.

    A routine one that someone requested is approved at once.
    """
    plan = await _preview(ctx, target, order)
    agent_reason = await agents.admit(ctx, actor, target, plan, agent_request)
    async with ctx.store.write() as tx:
        ledger = Ledger(ctx, tx, actor.account)
        requester = actor.account if requested else None
        proposal = await _propose_or_refresh(ledger, target, plan, requester, reverts, under)
        proposal = await agents.with_agent_reason(ledger, proposal, agent_reason)
        return await _approve_if_routine(ledger, proposal, actor) if requested else proposal


async def resume(
    ctx: Context,
    actor: Actor,
    target: Target,
    stopped: Proposal,
    agent_request: AgentRequest | None = None,
) -> Proposal:
    """Propose the rest of a runbook, unless that is waiting already or has been run."""
    plan = await _preview(ctx, target, _remaining_steps(stopped))
    agent_reason = await agents.admit(ctx, actor, target, plan, agent_request)
    async with ctx.store.write() as tx:
        ledger, stopped = Ledger(ctx, tx, actor.account), await load(tx, stopped.id)
        _remaining_steps(stopped)
        last = await latest(tx, stopped)
        if last.state in WAITING and last.resumes == stopped.id:
            rest = await propose.refresh(ledger, target, last, plan)
            if rest.state is State.PENDING and actor.account not in rest.requesters:
                rest = replace(rest, resumed_by=(*rest.resumed_by, actor.account))
                await ledger.amend(rest, "resume_requested")
            return await agents.with_agent_reason(ledger, rest, agent_reason)
        ran = last.was_applied or last.state is State.RUNNING or last.resumes != stopped.id
        if last.id != stopped.id and ran:
            raise Refusal(
                Code.WRONG_STATE, f"#{stopped.id} was already resumed. See “show {last.id}”."
            )
        rest = await propose.propose_rest(ledger, target, stopped, plan, actor.account)
        return await agents.with_agent_reason(ledger, rest, agent_reason)


def _remaining_steps(stopped: Proposal) -> Order:
    if stopped.state.final and stopped.receipt and stopped.receipt.rest:
        return stopped.receipt.rest
    why = "Only a runbook that stopped part of the way, and wasn't reverted, can be."
    raise Refusal(Code.WRONG_STATE, f"#{stopped.id} can't be resumed. {why}")


async def _preview(ctx: Context, target: Target, order: Order) -> Plan:
    """Plan the order. This only reads, so it needn't wait for the target's lease."""
    gate.require_changeable(target)
    if order.undoes and not target.is_runbook(order.action):
        raise Refusal(
            Code.NO_INVERSE,
            f"{target.name} no longer has the runbook “{order.action}”, so its undo steps are "
            "unknown. If it was renamed, give it that name again to revert this run.",
        )
    async with ctx.store.read() as reader:
        await require_not_held(reader, target.name)
    try:
        plan = await preview(ctx, target.name, order)
    except (BackendError, Stopped) as error:
        raise Refusal(Code.BACKEND, f"Can't preview that on {target.name}: {error}") from None
    if plan is None:
        raise Refusal(Code.NOTHING_TO_FIX, f"That would change nothing on {target.name} now.")
    return plan


async def _propose_or_refresh(
    ledger: Ledger,
    target: Target,
    plan: Plan,
    requester: str | None,
    reverts: int | None,
    under: str | None,
) -> Proposal:
    for old in await ledger.tx.proposals.in_state(*WAITING, targets=[target.name]):
        if (old.plan.order, old.requester, old.reverts) == (plan.order, requester, reverts):
            return await propose.refresh(ledger, target, old, plan)
    return await propose.propose(
        ledger, target, plan, picked=True, requester=requester, reverts=reverts, under=under
    )


async def _approve_if_routine(ledger: Ledger, proposal: Proposal, actor: Actor) -> Proposal:
    """Approve a routine request. A plan with a caution waits, so that somebody reads it."""
    asked = replace(proposal, votes=(Vote(actor, ledger.now, asked=True),))
    routine = gate.status(asked, ledger.ctx.estate).met
    ready = proposal.state is State.PENDING and routine
    if not ready or proposal.plan.needs_reading or proposal.freeze:
        return proposal
    if actor.is_agent and (why := await declines.brake(ledger, proposal)):
        proposal = replace(proposal, brake=why)
        await ledger.amend(proposal, "braked", note=why)
        return proposal
    return await ledger.move(asked, State.APPROVED)
