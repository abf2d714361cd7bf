"""Marking the findings that are a fight with another writer."""

from collections.abc import Sequence
from dataclasses import replace

from driftgate_core.model.finding import Finding, Remedy
from driftgate_core.model.plan import Change
from driftgate_core.model.target import Target
from driftgate_core.policy import fights
from driftgate_core.steps import in_steps
from driftgate_core.workflows.runtime.ledger import Ledger


async def marked(ledger: Ledger, target: Target, findings: Sequence[Finding]) -> list[Finding]:
    """Return the findings with their fights. One that has a fight keeps it, however old it gets."""
    if not findings:
        return []
    runs = await ledger.tx.proposals.started_since([target.name], ledger.now - fights.WINDOW)
    grant = ledger.ctx.estate.environment(target.environment).autonomy

    def mark(finding: Finding) -> Finding:
        change = finding.subject
        if finding.fought_by or finding.remedy is not Remedy.FIX or not isinstance(change, Change):
            return finding
        return replace(finding, fought_by=fights.lost_fixes(change, runs, grant, ledger.now))

    return [mark(finding) async for finding in in_steps(findings)]
