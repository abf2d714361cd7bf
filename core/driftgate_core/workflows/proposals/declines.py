"""Finding the declines that are still in force on a target, and showing them on later cards."""

from collections.abc import Sequence
from dataclasses import replace

from driftgate_core.model.proposal import WAITING, Proposal
from driftgate_core.policy import declines
from driftgate_core.workflows.runtime.declined import in_force
from driftgate_core.workflows.runtime.ledger import Ledger


async def _in_force_for(ledger: Ledger, proposal: Proposal) -> list[declines.Declined]:
    """Return the declines that may affect it, oldest first, with those of removed targets.

    A target's history can be long, so only those are held in memory.
    """
    tx, target = ledger.tx, proposal.target
    removed = await tx.configuration.targets(only_removed=True)
    names = [target, *(name for name, each in removed.items() if target in each.successors)]
    standing = [
        each
        async for each in in_force(tx, names, ledger.now)
        if declines.may_affect(proposal, each)
    ]
    overruled = await _run_since(ledger, [each.proposal for each in standing], target)
    return [each for each in standing if each.proposal.id not in overruled]


async def _run_since(ledger: Ledger, declined: Sequence[Proposal], target: str) -> set[int]:
    """Return the numbers of the declined proposals whose change people have since run.

    A fix on the same target needs no check, as it closes its findings.
    """
    checked = [old for old in declined if old.plan.order is not None or old.target != target]
    if not checked:
        return set()
    ended = {old.id: old.ended_at or ledger.now for old in checked}
    runs = ledger.tx.proposals.each_started_since([target], min(ended.values()))
    return {
        old.id
        async for run in runs
        for old in checked
        if run.by_people and run.id > old.id and _does_the_same(run, old)
        if run.receipt and run.receipt.started_at >= ended[old.id]
    }


def _does_the_same(run: Proposal, old: Proposal) -> bool:
    if old.plan.order:
        return declines.same_order(run.plan, old.plan)
    return set(run.plan.addresses).issuperset(old.plan.addresses)


async def with_declines(ledger: Ledger, proposal: Proposal) -> Proposal:
    found = declines.repeated_in(proposal, await _in_force_for(ledger, proposal))
    return replace(proposal, declines=tuple(found))


async def brake(ledger: Ledger, proposal: Proposal) -> str | None:
    return declines.brake(proposal, await _in_force_for(ledger, proposal))


async def show_on_waiting(ledger: Ledger, target: str) -> None:
    """Show declines on the waiting cards, since a partial fix can be declined before the whole."""
    for old in await ledger.tx.proposals.in_state(*WAITING, targets=[target]):
        if (proposal := await with_declines(ledger, old)) != old:
            await ledger.tx.proposals.save(proposal, was=old.state)
            await ledger.publish(proposal)
