"""The checks on an agent's proposal: its rate limit, and its confirmation of the plan."""

import secrets
from dataclasses import dataclass, replace
from datetime import timedelta

from driftgate_core.errors import Code, Refusal
from driftgate_core.model.actor import Actor
from driftgate_core.model.agent import LONGEST_REASON, AgentReason, AgentRequest
from driftgate_core.model.plan import Plan
from driftgate_core.model.proposal import Proposal
from driftgate_core.model.target import Target
from driftgate_core.text import count, one_line
from driftgate_core.workflows.runtime.context import Context
from driftgate_core.workflows.runtime.ledger import Ledger

TOKEN_LASTS = timedelta(minutes=15)


@dataclass
class Unconfirmed(Exception):
    """Raised to show an agent the plan. Nothing is proposed until it returns with the token."""

    target: Target
    plan: Plan
    token: str


def _token(ctx: Context, actor: Actor, plan: Plan, expiry: str, nonce: str) -> str:
    return f"{expiry}.{nonce}.{ctx.sign(actor.account, plan.digest, expiry, nonce)[:32]}"


async def admit(
    ctx: Context, actor: Actor, target: Target, plan: Plan, agent_request: AgentRequest | None
) -> AgentReason | None:
    """Spend an agent's token on this plan. Nobody else needs one."""
    if not actor.is_agent:
        return None
    agent_request, now = agent_request or AgentRequest(), ctx.clock.now()
    reason = one_line(" ".join(agent_request.reason.split()))
    if not 0 < len(reason) <= LONGEST_REASON:
        raise Refusal(
            Code.REASON_REQUIRED, f"Give people a reason, in {LONGEST_REASON} characters at most."
        )
    expiry, nonce, *_ = f"{agent_request.token}.".split(".")
    genuine = secrets.compare_digest(
        ascii(agent_request.token), ascii(_token(ctx, actor, plan, expiry, nonce))
    )
    if not genuine or int(expiry) < now.timestamp():
        expiry = str(int((now + TOKEN_LASTS).timestamp()))
        raise Unconfirmed(target, plan, _token(ctx, actor, plan, expiry, secrets.token_hex(4)))
    limit, spent = ctx.estate.agent(actor.account).proposals_per_hour, f"spent:{actor.account}:"
    async with ctx.store.write() as tx:
        if not await tx.requests.add_if_new(spent + agent_request.token, now):
            raise Refusal(Code.WRONG_STATE, "That token has been used. “history” shows for what.")
        if await tx.requests.count(spent, now - timedelta(hours=1)) > limit:
            raise Refusal(
                Code.RATE_LIMITED,
                f"{actor.account} may make {count(limit, 'proposal')} an hour. Try again later.",
            )
    return AgentReason(actor.account, reason)


async def with_agent_reason(
    ledger: Ledger, proposal: Proposal, agent_reason: AgentReason | None
) -> Proposal:
    if agent_reason:
        proposal = replace(proposal, claim=agent_reason)
        await ledger.amend(proposal, "agent_claim", note=agent_reason.reason)
    return proposal
