"""Reading the declines that are still in force."""

from collections.abc import AsyncIterator, Collection
from datetime import datetime

from driftgate_core.policy import declines
from driftgate_core.ports.store import Reader


async def in_force(
    reader: Reader, targets: Collection[str], now: datetime
) -> AsyncIterator[declines.Declined]:
    """Yield them, oldest first. Those that have long ended aren't loaded."""
    if not await reader.proposals.any_declined(targets):
        return
    findings = await reader.findings.open(targets)
    since = declines.earliest_in_force(findings, now)
    named = {finding.proposal for finding in findings if finding.proposal}
    async for old in reader.proposals.each_declined(targets, since, named):
        if declined := declines.in_force(old, findings, now):
            yield declined
