"""Making sure that a run is reverted only once, however many proposals it took."""

from driftgate_core.model.proposal import Phase, Proposal, State, Step
from driftgate_core.ports.store import Reader
from driftgate_core.workflows.runtime.ledger import load


async def already_reverted(reader: Reader, number: int, resumes: int | None = None) -> str:
    """Return what has undone this run, or an empty string. `resumes` is a revert being resumed."""
    done = await load(reader, number)
    parts = await _parts(reader, done)
    for part in parts:
        if part.receipt and part.receipt.phase is Phase.UNDOING:
            return f"The undo steps for #{number} already ran in #{part.id}. See “show {part.id}”."
    inverse = done.receipt and done.receipt.inverse
    same = {part.id for part in parts if part.receipt and part.receipt.inverse == inverse}
    tried = await reader.proposals.reverts_on(done.target)
    found = [await load(reader, revert) for revert in sorted(tried) if tried[revert] in same]
    reverts = {each.id: each for each in found if each.state.final}
    while resumes in reverts:
        resumes = reverts.pop(resumes).resumes
    applied = [each.id for each in reverts.values() if _applied_something(each)]
    if not applied:
        return ""
    return f"#{number} was already reverted by #{applied[-1]}. See “show {applied[-1]}”."


async def _parts(reader: Reader, run: Proposal) -> list[Proposal]:
    """Return all the proposals of a resumed runbook.

    They are one run, with one set of undo steps.
    """
    while run.resumes:
        run = await load(reader, run.resumes)
    parts = [run]
    while following := parts[-1].replaced_by:
        parts.append(await load(reader, following))
    return parts


def _applied_something(revert: Proposal) -> bool:
    if revert.state is State.FAILED and revert.receipt:
        return bool(revert.receipt.addresses(Step.STARTED, Step.DONE))
    return revert.was_applied
