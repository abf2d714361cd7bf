"""Recording a scan that was put off, because someone else was changing the target."""

from dataclasses import replace
from datetime import timedelta

from driftgate_core.model.target import ScanResult, Target
from driftgate_core.workflows.findings.drift_findings import record_failure
from driftgate_core.workflows.runtime.ledger import Ledger

# After this long the target is unwatched, and people should hear of it.
_LONGEST = timedelta(hours=2)


async def record_postponed(ledger: Ledger, target: Target, reason: str) -> ScanResult:
    """Leave the findings, proposals and last result as they are, and post nothing."""
    status = await ledger.tx.statuses.get(target.name)
    since = status.failing_since or ledger.now
    if ledger.now - since >= _LONGEST:
        await record_failure(ledger, target, reason)
        return ScanResult.ERROR
    gaps = ("everything, as someone else was applying",)
    status = replace(status, scanned_at=ledger.now, failing_since=since)
    await ledger.tx.statuses.save(replace(status, unchecked=len(gaps), gaps=gaps))
    return ScanResult.POSTPONED
