"""Finding the declines that still hold on a target, and showing them on later cards."""

from dataclasses import replace

from driftgate_core.model.proposal import WAITING, Proposal, State
from driftgate_core.policy import declines
from driftgate_core.workflows.runtime.ledger import Ledger


async def on(ledger: Ledger, target: str) -> list[declines.Declined]:
    """Oldest first, and with those of the removed targets that it may be."""
    tx = ledger.tx
    removed = await tx.configuration.targets(only_removed=True)
    names = [target, *(name for name, each in removed.items() if target in each.successors)]
    declined = await tx.proposals.in_state(State.DECLINED, targets=names)
    findings = await tx.findings.open(names) if declined else []
    held = (declines.holding(each, findings, ledger.now) for each in declined)
    return [each for each in held if each and not await _run_since(ledger, each.proposal, target)]


async def _run_since(ledger: Ledger, old: Proposal, target: str) -> bool:
    """Whether people have changed their minds. On the same target, a fix closes its findings."""
    if old.plan.order is None and old.target == target:
        return False
    return any(
        run.by_people and run.id > old.id and _does_the_same(run, old)
        for run in await ledger.tx.proposals.started_since([target], old.ended_at or ledger.now)
    )


def _does_the_same(run: Proposal, old: Proposal) -> bool:
    if old.plan.order:
        return declines.same_order(run.plan, old.plan)
    return set(run.plan.addresses).issuperset(old.plan.addresses)


async def noted(ledger: Ledger, proposal: Proposal) -> Proposal:
    found = declines.repeated_in(proposal, await on(ledger, proposal.target))
    return replace(proposal, declines=tuple(found))


async def brake(ledger: Ledger, proposal: Proposal) -> str | None:
    return declines.brake(proposal, await on(ledger, proposal.target))


async def show_on_waiting(ledger: Ledger, target: str) -> None:
    """A part may be declined while the card for the whole still waits."""
    for old in await ledger.tx.proposals.in_state(*WAITING, targets=[target]):
        if (proposal := await noted(ledger, old)) != old:
            await ledger.tx.proposals.save(proposal, was=old.state)
            await ledger.publish(proposal)
