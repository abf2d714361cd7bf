"""Bringing a target's findings in line with the latest look at it."""

from collections.abc import Collection
from dataclasses import replace

from driftgate_core.messages import notices, plan_text, thread
from driftgate_core.messages.message import Message
from driftgate_core.messages.outgoing import Outgoing
from driftgate_core.model.finding import Finding, FindingState, Remedy
from driftgate_core.model.plan import Change, Survey
from driftgate_core.model.target import ScanResult, Target
from driftgate_core.workflows.ledger import Ledger


async def record_survey(
    ledger: Ledger, target: Target, survey: Survey, recurring: Collection[Change] = ()
) -> ScanResult:
    """Open, update and resolve findings, and tell the channel of news that no card will carry."""
    tx = ledger.tx
    known = {finding.address: finding for finding in await tx.open_findings([target.name])}
    came_back = {change.fingerprint for change in recurring} | {
        each.change.fingerprint for each in known.values() if each.remedy is Remedy.RECURS
    }

    def remedy(change: Change) -> Remedy:
        if target.observe_only:
            return Remedy.OBSERVE
        return Remedy.RECURS if change.fingerprint in came_back else Remedy.FIX

    seen = {change.address: (change, Remedy.NOTHING_TO_APPLY) for change in survey.unmanaged}
    seen |= {change.address: (change, remedy(change)) for change in survey.changes}
    opened: list[Finding] = []
    updated: list[Finding] = []
    news: set[Remedy] = set()
    for address, (change, cure) in seen.items():
        old = known.get(address)
        if old is None:
            opened.append(Finding(0, target.name, change, cure, ledger.now))
        elif (old.change, old.remedy) != (change, cure):
            updated.append(replace(old, change=change, remedy=cure))
        if old is None or (old.change.fingerprint, old.remedy) != (change.fingerprint, cure):
            news.add(cure)
    resolved = [
        replace(finding, state=FindingState.RESOLVED)
        for address, finding in known.items()
        if address not in seen and not survey.missed_any([address])
    ]
    await tx.save_findings([*updated, *resolved])
    await tx.add_findings(opened)
    for event, findings in (("drift_found", opened), ("drift_gone", resolved)):
        if findings:
            await ledger.audit(event, target.name, addresses=[each.address for each in findings])

    status = await tx.status(target.name)
    if status.result is ScanResult.ERROR and not survey.error:
        await ledger.audit("scan_recovered", target.name)
        await ledger.send(target.environment, Outgoing(notices.scan_recovered(target)))
    if survey.plan and Remedy.OBSERVE in news:
        whole = thread.full_plan(survey.plan, target.name)
        await _report(ledger, target, notices.observed(target, survey.plan), whole)
    elif (
        not survey.plan
        and not survey.missed
        and any(each.remedy is Remedy.OBSERVE for each in resolved)
    ):
        await ledger.send(target.environment, Outgoing(notices.drift_gone(target)))
    if Remedy.NOTHING_TO_APPLY in news:
        details = "\n\n".join(plan_text.detail(each, past=True) for each in survey.unmanaged)
        whole = thread.document("In full", f"changes-{target.name}.txt", details)
        await _report(ledger, target, notices.unmanaged(target, survey.unmanaged), whole)
    status = replace(status, unchecked=len(survey.unchecked))
    if survey.error:
        await tx.save_status(status)
        await record_failure(ledger, target, survey.error, partly=True)
        return ScanResult.ERROR
    result = ScanResult.DRIFTED if seen else ScanResult.CLEAN
    await tx.save_status(replace(status, result=result, error=None, scanned_at=ledger.now))
    return result


async def _report(ledger: Ledger, target: Target, notice: Message, whole: Message) -> None:
    key = f"report:{notice.title}:{(await ledger.tx.audit_head()).seq}:{ledger.now.isoformat()}"
    await ledger.send(target.environment, Outgoing(notice, key))
    await ledger.send(target.environment, Outgoing(whole, parent=key))


async def record_failure(ledger: Ledger, target: Target, error: str, partly: bool = False) -> None:
    """The channel hears of the first failure only. Findings stay as they were last seen."""
    status = await ledger.tx.status(target.name)
    if status.result is not ScanResult.ERROR:
        await ledger.audit("scan_failed", target.name, note=error)
        await ledger.send(target.environment, Outgoing(notices.scan_failed(target, error, partly)))
    await ledger.tx.save_status(
        replace(status, result=ScanResult.ERROR, error=error, scanned_at=ledger.now)
    )
