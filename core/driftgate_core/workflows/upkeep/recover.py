"""Reminders, and catching up with time, a dead worker or an edit to the configuration."""

from dataclasses import replace

from driftgate_core.errors import Code, Refusal
from driftgate_core.messages import card
from driftgate_core.messages.message import say
from driftgate_core.model.actor import Actor
from driftgate_core.model.estate import Role
from driftgate_core.model.proposal import Proposal, State
from driftgate_core.policy import access
from driftgate_core.workflows.findings import grace, suppressions
from driftgate_core.workflows.findings.drift_findings import record_undone
from driftgate_core.workflows.proposals import freeze, missed, unattended
from driftgate_core.workflows.runtime import dependencies, proposal_incidents
from driftgate_core.workflows.runtime.context import Context
from driftgate_core.workflows.runtime.lease import heartbeat_interval
from driftgate_core.workflows.runtime.ledger import Ledger
from driftgate_core.workflows.upkeep import renames, waits

# A worker whose lease has run out gets this many heartbeats of a free database to renew it.
_GRACE_HEARTBEATS = 2


async def _runs_with_dead_workers(ctx: Context) -> set[int]:
    """Return the runs whose worker hasn't renewed its lease, though the database was free."""
    interval = heartbeat_interval(ctx)
    for _ in range(2 * _GRACE_HEARTBEATS):
        asked_at = ctx.clock.now()
        async with ctx.store.claim():
            if (ctx.clock.now() - asked_at).total_seconds() > interval:
                return set()
        await ctx.clock.sleep(interval / 2)
    async with ctx.store.read() as reader:
        return {each.id for each in await reader.proposals.overdue(ctx.clock.now())}


async def sweep(ctx: Context, *, for_display: bool = True) -> None:
    """Catch up. What each queued run is behind is only shown, and costs more the more there are."""
    async with ctx.store.read() as reader:
        now = ctx.clock.now()
        overdue = await reader.proposals.overdue(now)
        if not (
            overdue
            or await reader.suppressions.expired(now)
            or await grace.ended(ctx, reader)
            or await freeze.stale(ctx, reader)
            or await renames.is_due(ctx, reader)
            or await waits.has_ended(reader)
            or (for_display and await waits.is_outdated(ctx, reader))
            or await unattended.to_reconsider(ctx, reader)
        ):
            return
    dead = {each.id for each in overdue if each.state is State.RUNNING}
    if dead:
        dead &= await _runs_with_dead_workers(ctx)
    async with ctx.store.write() as tx:
        ledger = Ledger(ctx, tx)
        await freeze.update_stale(ledger)
        await suppressions.end_expired_snoozes(ledger)
        await grace.request_scans(ledger)
        for proposal in await tx.proposals.overdue(ledger.now):
            if await missed.catch_up(ledger, proposal):
                continue
            if proposal.state is State.PENDING and proposal.expires_at > ledger.now:
                await ledger.remind(proposal)
                continue
            if proposal.state is not State.RUNNING:
                await ledger.move(proposal, State.EXPIRED, "Its time ran out. Nothing was applied.")
                continue
            if proposal.id not in dead:
                continue
            # Should the worker wake up, it finds that the lease is no longer its own.
            await tx.leases.release(proposal.target, proposal.worker or "")
            note = "Its worker stopped responding during the run. The run will not be repeated."
            await ledger.move(proposal, State.INTERRUPTED, note)
            await dependencies.request_scans(ledger, proposal)
            if target := ctx.estate.targets.get(proposal.target):
                await record_undone(ledger, target)
        # After those, since a name is only free to change once its dead run has been closed.
        await renames.follow(ledger)
        await waits.update(ledger)
        await unattended.reconsider(ledger)


def is_scannable(ctx: Context, name: str) -> bool:
    target = ctx.estate.targets.get(name)
    return bool(target and (target.has_drift or ctx.probe_of(name)))


async def unlock(ctx: Context, actor: Actor, target: str) -> Proposal:
    """Let runs start again after an interrupted one. A tool's own locks are never touched.

    A scan is requested with it, so that a server makes one even if the caller doesn't.
    """
    async with ctx.store.write() as tx:
        ledger = Ledger(ctx, tx, actor.account)
        access.require(actor, Role.APPROVER, await ledger.rules_of(target), "unlock")
        for run in await tx.proposals.locking([target]):
            if run.state is State.RUNNING:
                raise Refusal(
                    Code.TARGET_BUSY,
                    f"#{run.id} is still running on {run.target}. “cancel {run.id}” stops it.",
                )
            # The run may belong to a removed target, in another environment.
            rules = await ledger.rules_of(run.target)
            access.require(actor, Role.APPROVER, rules, f"unlock {run.target}")
            unlocked = replace(run, unlocked_by=actor.account)
            await ledger.amend(unlocked, "unlocked")
            await proposal_incidents.redraw(ledger, unlocked)
            by = card.people([actor.account], ctx.estate)
            scan = ""
            if is_scannable(ctx, target):
                await tx.statuses.save(replace(await tx.statuses.get(target), wanted=True))
                scan = f" A scan follows, to show what #{run.id} left."
            await ledger.reply(unlocked, say(by, f" unlocked {target}.{scan}"))
            return unlocked
    raise Refusal(Code.WRONG_STATE, f"{target} isn't held, so there is nothing to unlock.")
