"""Ending the wait of the hints that a recorded look has covered."""

from collections.abc import Sequence
from datetime import datetime

from driftgate_core.model.hint import Hint
from driftgate_core.model.survey import Survey
from driftgate_core.model.symptom import Kind
from driftgate_core.policy import looks
from driftgate_core.workflows.runtime.lease import Lease
from driftgate_core.workflows.runtime.ledger import Ledger


def retry_lease(target: str) -> str:
    """Return the name of the lease that holds back a target's looks after one saw nothing."""
    return f"look-retry:{target}"


async def cover_hints(lease: Lease, target: str, survey: Survey, began: datetime) -> None:
    """Record that a whole scan has covered the hints that came before it began."""
    began = min(began, survey.observed_at or began)
    async with lease.ctx.store.read() as reader:
        earlier = [
            hint for hint in await reader.hints.waiting([target]) if hint.received_at < began
        ]
    if earlier:
        async with lease.ctx.store.write() as tx:
            await record_look(Ledger(lease.ctx, tx), target, earlier, survey, began)
            await tx.leases.release(retry_lease(target), "")


async def record_look(
    ledger: Ledger, target: str, hints: Sequence[Hint], survey: Survey, began: datetime
) -> None:
    """Record a look that was made for these hints. One that it failed at delays only itself."""
    tx = ledger.tx
    compared = survey.seen | {change.address for change in survey.changes}
    found = await tx.findings.open([target], kinds=[Kind.DRIFT])
    opened_at = {finding.address: finding.opened_at for finding in found}
    again, done = {}, []
    for hint in hints:
        # With an older finding, there is no telling whether the look saw this write.
        saw_it = hint.address in opened_at and opened_at[hint.address] >= hint.received_at
        if survey.error and (hint.address not in compared or survey.gap_over(hint.address)):
            again[hint.id] = looks.retry_at([hint], ledger.now)
        elif not saw_it and (later := looks.second_look(hint, began)):
            again[hint.id] = later
        else:
            done.append(hint)
    await tx.hints.look_again(again)
    await tx.hints.mark_looked([hint.id for hint in done if hint.edit])
    await tx.hints.remove([hint.id for hint in done if not hint.edit])
