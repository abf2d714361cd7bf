"""Telling a channel of new code that is only reported, and of the drift that it holds back."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from driftgate_core.messages import pipeline as pipeline_text
from driftgate_core.messages import plan_text, thread
from driftgate_core.messages.message import Message
from driftgate_core.messages.outgoing import Outgoing
from driftgate_core.model.finding import Finding, Remedy
from driftgate_core.model.plan import Change
from driftgate_core.model.symptom import Kind
from driftgate_core.model.target import Target
from driftgate_core.steps import in_steps
from driftgate_core.workflows.findings import author_updates, scan_incidents, suppressions
from driftgate_core.workflows.runtime.ledger import Ledger


def _changes(findings: Sequence[Finding]) -> list[Change]:
    return [each.subject for each in findings if isinstance(each.subject, Change)]


async def _post(
    ledger: Ledger, target: Target, findings: Sequence[Finding], notice: Message
) -> None:
    changes = _changes(findings)
    content = ledger.ctx.sign([notice.title, [change.for_digest() for change in changes]])
    key = f"pipeline:{target.name}:{ledger.now.isoformat()}:{content[:12]}"
    details = "\n\n".join(map(plan_text.detail, changes))
    whole = thread.document("In full", f"changes-{target.name}.txt", details)
    addresses = {each.address for each in findings}
    with_authors = await author_updates.on_notice(ledger, target, addresses, notice, key)
    await ledger.send(target.environment, Outgoing(with_authors, key))
    await ledger.send(target.environment, Outgoing(whole, parent=key))
    await scan_incidents.security_drift_reported(ledger, target, addresses, key, notice.blocks[:2])


async def report_code(ledger: Ledger, target: Target) -> None:
    suppressed = await suppressions.on_target(ledger.tx, target.name)
    found = [
        finding
        for finding in await ledger.tx.findings.open([target.name], kinds=[Kind.DRIFT])
        if finding.remedy is Remedy.PIPELINE and finding.address not in suppressed
    ]
    notice = pipeline_text.unapplied(target, _changes(found), [each.id for each in found])
    await _post(ledger, target, found, notice)


async def record_held_back(ledger: Ledger, target: Target, needs_code: Mapping[str, str]) -> None:
    """Note on each drift the new code that its fix needs, and post those that newly need some."""
    if not needs_code:
        return
    changed, newly_held = [], []
    async for old in in_steps(await ledger.tx.findings.open([target.name], kinds=[Kind.DRIFT])):
        if (code := needs_code.get(old.address)) is None:
            continue
        if (new := replace(old, note=pipeline_text.needs_code(code) if code else "")) == old:
            continue
        changed.append(new)
        if not old.note:
            newly_held.append(new)
    await ledger.tx.findings.save(changed)
    if newly_held:
        await _post(ledger, target, newly_held, pipeline_text.drift_held_back(target, newly_held))
