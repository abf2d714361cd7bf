"""Updating the waiting proposals to match a configuration that has just been loaded."""

from dataclasses import replace

from driftgate_core.model.proposal import WAITING, Proposal, State
from driftgate_core.policy import gate
from driftgate_core.workflows.findings import alert_routing
from driftgate_core.workflows.proposals import recheck
from driftgate_core.workflows.runtime import known
from driftgate_core.workflows.runtime.context import Context
from driftgate_core.workflows.runtime.ledger import Ledger, load
from driftgate_core.workflows.upkeep import recover


async def reconcile(ctx: Context) -> None:
    """Apply the current rules to waiting proposals and open alerts.

    Targets that the servers disagree on are skipped, or one server would close what another has
    added.
    """
    await recover.sweep(ctx)
    async with ctx.store.read() as reader:
        differences = await known.differences(ctx, reader)
        waiting = await reader.proposals.in_state(*WAITING)
    # These are closed when the edit is followed.
    later = {
        *differences.mismatched,
        *(target.name for target in differences.absent.values() if not target.removed),
    }
    numbers = [each.id for each in waiting if each.target not in later]
    for number in numbers:
        async with ctx.store.write() as tx:
            if ctx.outdated.is_set() or ctx.halt.is_set():
                return
            if (proposal := await load(tx, number)).state in WAITING:
                await _apply_current_rules(Ledger(ctx, tx), proposal)
    async with ctx.store.write() as tx:
        if not (ctx.outdated.is_set() or ctx.halt.is_set()):
            settled = {"", *ctx.estate.targets} - later
            await alert_routing.follow_configuration(Ledger(ctx, tx), settled)


async def _apply_current_rules(ledger: Ledger, proposal: Proposal) -> None:
    estate, name = ledger.ctx.estate, proposal.target
    if not gate.is_runnable(proposal, estate):
        if name in estate.targets or not estate.may_be_unresolved(name):
            note = "Its target was removed, moved or made observe-only. Nothing was applied."
            await ledger.move(proposal, State.EXPIRED, note)
        return
    status = gate.status(proposal, estate)
    if status.tier is not proposal.tier:
        proposal = replace(proposal, tier=status.tier)
        await ledger.amend(proposal, "tier_changed", tier=status.tier)
    await ledger.publish(proposal)
    if recheck.has_policies(ledger.ctx, proposal):
        # Plans aren't kept as a policy reads them, so only a scan can check this one again.
        scans = await ledger.tx.statuses.get(name)
        await ledger.tx.statuses.save(replace(scans, wanted=True))
