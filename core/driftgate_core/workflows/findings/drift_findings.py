"""Bringing a target's findings in line with the latest look at it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from driftgate_core.messages import notices, plan_text, thread
from driftgate_core.messages.message import Message, line
from driftgate_core.messages.outgoing import Outgoing
from driftgate_core.messages.suppressions import outdated
from driftgate_core.model.finding import Finding, Remedy
from driftgate_core.model.plan import Change
from driftgate_core.model.suppression import Suppression
from driftgate_core.model.survey import Gap, Seen, Survey
from driftgate_core.model.symptom import Kind
from driftgate_core.model.target import ScanResult, Target, TargetStatus
from driftgate_core.policy.suppressions import heeded, is_ignored
from driftgate_core.text import count
from driftgate_core.workflows.findings import health_findings, suppressions
from driftgate_core.workflows.runtime.ledger import Ledger

_MOST_GAPS_KEPT = 20


async def record_survey(
    ledger: Ledger,
    target: Target,
    survey: Survey,
    recurring: Collection[Change] = (),
    kept: Collection[Change] = (),
) -> ScanResult:
    """Open, update and resolve findings, and tell the channel of news that no card will carry.

    `kept` has the changes that a revert has just made.
    """
    tx = ledger.tx
    known = {
        finding.address: finding
        for finding in await tx.findings.open([target.name], kinds=[Kind.DRIFT])
    }
    came_back = {change.fingerprint for change in recurring}

    def remedy(change: Change) -> Remedy:
        old = known.get(change.address)
        if target.observe_only:
            return Remedy.OBSERVE
        reverted = {diff.path for it in kept if it.address == change.address for diff in it.diffs}
        deleted = any(it.address == change.address and it.action.destroys for it in kept)
        if deleted or (reverted and reverted >= {diff.path for diff in change.diffs}):
            return Remedy.KEPT
        if old and isinstance(old.subject, Change) and _unchanged(old, change):
            same_values = old.subject.diffs == change.diffs
            if old.remedy is Remedy.RECURS or (old.remedy is Remedy.KEPT and same_values):
                return old.remedy
        return Remedy.RECURS if change.fingerprint in came_back else Remedy.FIX

    seen: dict[str, tuple[Change, Remedy]] = {}
    seen |= {
        change.address: (change, Remedy.NOTHING_TO_APPLY)
        for change in heeded(target, survey.unmanaged)
    }
    seen |= {change.address: (change, remedy(change)) for change in heeded(target, survey.changes)}
    held = await _still_held(
        ledger, target, {address: it for address, (it, _) in seen.items()}, known
    )

    opened: list[Finding] = []
    updated: list[Finding] = []
    news: set[Remedy] = set()
    for address, (subject, cure) in seen.items():
        old = known.get(address)
        if old is None:
            opened.append(Finding(0, target.name, subject, cure, ledger.now))
        elif (old.subject, old.remedy, old.unseen) != (subject, cure, ""):
            updated.append(replace(old.seen_wrong(), subject=subject, remedy=cure))
        same = old and _unchanged(old, subject) and old.remedy is cure
        if address not in held and not (same and old and old.weakens == subject.weakens):
            news.add(cure)
    unlisted = [finding for address, finding in known.items() if address not in seen]
    resolved = await _keep_unseen(ledger, target, survey, unlisted)
    await tx.findings.save(updated)
    await tx.findings.add(opened)
    if opened:
        await ledger.audit("drift_found", target.name, addresses=[each.address for each in opened])
    await _resolve(ledger, target, resolved)

    status = await tx.statuses.get(target.name)
    if status.result is ScanResult.ERROR and not survey.error:
        await ledger.audit("scan_recovered", target.name)
        await ledger.send(target.environment, Outgoing(notices.scan_recovered(target)))
    heard = {address: cure for address, (_, cure) in seen.items() if address not in held}
    await _report_drift(ledger, target, _only(survey, heard), news, resolved)
    offered = all(heard.get(each.address) is Remedy.FIX for each in survey.changes)
    on_card = Remedy.OBSERVE in news or (
        offered and survey.plan is not None and not survey.plan.is_known_as(status.declined)
    )
    symptoms = await tx.findings.open([target.name], kinds=[Kind.SYMPTOM])
    was_unwell = await _keep_unseen(ledger, target, survey, symptoms)
    await health_findings.record(
        ledger, target, survey.symptoms, was_unwell, survey.plan if on_card else None
    )

    if unseen := len(unlisted) - len(resolved) + len(symptoms) - len(was_unwell):
        survey = replace(survey, gaps=(Gap(count(unseen, "open finding")), *survey.gaps))
    status = replace(with_gaps(status, survey), observed_at=survey.observed_at or ledger.now)
    if survey.error:
        await tx.statuses.save(status)
        await record_failure(ledger, target, survey.error, partly=True)
        return ScanResult.ERROR
    anything = await tx.findings.open([target.name], limit=1)
    result = ScanResult.DRIFTED if anything else ScanResult.CLEAN
    await tx.statuses.save(replace(status, result=result, error=None, scanned_at=ledger.now))
    return result


def with_gaps(status: TargetStatus, survey: Survey) -> TargetStatus:
    return replace(status, unchecked=len(survey.unchecked), gaps=survey.unchecked[:_MOST_GAPS_KEPT])


async def _keep_unseen(
    ledger: Ledger, target: Target, survey: Survey, findings: Sequence[Finding]
) -> list[Finding]:
    """Mark the findings that the look didn't see, which stay open. Returns the others.

    What the target now ignores needs no look, since a person has decided it.
    """
    covered, marked = [], []
    for finding in findings:
        ignored = isinstance(finding.subject, Change) and is_ignored(target, finding.subject)
        seen, why = survey.says_of(finding.subject), survey.why_unseen(finding.subject)
        if finding.was_seen_elsewhere(target.identity) and seen is Seen.RIGHT:
            seen, why = Seen.NOT_AT_ALL, "the target's settings now point at something else"
        if ignored or seen is not Seen.NOT_AT_ALL:
            covered.append(finding)
        elif finding.unseen != why:
            marked.append(replace(finding, unseen=why))
    await health_findings.save(ledger, marked)
    return covered


async def record_undone(ledger: Ledger, target: Target, addresses: Collection[str]) -> None:
    """Open findings for what the backend remembers of this work, since no scan may follow."""
    tx, note = ledger.tx, "an earlier run left it undone"
    known = {finding.address for finding in await tx.findings.open([target.name])}
    if new := sorted((await tx.memos.of_target(target.name)).keys() & set(addresses) - known):
        work = (Change.left_undone(address, note) for address in new)
        await tx.findings.add([Finding(0, target.name, it, Remedy.FIX, ledger.now) for it in work])
        await ledger.audit("drift_found", target.name, addresses=new)


async def record_mended(ledger: Ledger, target: Target, addresses: Collection[str]) -> None:
    """After a look at these alone. The rest stands as the last scan saw it, and keeps its time."""
    tx = ledger.tx
    known, status = await tx.findings.open([target.name]), await tx.statuses.get(target.name)
    mended = [each for each in known if each.kind is Kind.DRIFT and each.address in addresses]
    await _resolve(ledger, target, mended)
    if status.result is ScanResult.DRIFTED and mended == known:
        await tx.statuses.save(replace(status, result=ScanResult.CLEAN))


async def _resolve(ledger: Ledger, target: Target, gone: Sequence[Finding]) -> None:
    if not gone:
        return
    tx, held = ledger.tx, await suppressions.on(ledger.tx, target.name)
    await tx.findings.save([each.resolved(ledger.now) for each in gone])
    await tx.suppressions.remove(
        [it for each in gone if (it := held.get(each.address)) and it.sent]
    )
    await ledger.audit("drift_gone", target.name, addresses=[each.address for each in gone])


async def _still_held(
    ledger: Ledger, target: Target, seen: Mapping[str, Change], known: Mapping[str, Finding]
) -> dict[str, Suppression]:
    """Nobody muted a weakness that they hadn't seen."""
    held = await suppressions.on(ledger.tx, target.name)
    worse = [
        hold
        for address, hold in held.items()
        if address in seen and not set(seen[address].weakens) <= set(hold.despite)
    ]
    if worse:
        await suppressions.release(
            ledger, worse, "hold_outgrown", line("it weakens security in a new way")
        )
    kept = {address: hold for address, hold in held.items() if hold not in worse}
    for address, hold in kept.items():
        if hold.taken is not None and address in seen and seen[address].diffs != hold.taken:
            await ledger.tx.suppressions.save([replace(hold, taken=None)])
            if finding := known.get(address):
                await suppressions.tell(ledger, target.name, outdated(hold, finding.id), None)
    return kept


def _only(survey: Survey, addresses: Collection[str]) -> Survey:
    changes = tuple(each for each in survey.changes if each.address in addresses)
    return replace(
        survey,
        plan=replace(survey.plan, changes=changes) if survey.plan and changes else None,
        unmanaged=tuple(each for each in survey.unmanaged if each.address in addresses),
    )


def _unchanged(finding: Finding, change: Change) -> bool:
    return isinstance(finding.subject, Change) and finding.subject.has_effect_of(change)


async def _report_drift(
    ledger: Ledger, target: Target, survey: Survey, news: set[Remedy], resolved: list[Finding]
) -> None:
    if survey.plan and Remedy.OBSERVE in news:
        shown = set(survey.plan.addresses)
        found = await ledger.tx.findings.open([target.name], kinds=[Kind.DRIFT])
        numbers = [each.id for each in found if each.address in shown]
        notice = notices.observed(target, survey.plan, survey.symptoms, numbers)
        await _report(ledger, target, notice, thread.full_plan(survey.plan, target.name))
    elif (
        not survey.plan
        and not survey.error
        and not await ledger.tx.findings.open([target.name], limit=1, kinds=[Kind.DRIFT])
        and any(each.remedy is Remedy.OBSERVE for each in resolved)
    ):
        await ledger.send(target.environment, Outgoing(notices.drift_gone(target, survey)))
    if Remedy.NOTHING_TO_APPLY in news:
        details = "\n\n".join(plan_text.detail(each, past=True) for each in survey.unmanaged)
        whole = thread.document("In full", f"changes-{target.name}.txt", details)
        # One message a week is edited in silence, unless there is a new weakness to tell of.
        weaknesses = [(each.address, each.weakens) for each in survey.unmanaged if each.weakens]
        key = f"outside:{target.name}:{ledger.now:%G-%V}:{ledger.ctx.sign(weaknesses)[:12]}"
        await _report(ledger, target, notices.unmanaged(target, survey.unmanaged), whole, key)


async def _report(
    ledger: Ledger, target: Target, notice: Message, whole: Message, key: str = ""
) -> None:
    key = (
        key
        or f"report:{notice.title}:{(await ledger.tx.audit.head()).seq}:{ledger.now.isoformat()}"
    )
    await ledger.send(target.environment, Outgoing(notice, key))
    await ledger.send(target.environment, Outgoing(whole, parent=key))


async def record_failure(ledger: Ledger, target: Target, error: str, partly: bool = False) -> None:
    """The channel hears of the first failure only. Findings stay as they were last seen."""
    status = await ledger.tx.statuses.get(target.name)
    if status.result is not ScanResult.ERROR:
        await ledger.audit("scan_failed", target.name, note=error)
        await ledger.send(target.environment, Outgoing(notices.scan_failed(target, error, partly)))
    await ledger.tx.statuses.save(
        replace(status, result=ScanResult.ERROR, error=error, scanned_at=ledger.now)
    )
