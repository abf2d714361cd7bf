"""Approving the same change on many targets with one confirmation."""

from dataclasses import dataclass, replace

from driftgate_core.errors import Code, Refusal
from driftgate_core.model.actor import Actor
from driftgate_core.model.proposal import Proposal, State
from driftgate_core.policy import rollout
from driftgate_core.policy.when import When
from driftgate_core.ports.store import Reader
from driftgate_core.workflows.approval import decide
from driftgate_core.workflows.runtime.context import Context
from driftgate_core.workflows.runtime.ledger import Ledger, load


@dataclass(frozen=True)
class Offer:
    # Each as it would be with this person's vote.
    members: list[Proposal]
    # Those with the same change that this person can't approve now, and why.
    left_out: list[tuple[Proposal, str]]


async def offer(
    ctx: Context, reader: Reader, actor: Actor, number: int, when: When | None
) -> Offer:
    first = await load(reader, number)
    peers = ctx.estate.targets_in(first.environment)
    pending = await reader.proposals.in_state(State.PENDING, targets=peers)
    found = Offer([await decide.with_approval(ctx, reader, actor, first, when)], [])
    for other in rollout.alike(first, pending)[1:]:
        if len(found.members) == rollout.MOST:
            found.left_out.append((other, f"Up to {rollout.MOST} are approved at a time."))
            continue
        try:
            found.members.append(await decide.with_approval(ctx, reader, actor, other, when))
        except Refusal as refusal:
            found.left_out.append((other, str(refusal)))
    return found


async def confirm(
    ctx: Context, actor: Actor, number: int, when: When | None, token: str
) -> list[Proposal]:
    """Approve all that were offered under this token, or none of them."""
    async with ctx.store.write() as tx:
        members = (await offer(ctx, tx, actor, number, when)).members
        if rollout.token(members) != token.lower():
            raise Refusal(
                Code.WRONG_PLAN,
                "Nothing was approved: the list has changed since you saw it. "
                f"“approve {number} --alike” shows it as it is now.",
            )
        ledger, numbers = Ledger(ctx, tx, actor.account), {each.id for each in members}
        # A second approver joins the first one's rollout, so that one failure stops them all.
        earlier = (each.rollout for each in members if numbers.issubset(each.rollout))
        key = next(earlier, tuple(sorted(numbers)))
        return [await decide.record_vote(ledger, replace(each, rollout=key)) for each in members]
