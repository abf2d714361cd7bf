"""Freezing an environment, and keeping its waiting proposals in step with that."""

from dataclasses import replace
from datetime import timedelta

from driftgate_core.errors import Code, Refusal
from driftgate_core.messages import notices
from driftgate_core.messages.outgoing import Outgoing
from driftgate_core.model.actor import Actor
from driftgate_core.model.calendar import Freeze, Frost
from driftgate_core.model.estate import Environment, Role
from driftgate_core.model.proposal import WAITING, Proposal, State
from driftgate_core.policy import access, gate
from driftgate_core.policy.freeze import in_force
from driftgate_core.ports import Reader
from driftgate_core.workflows.context import Context
from driftgate_core.workflows.ledger import Ledger


async def current(ctx: Context, reader: Reader, environment: str) -> Freeze | None:
    frost = (await reader.frosts()).get(environment) or Frost()
    return in_force(ctx.estate.environment(environment), frost.ordered, ctx.clock.now())


async def send_back(ledger: Ledger, proposal: Proposal) -> None:
    note = "It didn't start: a freeze began first. It needs approving again."
    await ledger.move(replace(proposal, votes=()), State.PENDING, note)


async def _show(ledger: Ledger, environment: Environment, frost: Frost) -> Freeze | None:
    freeze = in_force(environment, frost.ordered, ledger.now)
    await ledger.tx.save_frost(environment.name, replace(frost, shown=freeze))
    for old in await ledger.tx.proposals(*WAITING):
        if old.environment == environment.name and old.freeze != freeze:
            proposal = replace(old, freeze=freeze)
            overridden = gate.standing(proposal, ledger.ctx.estate).overridden
            if freeze and proposal.state is State.APPROVED and not overridden:
                await send_back(ledger, proposal)
            else:
                await ledger.amend(proposal, "frozen" if freeze else "thawed")
    return freeze


async def stale(ctx: Context, reader: Reader) -> list[tuple[Environment, Frost]]:
    """Where a freeze has begun or ended by the clock."""
    stored, now = await reader.frosts(), ctx.clock.now()
    every = [(it, stored.get(name) or Frost()) for name, it in ctx.estate.environments.items()]
    return [(it, frost) for it, frost in every if in_force(it, frost.ordered, now) != frost.shown]


async def keep_up(ledger: Ledger) -> None:
    for environment, frost in await stale(ledger.ctx, ledger.tx):
        await _show(ledger, environment, frost)


async def freeze(
    ctx: Context, actor: Actor, environment: Environment, span: timedelta, reason: str
) -> Freeze | None:
    access.require(actor, Role.OPERATOR, environment, "freeze")
    async with ctx.store.write() as tx:
        ledger = Ledger(ctx, tx, actor.account)
        frost = (await tx.frosts()).get(environment.name) or Frost()
        ordered = Freeze(ledger.now + span, reason, actor.account)
        if frost.ordered and frost.ordered.until > ordered.until:
            access.require(actor, Role.APPROVER, environment, "shorten a freeze")
        return await _set(ledger, environment, replace(frost, ordered=ordered), "freeze")


async def unfreeze(ctx: Context, actor: Actor, environment: Environment) -> Freeze | None:
    """Returns the recurring freeze that is still in force, if there is one."""
    access.require(actor, Role.APPROVER, environment, "unfreeze")
    async with ctx.store.write() as tx:
        ledger = Ledger(ctx, tx, actor.account)
        frost = (await tx.frosts()).get(environment.name) or Frost()
        if frost.ordered is None or frost.ordered.until <= ledger.now:
            why = "isn't frozen."
            if in_force(environment, None, ledger.now):
                why = "is frozen by the configuration, which only break-glass gets past."
            raise Refusal(Code.WRONG_STATE, f"{environment.name} {why}")
        return await _set(ledger, environment, replace(frost, ordered=None), "unfreeze")


async def _set(ledger: Ledger, environment: Environment, frost: Frost, event: str) -> Freeze | None:
    ordered = frost.ordered
    detail = {"note": ordered.reason, "until": ordered.until.isoformat()} if ordered else {}
    await ledger.audit(event, None, environment=environment.name, **detail)
    now_in_force = await _show(ledger, environment, frost)
    notice = notices.freeze(environment.name, now_in_force, ledger.actor, event, ledger.ctx.estate)
    await ledger.send(environment.name, Outgoing(notice))
    return now_in_force
