"""Keeping up to date what each queued run is behind, and ending waits that can't go on."""

from collections.abc import Mapping
from dataclasses import replace

from driftgate_core.model.proposal import Proposal, State
from driftgate_core.model.waits import Behind, Blocker
from driftgate_core.policy.waits import GAP
from driftgate_core.ports.store import Reader
from driftgate_core.workflows.runtime import dependencies, presence
from driftgate_core.workflows.runtime.context import Context
from driftgate_core.workflows.runtime.lease import run_of, watch_lease
from driftgate_core.workflows.runtime.ledger import Ledger


def _behind(
    ctx: Context,
    proposal: Proposal,
    holders: Mapping[str, Proposal],
    workers: Mapping[str, str],
    served: bool,
) -> Behind | None:
    """Return what an approved proposal is behind."""
    if holder := holders.get(proposal.target):
        return Behind(Blocker.HELD if holder.state.final else Blocker.RUN, holder.id)
    if worker := workers.get(proposal.target):
        if (run := run_of(worker)) == proposal.id:
            return None
        return Behind(Blocker.RUN, run) if run else Behind(Blocker.SCAN)
    # With no server, the command line that approved it is about to run it.
    just_approved = any(ctx.clock.now() - vote.at < GAP for vote in proposal.votes)
    return None if served or just_approved else Behind(Blocker.NO_WORKER)


def _behind_dependency(ctx: Context, proposal: Proposal, ahead: Proposal) -> Behind:
    if dependencies.is_named_on(proposal, ahead.target, ctx.estate):
        return Behind(Blocker.DEPENDENCY, ahead.id, ahead.target)
    return Behind(Blocker.DEPENDENCY)


async def _outdated(ctx: Context, reader: Reader) -> list[Proposal]:
    """Return the proposals whose `behind` is out of date, with the right value."""
    now, changed = ctx.clock.now(), []
    active = await reader.proposals.in_state(State.APPROVED, State.RUNNING)
    if not (waiting := [each for each in active if not each.holds_target]):
        return []
    workers, roles = await reader.leases.workers(now), await presence.count_roles(ctx, reader)
    blocker_of = await dependencies.blockers(reader, ctx.estate, now)
    locks = await reader.proposals.locks({each.target for each in waiting})
    # Where several lock a target, the oldest is named.
    holders = {target: holder for holder, targets in reversed(locks) for target in targets}
    for proposal in waiting:
        served = presence.working(proposal.environment) in roles
        if not proposal.is_due(now):
            behind = None
        elif ahead := blocker_of(proposal):
            behind = _behind_dependency(ctx, proposal, ahead)
        elif proposal.watch is None:
            # With no server, the command line runs a rollout, one member after another.
            rolling = any(each.id in proposal.rollout and each.receipt for each in active)
            behind = _behind(ctx, proposal, holders, workers, served or rolling)
        elif served or watch_lease(proposal.id) in workers or now - proposal.watch.watched_at < GAP:
            continue
        else:
            behind = Behind(Blocker.NO_WORKER)
        if behind != proposal.behind:
            changed.append(replace(proposal, behind=behind))
    return changed


async def _ended_waits(reader: Reader) -> list[tuple[Proposal, str]]:
    """Return the waiting runs that can't go on, and why. None needs its worker in order to end."""
    waiting = [each for each in await reader.proposals.in_state(State.RUNNING) if each.watch]
    removed = await reader.configuration.targets(only_removed=True) if waiting else {}
    return [
        (run, "Its wait was cancelled." if run.stopped_by else "Its target was removed.")
        for run in waiting
        if run.stopped_by or run.target in removed
    ]


async def has_ended(reader: Reader) -> bool:
    return bool(await _ended_waits(reader))


async def is_outdated(ctx: Context, reader: Reader) -> bool:
    return bool(await _outdated(ctx, reader))


async def update(ledger: Ledger) -> None:
    for run, why in await _ended_waits(ledger.tx):
        undo = " Its undo steps didn't run." if run.plan.script and run.plan.script.undo else ""
        await ledger.move(
            run, State.UNVERIFIED, f"It was applied, but not seen to work. {why}{undo}"
        )
    for proposal in await _outdated(ledger.ctx, ledger.tx):
        await ledger.tx.proposals.save(proposal, was=proposal.state)
        await ledger.publish(proposal)
