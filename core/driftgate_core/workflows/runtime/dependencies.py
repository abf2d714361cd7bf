"""Remembering who reads whose outputs, and answering from that for proposals."""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from functools import partial

from driftgate_core.model.estate import Estate
from driftgate_core.model.memo import Memo
from driftgate_core.model.proposal import WAITING, Proposal, State
from driftgate_core.model.state_links import StateLinks, StateRead
from driftgate_core.policy.dependencies import (
    Dependencies,
    changed_outputs,
    fixes_under_way,
    may_name,
)
from driftgate_core.ports.store import Reader
from driftgate_core.workflows.runtime.ledger import Ledger

# The memo's address. No resource has one like it.
_LINKS = "(state links)"


def _as_memo(links: StateLinks) -> Memo:
    reads = [
        [read.state, None if read.outputs is None else sorted(read.outputs)] for read in links.reads
    ]
    return Memo({"owns": sorted(links.owns), "reads": sorted(reads, key=str)})


def _from_memo(memo: Memo) -> StateLinks:
    reads = (
        StateRead(state, None if outputs is None else tuple(outputs))
        for state, outputs in memo.data["reads"]
    )
    return StateLinks(tuple(memo.data["owns"]), tuple(reads))


async def recall(reader: Reader, estate: Estate) -> Dependencies:
    stored = await reader.memos.at_addresses([_LINKS])
    return Dependencies(
        {target: _from_memo(memo) for target, _, memo in stored if target in estate.targets}
    )


async def remember(ledger: Ledger, target: str, links: StateLinks | None) -> None:
    """Store what a scan has learnt, and update the cards that were made before it was known."""
    if links is None:
        return
    tx, memo = ledger.tx, _as_memo(links)
    if await tx.memos.get(target, _LINKS) == memo:
        return
    await tx.memos.save(target, {_LINKS: memo})
    waiting = [each for each in await tx.proposals.in_state(*WAITING) if changed_outputs(each.plan)]
    if not waiting:
        return
    estate = ledger.ctx.estate
    known = await recall(tx, estate)
    for old in waiting:
        if (new := _with_readers(old, known, estate)) != old:
            await tx.proposals.save(new, was=old.state)
            await ledger.publish(new)


def is_named_on(proposal: Proposal, target: str, estate: Estate) -> bool:
    """Whether a proposal's card may name another target."""
    environment = estate.environment(estate.targets[target].environment)
    return may_name(environment, to=estate.environment(proposal.environment))


def _with_readers(proposal: Proposal, known: Dependencies, estate: Estate) -> Proposal:
    readers = known.readers(proposal.target, proposal.plan)
    named = tuple(each for each in readers if is_named_on(proposal, each, estate))
    return replace(proposal, dependent_targets=named, hidden_dependents=len(readers) - len(named))


async def with_dependents(ledger: Ledger, proposal: Proposal) -> Proposal:
    if not changed_outputs(proposal.plan):
        return proposal
    estate = ledger.ctx.estate
    return _with_readers(proposal, await recall(ledger.tx, estate), estate)


async def to_scan_after(reader: Reader, estate: Estate, run: Proposal) -> list[str]:
    """Return the readers of what a run has changed. A failed apply may change outputs too."""
    if not (run.was_applied and changed_outputs(run.plan)):
        return []
    return (await recall(reader, estate)).readers(run.target, run.plan)


async def request_scans(ledger: Ledger, run: Proposal) -> None:
    statuses = ledger.tx.statuses
    for name in await to_scan_after(ledger.tx, ledger.ctx.estate, run):
        await statuses.save(replace(await statuses.get(name), wanted=True))


async def blockers(
    reader: Reader, estate: Estate, now: datetime
) -> Callable[[Proposal], Proposal | None]:
    """Return a function that gives the fix which an approved proposal has to wait for."""
    under_way = fixes_under_way(await reader.proposals.in_state(State.APPROVED, State.RUNNING), now)
    known = await recall(reader, estate) if len(under_way) > 1 else Dependencies({})
    return partial(known.blocker, under_way=under_way)
