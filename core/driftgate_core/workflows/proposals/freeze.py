"""Freezing an environment, and keeping its waiting proposals in step with that."""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime, timedelta

from driftgate_core.errors import Code, Refusal
from driftgate_core.messages import notices, waits
from driftgate_core.messages.outgoing import Outgoing
from driftgate_core.model.actor import Actor
from driftgate_core.model.calendar import Freeze, FreezeState
from driftgate_core.model.estate import Environment, Role
from driftgate_core.model.known import KnownConfiguration, KnownEnvironment
from driftgate_core.model.proposal import WAITING, Proposal, State
from driftgate_core.model.target import Target
from driftgate_core.policy import access, gate
from driftgate_core.policy.freeze import in_force, is_exempt, longest, on_target
from driftgate_core.ports.store import Reader
from driftgate_core.text import some
from driftgate_core.workflows.proposals.under_way import still_running
from driftgate_core.workflows.runtime.context import Context
from driftgate_core.workflows.runtime.ledger import Ledger


async def current(
    ctx: Context, reader: Reader, environment: str, target: str = ""
) -> Freeze | None:
    """Return the freeze in force. With a target, one carried from its old environment counts."""
    freeze_state = (await reader.freezes.all()).get(environment) or FreezeState()
    return on_target(ctx.estate.environment(environment), freeze_state, target, ctx.clock.now())


async def applied_to(ctx: Context, reader: Reader, proposal: Proposal) -> Proposal:
    """Return the proposal with the freeze that blocks it now, if there is one."""
    frozen = await current(ctx, reader, proposal.environment, proposal.target)
    return replace(proposal, freeze=None if is_exempt(proposal) else frozen)


async def send_back(ledger: Ledger, proposal: Proposal) -> None:
    note = "It didn't start: a freeze began first. It needs approving again."
    await ledger.move(replace(proposal, votes=()), State.PENDING, note)


def _as_of(now: datetime, environment: Environment, freeze_state: FreezeState) -> FreezeState:
    carried = {name: freeze for name, freeze in freeze_state.carried.items() if freeze.until > now}
    return FreezeState(
        freeze_state.ordered, in_force(environment, freeze_state.ordered, now), carried
    )


async def store(
    ledger: Ledger, environment: Environment, freeze_state: FreezeState
) -> Freeze | None:
    """Save the freezes and show them on waiting cards. Returns the whole environment's freeze."""
    freeze_state = _as_of(ledger.now, environment, freeze_state)
    await ledger.tx.freezes.save(environment.name, freeze_state)
    for old in await ledger.tx.proposals.in_state(*WAITING):
        freeze = longest(ledger.now, freeze_state.shown, freeze_state.carried.get(old.target))
        if old.environment == environment.name and old.freeze != freeze and not is_exempt(old):
            proposal = replace(old, freeze=freeze)
            overridden = gate.status(proposal, ledger.ctx.estate).overridden
            # One that is approved for later is checked when its time comes.
            starts = proposal.state is State.APPROVED and proposal.is_due(ledger.now)
            if freeze and starts and not overridden:
                await send_back(ledger, proposal)
            else:
                await ledger.amend(proposal, "frozen" if freeze else "thawed")
    return freeze_state.shown


async def stale(ctx: Context, reader: Reader) -> list[tuple[Environment, FreezeState]]:
    """Return the environments where a freeze has begun or ended since their state was saved."""
    stored, now = await reader.freezes.all(), ctx.clock.now()
    every = [
        (environment, stored.get(name) or FreezeState())
        for name, environment in ctx.estate.environments.items()
    ]
    return [
        (environment, freeze_state)
        for environment, freeze_state in every
        if _as_of(now, environment, freeze_state) != freeze_state
    ]


async def update_stale(ledger: Ledger) -> None:
    for environment, freeze_state in await stale(ledger.ctx, ledger.tx):
        await store(ledger, environment, freeze_state)


async def freeze(
    ctx: Context, actor: Actor, environment: Environment, span: timedelta, reason: str
) -> Freeze | None:
    access.require(actor, Role.OPERATOR, environment, "freeze")
    async with ctx.store.write() as tx:
        ledger = Ledger(ctx, tx, actor.account)
        known = (await tx.configuration.get() or KnownConfiguration()).environments
        if renamed_to := known.get(environment.name, KnownEnvironment()).renamed_to:
            raise Refusal(
                Code.TARGET_CHANGED,
                f"Nothing was frozen: the database has {environment.name} under the name "
                f"{renamed_to}. Use the configuration that calls it that.",
            )
        freeze_state = (await tx.freezes.all()).get(environment.name) or FreezeState()
        ordered = Freeze(ledger.now + span, reason, actor.account)
        if freeze_state.ordered and freeze_state.ordered.until > ordered.until:
            access.require(actor, Role.APPROVER, environment, "shorten a freeze")
        return await _set(ledger, environment, replace(freeze_state, ordered=ordered), "freeze")


async def unfreeze(ctx: Context, actor: Actor, environment: Environment) -> Freeze | None:
    """End a manual freeze. Returns the recurring freeze that is still in force, if there is one."""
    access.require(actor, Role.APPROVER, environment, "unfreeze")
    async with ctx.store.write() as tx:
        ledger = Ledger(ctx, tx, actor.account)
        released = await _end_carried(ledger, lambda _, freeze: freeze.source == environment.name)
        freeze_state = (await tx.freezes.all()).get(environment.name) or FreezeState()
        if not released and not longest(ledger.now, freeze_state.ordered):
            why = "isn't frozen."
            for name, freeze in freeze_state.carried.items():
                why = f"isn't frozen, but {name} still is, from {freeze.source}. "
                why += f"“unfreeze {name}” ends that."
            if in_force(environment, None, ledger.now):
                why = "is frozen by the configuration, so only break-glass can run there."
            raise Refusal(Code.WRONG_STATE, f"{environment.name} {why}")
        return await _set(ledger, environment, replace(freeze_state, ordered=None), "unfreeze")


async def unfreeze_target(ctx: Context, actor: Actor, target: Target) -> Freeze | None:
    """End the freeze that a target carried from its old environment.

    Returns its current environment's freeze, if there is one.
    """
    async with ctx.store.write() as tx:
        freeze_state = (await tx.freezes.all()).get(target.environment) or FreezeState()
        if not (carried := freeze_state.carried.get(target.name)):
            raise Refusal(
                Code.WRONG_STATE,
                f"{target.name} has no freeze of its own. “unfreeze {target.environment}” ends "
                "its environment's.",
            )
        ledger = Ledger(ctx, tx, actor.account)
        access.require(actor, Role.APPROVER, await ledger.rules_for(carried.source), "unfreeze")
        await _end_carried(ledger, lambda name, _: name == target.name)
        return await current(ctx, tx, target.environment)


async def _end_carried(ledger: Ledger, chosen: Callable[[str, Freeze], bool]) -> bool:
    """End the chosen freezes that targets carried with them. Returns False if there were none."""
    estate, released = ledger.ctx.estate, False
    for environment, freeze_state in (await ledger.tx.freezes.all()).items():
        if ended := [name for name, freeze in freeze_state.carried.items() if chosen(name, freeze)]:
            released = True
            kept = {
                name: freeze for name, freeze in freeze_state.carried.items() if name not in ended
            }
            still = await store(
                ledger, estate.environment(environment), replace(freeze_state, carried=kept)
            )
            for name in ended:
                await ledger.audit("unfreeze", name, environment=freeze_state.carried[name].source)
            notice = notices.freeze(some(ended), still, ledger.actor, "unfreeze", estate)
            await ledger.send(environment, Outgoing(notice))
    return released


async def _set(
    ledger: Ledger, environment: Environment, freeze_state: FreezeState, event: str
) -> Freeze | None:
    ordered = freeze_state.ordered
    detail = {"note": ordered.reason, "until": ordered.until.isoformat()} if ordered else {}
    await ledger.audit(event, None, environment=environment.name, **detail)
    now_in_force = await store(ledger, environment, freeze_state)
    notice = notices.freeze(environment.name, now_in_force, ledger.actor, event, ledger.ctx.estate)
    if event == "freeze":
        running = await still_running(ledger.ctx, ledger.tx, environment.name)
        notice = replace(notice, blocks=(*notice.blocks, *waits.still_running(running)))
    await ledger.send(environment.name, Outgoing(notice))
    return now_in_force
