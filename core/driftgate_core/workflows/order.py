"""Proposals for an action from the catalog, or to undo a run."""

from dataclasses import replace

from driftgate_core.errors import BackendError, Code, Refusal
from driftgate_core.model.actor import Actor
from driftgate_core.model.catalog import Order
from driftgate_core.model.plan import Plan
from driftgate_core.model.proposal import WAITING, Proposal, State, Vote
from driftgate_core.model.target import Target
from driftgate_core.policy import gate
from driftgate_core.workflows import propose
from driftgate_core.workflows.context import Context
from driftgate_core.workflows.decide import require_free
from driftgate_core.workflows.lease import Stopped, leased
from driftgate_core.workflows.ledger import Ledger


async def place(
    ctx: Context,
    actor: Actor,
    target: Target,
    order: Order,
    *,
    requested: bool = True,
    reverts: int | None = None,
) -> Proposal:
    """Preview the order and propose it. A routine one that someone requested is cleared to run."""
    gate.require_changeable(target)
    async with ctx.store.read() as reader:
        await require_free(reader, target.name)
    try:
        async with (
            leased(ctx, target.name) as lease,
            ctx.backends[target.name].session() as session,
        ):
            plan = await lease.guard(session.prepare(order))
            if plan is None:
                raise Refusal(
                    Code.NOTHING_TO_FIX, f"That would change nothing on {target.name} as it is now."
                )
            async with ctx.store.write() as tx:
                await lease.renew(tx)
                ledger = Ledger(ctx, tx, actor.account)
                requester = actor.account if requested else None
                proposal = await _put_forward(ledger, target, plan, requester, reverts)
                return await _clear(ledger, proposal, actor) if requested else proposal
    except (BackendError, Stopped) as error:
        raise Refusal(Code.BACKEND, f"Can't preview that on {target.name}: {error}") from None


async def _put_forward(
    ledger: Ledger, target: Target, plan: Plan, requester: str | None, reverts: int | None
) -> Proposal:
    for old in await ledger.tx.proposals(*WAITING, targets=[target.name]):
        if (old.plan.order, old.requester) == (plan.order, requester):
            return await propose.refresh(ledger, target, old, plan)
    return await propose.propose(
        ledger, target, plan, picked=True, requester=requester, reverts=reverts
    )


async def _clear(ledger: Ledger, proposal: Proposal, actor: Actor) -> Proposal:
    """A plan with a caution waits, so that somebody reads it."""
    asked = replace(proposal, votes=(Vote(actor, ledger.now, asked=True),))
    routine = gate.standing(asked, ledger.ctx.estate).met
    if proposal.state is State.PENDING and routine and not proposal.plan.caution:
        return await ledger.move(asked, State.APPROVED)
    return proposal
