"""Finding the declines that are still in force on a target, and showing them on later cards."""

from collections.abc import Sequence
from dataclasses import replace

from driftgate_core.model.proposal import WAITING, Proposal, State
from driftgate_core.policy import declines
from driftgate_core.steps import in_steps
from driftgate_core.workflows.runtime.ledger import Ledger


async def in_force_on(ledger: Ledger, target: str) -> list[declines.Declined]:
    """Return the target's declines, oldest first, with those inherited from removed targets."""
    tx = ledger.tx
    removed = await tx.configuration.targets(only_removed=True)
    names = [target, *(name for name, each in removed.items() if target in each.successors)]
    declined = await tx.proposals.in_state(State.DECLINED, targets=names)
    findings = await tx.findings.open(names) if declined else []
    active = [declines.in_force(each, findings, ledger.now) async for each in in_steps(declined)]
    standing = [each for each in active if each]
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
    runs = await ledger.tx.proposals.started_since([target], min(ended.values()))
    return {
        old.id
        async for old in in_steps(checked)
        for run in runs
        if run.by_people and run.id > old.id and _does_the_same(run, old)
        if run.receipt and run.receipt.started_at >= ended[old.id]
    }


def _does_the_same(run: Proposal, old: Proposal) -> bool:
    if old.plan.order:
        return declines.same_order(run.plan, old.plan)
    return set(run.plan.addresses).issuperset(old.plan.addresses)


async def with_declines(ledger: Ledger, proposal: Proposal) -> Proposal:
    found = declines.repeated_in(proposal, await in_force_on(ledger, proposal.target))
    return replace(proposal, declines=tuple(found))


async def brake(ledger: Ledger, proposal: Proposal) -> str | None:
    return declines.brake(proposal, await in_force_on(ledger, proposal.target))


async def show_on_waiting(ledger: Ledger, target: str) -> None:
    """Show declines on the waiting cards, since a partial fix can be declined before the whole."""
    for old in await ledger.tx.proposals.in_state(*WAITING, targets=[target]):
        if (proposal := await with_declines(ledger, old)) != old:
            await ledger.tx.proposals.save(proposal, was=old.state)
            await ledger.publish(proposal)
