"""Updating a target's findings to match its latest survey."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from driftgate_core.messages import notices, plan_text, thread
from driftgate_core.messages.message import Message, line
from driftgate_core.messages.outgoing import Outgoing
from driftgate_core.messages.suppressions import outdated
from driftgate_core.model.finding import Finding, Remedy
from driftgate_core.model.memo import LEFT_UNDONE, UNFINISHED
from driftgate_core.model.plan import Change
from driftgate_core.model.suppression import Suppression
from driftgate_core.model.survey import Gap, Seen, Survey
from driftgate_core.model.symptom import Kind
from driftgate_core.model.target import ScanResult, Target, TargetStatus
from driftgate_core.policy import pipeline
from driftgate_core.policy.suppressions import ignores_change, not_ignored
from driftgate_core.steps import in_steps
from driftgate_core.text import count
from driftgate_core.workflows.findings import (
    author_updates,
    authors,
    fights,
    grace,
    health_findings,
    pipeline_findings,
    questions,
    scan_incidents,
    suppressions,
)
from driftgate_core.workflows.findings.cloud_names import remember_names
from driftgate_core.workflows.runtime import dependencies
from driftgate_core.workflows.runtime.ledger import Ledger

_MOST_GAPS_KEPT = 20


async def record_survey(
    ledger: Ledger,
    target: Target,
    survey: Survey,
    recurring: Collection[Change] = (),
    kept: Collection[Change] = (),
    *,
    narrow: bool = False,
) -> ScanResult:
    """Open, update and resolve findings, and post the changes that no card will show.

    `kept` has the changes that a revert has just made. A `narrow` survey changes nothing that it
    doesn't speak of, and doesn't count as a scan.
    """
    tx = ledger.tx
    known = {
        finding.address: finding
        for finding in await tx.findings.open([target.name], kinds=[Kind.DRIFT])
    }
    await dependencies.remember(ledger, target.name, survey.links)
    await remember_names(ledger, target.name, survey.cloud_resources)
    survey = await grace.record(ledger, target, survey, reported=known)
    came_back = {change.fingerprint for change in recurring}

    def remedy(change: Change) -> Remedy:
        old = known.get(change.address)
        if target.observe_only:
            return Remedy.OBSERVE
        if pipeline.is_only_reported(target, change):
            return Remedy.PIPELINE
        reverted = {
            diff.path
            for revert in kept
            if revert.address == change.address
            for diff in revert.diffs
        }
        deleted = any(
            revert.address == change.address and revert.action.destroys for revert in kept
        )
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
        for change in not_ignored(target, survey.unmanaged)
    }
    seen |= {
        change.address: (change, remedy(change))
        async for change in in_steps(not_ignored(target, survey.changes))
    }
    suppressed = await _update_suppressions(
        ledger, target, {address: change for address, (change, _) in seen.items()}, known
    )

    opened: list[Finding] = []
    updated: list[Finding] = []
    new_remedies: set[Remedy] = set()
    async for address, (subject, new_remedy) in in_steps(seen.items()):
        old = known.get(address)
        if old is None:
            opened.append(Finding(0, target.name, subject, new_remedy, ledger.now))
        elif (old.subject, old.remedy, old.unseen) != (subject, new_remedy, ""):
            kept_on = old if _unchanged(old, subject) else replace(old, fought_by=())
            updated.append(replace(kept_on.seen_again(), subject=subject, remedy=new_remedy))
        same = old and _unchanged(old, subject) and old.remedy is new_remedy
        if address not in suppressed and not (same and old and old.weakens == subject.weakens):
            new_remedies.add(new_remedy)

    def in_scope(findings: Iterable[Finding]) -> list[Finding]:
        return [
            finding
            for finding in findings
            if not narrow or survey.says_of(finding.subject) is not Seen.NOT_AT_ALL
        ]

    unlisted = in_scope(finding for address, finding in known.items() if address not in seen)
    resolved = await _mark_unseen(ledger, target, survey, unlisted)
    await tx.findings.save(await fights.marked(ledger, target, updated))
    await tx.findings.add(await fights.marked(ledger, target, opened))
    if opened:
        await ledger.audit("drift_found", target.name, addresses=[each.address for each in opened])
    await _resolve(ledger, target, resolved)
    await authors.attribute(ledger, target, survey, known)

    status = await tx.statuses.get(target.name)
    if status.result is ScanResult.ERROR and not (survey.error or narrow):
        await ledger.audit("scan_recovered", target.name)
        await ledger.send(target.environment, Outgoing(notices.scan_recovered(target)))
    unsuppressed = {
        address: new_remedy
        for address, (_, new_remedy) in seen.items()
        if address not in suppressed
    }
    await _report_drift(ledger, target, _only(survey, unsuppressed), new_remedies, resolved)
    await questions.update(ledger, target.name, on_cards=False)
    # What was muted or snoozed gets no new notice when that ends, but is urgent again.
    no_fix = (Remedy.OBSERVE, Remedy.PIPELINE, Remedy.NOTHING_TO_APPLY)
    if weak := {at for at, each in unsuppressed.items() if each in no_fix and seen[at][0].weakens}:
        await scan_incidents.security_drift_reported(ledger, target, weak)
    offered = all(unsuppressed.get(each.address) is Remedy.FIX for each in survey.changes)
    on_card = Remedy.OBSERVE in new_remedies or (
        offered and survey.plan is not None and not survey.plan.is_known_as(status.declined)
    )
    symptoms = in_scope(await tx.findings.open([target.name], kinds=[Kind.SYMPTOM]))
    covered_symptoms = await _mark_unseen(ledger, target, survey, symptoms)
    await health_findings.record(
        ledger, target, survey.symptoms, covered_symptoms, survey.plan if on_card else None
    )

    if narrow:
        return await _record_narrow_result(ledger, status)
    if unseen := len(unlisted) - len(resolved) + len(symptoms) - len(covered_symptoms):
        survey = replace(survey, gaps=(Gap(count(unseen, "open finding")), *survey.gaps))
    status = replace(with_gaps(status, survey), observed_at=survey.observed_at or ledger.now)
    if survey.error:
        await tx.statuses.save(status)
        await record_failure(ledger, target, survey.error, partly=bool(survey.seen))
        return ScanResult.ERROR
    anything = await tx.findings.open([target.name], limit=1)
    result = ScanResult.DRIFTED if anything else ScanResult.CLEAN
    await record_success(ledger, target, replace(status, result=result), survey)
    return result


async def _record_narrow_result(ledger: Ledger, status: TargetStatus) -> ScanResult:
    """A narrow look can show that a target has drifted, but it takes a scan to call it clean."""
    tx = ledger.tx
    if await tx.findings.open([status.name], limit=1):
        if status.result is ScanResult.CLEAN:
            await tx.statuses.save(replace(status, result=ScanResult.DRIFTED))
        return ScanResult.DRIFTED
    if status.result is ScanResult.DRIFTED:
        await tx.statuses.save(replace(status, wanted=True))
    return ScanResult.CLEAN


async def record_success(
    ledger: Ledger, target: Target, status: TargetStatus, survey: Survey
) -> None:
    status = replace(status, error=None, failing_since=None, scanned_at=ledger.now)
    await ledger.tx.statuses.save(status)
    await scan_incidents.scan_worked(ledger, target, survey)


def with_gaps(status: TargetStatus, survey: Survey) -> TargetStatus:
    return replace(status, unchecked=len(survey.unchecked), gaps=survey.unchecked[:_MOST_GAPS_KEPT])


async def _mark_unseen(
    ledger: Ledger, target: Target, survey: Survey, findings: Sequence[Finding]
) -> list[Finding]:
    """Mark the findings that the survey didn't cover, which stay open, and return the others.

    A finding that the target now ignores counts as covered, since a person has decided that.
    """
    covered, marked = [], []
    for finding in findings:
        subject = finding.subject
        ignored = isinstance(subject, Change) and ignores_change(target.ignore, subject)
        seen, why = survey.says_of(subject), survey.why_unseen(subject)
        if finding.was_seen_on_other_infrastructure(target.identity) and seen is Seen.RIGHT:
            seen, why = Seen.NOT_AT_ALL, "the target's settings now point at something else"
        if ignored or seen is not Seen.NOT_AT_ALL:
            covered.append(finding)
        elif finding.unseen != why:
            marked.append(replace(finding, unseen=why))
    await health_findings.save(ledger, marked)
    return covered


async def record_undone(ledger: Ledger, target: Target, addresses: Collection[str] = ()) -> None:
    """Open findings for the work that a run left undone, since no scan may follow.

    That is the work at these addresses, and all that the backend remembers as unfinished.
    """
    tx = ledger.tx
    memos = await tx.memos.of_target(target.name)
    notes = {
        address: memo.data.get(UNFINISHED, LEFT_UNDONE)
        for address, memo in memos.items()
        if address in addresses or (UNFINISHED in memo.data and not memo.dismissed)
    }
    known = {finding.address for finding in await tx.findings.open([target.name])}
    if new := sorted(notes.keys() - known):
        work = (Change.left_undone(address, notes[address]) for address in new)
        await tx.findings.add(
            [Finding(0, target.name, change, Remedy.FIX, ledger.now) for change in work]
        )
        await ledger.audit("drift_found", target.name, addresses=new)
        status = await tx.statuses.get(target.name)
        result = ScanResult.DRIFTED if status.result is ScanResult.CLEAN else status.result
        # The scan checks whether it is still unfinished, and tells the channel.
        wanted = status.wanted or any(UNFINISHED in memos[address].data for address in new)
        await tx.statuses.save(replace(status, result=result, wanted=wanted))


async def record_fixed(ledger: Ledger, target: Target, addresses: Collection[str]) -> None:
    """Resolve the findings at these addresses, after a check of only those.

    Other findings, and the time of the last scan, stay as they are.
    """
    tx = ledger.tx
    known, status = await tx.findings.open([target.name]), await tx.statuses.get(target.name)
    fixed = [each for each in known if each.kind is Kind.DRIFT and each.address in addresses]
    await _resolve(ledger, target, fixed)
    if status.result is ScanResult.DRIFTED and fixed == known:
        await tx.statuses.save(replace(status, result=ScanResult.CLEAN))
    await questions.update(ledger, target.name, on_cards=False)


async def _resolve(ledger: Ledger, target: Target, gone: Sequence[Finding]) -> None:
    if not gone:
        return
    tx, suppressed = ledger.tx, await suppressions.on_target(ledger.tx, target.name)
    await tx.findings.save([each.resolved(ledger.now) for each in gone])
    ended = [suppressed[finding.address] for finding in gone if finding.address in suppressed]
    await tx.suppressions.remove([suppression for suppression in ended if suppression.sent])
    await ledger.audit("drift_gone", target.name, addresses=[each.address for each in gone])


async def _update_suppressions(
    ledger: Ledger, target: Target, seen: Mapping[str, Change], known: Mapping[str, Finding]
) -> dict[str, Suppression]:
    """End the suppressions whose drift weakens security in a new way, and return the rest."""
    suppressed = await suppressions.on_target(ledger.tx, target.name)
    worse = [
        suppression
        for address, suppression in suppressed.items()
        if address in seen and not set(seen[address].weakens) <= set(suppression.despite)
    ]
    if worse:
        await suppressions.release(
            ledger, worse, "hold_outgrown", line("it weakens security in a new way")
        )
    kept = {
        address: suppression
        for address, suppression in suppressed.items()
        if suppression not in worse
    }
    for address, suppression in kept.items():
        if (
            suppression.taken is not None
            and address in seen
            and seen[address].diffs != suppression.taken
        ):
            await ledger.tx.suppressions.save([replace(suppression, taken=None)])
            if finding := known.get(address):
                await suppressions.notify(
                    ledger, target.name, outdated(suppression, finding.id), None
                )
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
    ledger: Ledger,
    target: Target,
    survey: Survey,
    new_remedies: set[Remedy],
    resolved: list[Finding],
) -> None:
    if survey.plan and Remedy.OBSERVE in new_remedies:
        shown = set(survey.plan.addresses)
        found = await ledger.tx.findings.open([target.name], kinds=[Kind.DRIFT])
        numbers = [each.id for each in found if each.address in shown]
        notice = notices.observed(target, survey.plan, survey.symptoms, numbers)
        await _report(ledger, target, shown, notice, thread.full_plan(survey.plan, target.name))
    elif (
        not survey.plan
        and not survey.error
        and not await ledger.tx.findings.open([target.name], limit=1, kinds=[Kind.DRIFT])
        and any(each.remedy in (Remedy.OBSERVE, Remedy.PIPELINE) for each in resolved)
    ):
        await ledger.send(target.environment, Outgoing(notices.drift_gone(target, survey)))
    if Remedy.PIPELINE in new_remedies:
        await pipeline_findings.report_code(ledger, target)
    if Remedy.NOTHING_TO_APPLY in new_remedies:
        unmanaged = not_ignored(target, survey.unmanaged)
        details = "\n\n".join(plan_text.detail(each, past=True) for each in unmanaged)
        whole = thread.document("In full", f"changes-{target.name}.txt", details)
        # Each week has one message, which is edited. Only a new weakness posts another.
        weaknesses = [(each.address, each.weakens) for each in unmanaged if each.weakens]
        key = f"outside:{target.name}:{ledger.now:%G-%V}:{ledger.ctx.sign(weaknesses)[:12]}"
        shown = {change.address for change in unmanaged}
        await _report(ledger, target, shown, notices.unmanaged(target, unmanaged), whole, key)


async def _report(
    ledger: Ledger,
    target: Target,
    shown: Collection[str],
    notice: Message,
    whole: Message,
    key: str = "",
) -> None:
    key = (
        key
        or f"report:{notice.title}:{(await ledger.tx.audit.head()).seq}:{ledger.now.isoformat()}"
    )
    with_authors = await author_updates.on_notice(ledger, target, shown, notice, key)
    await ledger.send(target.environment, Outgoing(with_authors, key))
    await ledger.send(target.environment, Outgoing(whole, parent=key))
    await scan_incidents.security_drift_reported(ledger, target, shown, key, notice.blocks[:2])


async def record_failure(ledger: Ledger, target: Target, error: str, partly: bool = False) -> None:
    """Record a failed scan. Only the first failure is posted, and findings stay as they are."""
    status = await ledger.tx.statuses.get(target.name)
    if status.result is not ScanResult.ERROR:
        await ledger.audit("scan_failed", target.name, note=error)
        await ledger.send(target.environment, Outgoing(notices.scan_failed(target, error, partly)))
    status = replace(status, result=ScanResult.ERROR, error=error, scanned_at=ledger.now)
    await scan_incidents.scan_failed(ledger, target, status)
