"""Taking in alerts, from a webhook or a poll."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import timedelta

from driftgate_core.messages import notices
from driftgate_core.messages.outgoing import Outgoing
from driftgate_core.model.finding import Finding, FindingState
from driftgate_core.model.symptom import Kind, Symptom
from driftgate_core.model.target import ScanResult, TargetStatus
from driftgate_core.policy import offers
from driftgate_core.workflows import unwell
from driftgate_core.workflows.context import Context
from driftgate_core.workflows.ledger import Ledger

# A firing alert that arrives this soon after its own resolution was overtaken on the way.
_LATE = timedelta(minutes=1)


def _began(finding: Finding) -> object:
    return finding.subject.since if isinstance(finding.subject, Symptom) else None


def _is_older(alert: Symptom, finding: Finding) -> bool:
    known = finding.subject
    return isinstance(known, Symptom) and bool(
        alert.since and known.since and alert.since < known.since
    )


async def receive(ctx: Context, firing: Sequence[Symptom], resolved: Sequence[Symptom]) -> None:
    """When this returns, all of it is stored."""
    async with ctx.store.write() as tx:
        ledger = Ledger(ctx, tx)
        latest = await tx.latest_findings({each.address for each in (*firing, *resolved)})
        gone = [
            old
            for alert in resolved
            if (old := latest.get(alert.address)) and not _is_older(alert, old)
        ]
        await _record(ledger, firing, gone, latest)


async def polled(
    ctx: Context, source: str, firing: Sequence[Symptom], lingering: Collection[str]
) -> None:
    """`lingering` has the addresses of silenced or pending alerts: no news, and not clear."""
    async with ctx.store.write() as tx:
        ledger = Ledger(ctx, tx)
        present = {*lingering, *(each.address for each in firing)}
        gone = [
            each
            for each in await tx.open_findings(None, kinds=[Kind.ALERT])
            if isinstance(each.subject, Symptom)
            and each.subject.source == source
            and each.address not in present
        ]
        latest = await tx.latest_findings({each.address for each in firing})
        await _record(ledger, firing, gone, latest)
        await _note_source(ledger, source, None)


async def poll_failed(ctx: Context, source: str, error: str) -> None:
    """Its alerts stay as they were, since nobody has seen them clear."""
    async with ctx.store.write() as tx:
        await _note_source(Ledger(ctx, tx), source, error)


async def _note_source(ledger: Ledger, source: str, error: str | None) -> None:
    name = source_status(source)
    was = (await ledger.tx.status(name)).error
    result = ScanResult.ERROR if error else ScanResult.CLEAN
    await ledger.tx.save_status(TargetStatus(name, result, ledger.now, error))
    if bool(error) != bool(was):
        await ledger.audit("poll_failed" if error else "poll_recovered", None, note=error or source)
        notice = Outgoing(notices.alert_source(source, error))
        await ledger.tx.send(ledger.ctx.estate.channels_for(""), notice)


def source_status(source: str) -> str:
    """The name that a source's status is kept under, which no target can have."""
    return f"alerts from {source}"


async def _record(
    ledger: Ledger, firing: Sequence[Symptom], gone: Sequence[Finding], latest: dict[str, Finding]
) -> None:
    estate = ledger.ctx.estate
    seen: defaultdict[str, dict[str, Symptom]] = defaultdict(dict)
    known: defaultdict[str, dict[str, Finding]] = defaultdict(dict)
    for old in gone:
        if old.state is FindingState.OPEN:
            known[old.target][old.address] = old
    for alert in firing:
        was = latest.get(alert.address)
        if was and was.resolved_at:
            same = alert.since is not None and alert.since == _began(was)
            if _is_older(alert, was) or (same and ledger.now - was.resolved_at < _LATE):
                continue
        elif was:
            known[was.target][was.address] = was
            if _is_older(alert, was) and isinstance(was.subject, Symptom):
                alert = replace(alert, since=was.subject.since)
        target = offers.route(estate, alert.labels)
        seen[target.name if target else ""][alert.address] = alert
    for name in sorted({*seen, *known}):
        alerts = list(seen[name].values())
        await unwell.record(ledger, estate.targets.get(name), alerts, known[name].values())
