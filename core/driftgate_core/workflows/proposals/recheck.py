"""Bringing the policy results of waiting actions, runbooks and reverts up to date."""

import logging

from driftgate_core.errors import BackendError, Refusal
from driftgate_core.model.proposal import WAITING, Proposal
from driftgate_core.model.target import Target
from driftgate_core.workflows.proposals import propose
from driftgate_core.workflows.runtime.context import Context
from driftgate_core.workflows.runtime.ledger import Ledger, load
from driftgate_core.workflows.runtime.preview import preview

log = logging.getLogger(__name__)


def has_policies(ctx: Context, proposal: Proposal) -> bool:
    """Whether any policy applies to it now, or did when it was planned."""
    return bool(proposal.plan.policies) or proposal.target in ctx.estate.with_policies


async def waiting_orders(ctx: Context, target: Target) -> None:
    """Preview the target's waiting orders again, as a scan plans its waiting fixes again."""
    async with ctx.store.read() as reader:
        waiting = await reader.proposals.in_state(*WAITING, targets=[target.name])
    for proposal in waiting:
        order = proposal.plan.order
        if order is None or not has_policies(ctx, proposal):
            continue
        try:
            plan = await preview(ctx, target.name, order)
        except (BackendError, Refusal) as error:
            # It keeps its results, and can't run without a new check.
            log.warning("the policies of #%s weren't checked again: %s", proposal.id, error)
            continue
        if plan and plan.policies != proposal.plan.policies:
            async with ctx.store.write() as tx:
                if (current := await load(tx, proposal.id)).state in WAITING:
                    await propose.refresh(Ledger(ctx, tx), target, current, plan)
