"""Taking in alerts, from a webhook or a poll."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from driftgate_core.messages import notices
from driftgate_core.messages.outgoing import Outgoing
from driftgate_core.model.finding import Finding, FindingState
from driftgate_core.model.symptom import Kind, Symptom
from driftgate_core.model.target import ScanResult, TargetStatus
from driftgate_core.policy import offers
from driftgate_core.workflows import unwell
from driftgate_core.workflows.context import Context
from driftgate_core.workflows.ledger import Ledger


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
        gone, adopted = [], []
        for each in await tx.open_findings(None, kinds=[Kind.ALERT]):
            assert isinstance(each.subject, Symptom)
            if each.address not in present:
                gone += [each] * (each.subject.source == source)
            elif not each.subject.source:
                # No webhook will say when a silenced alert ends, so this source has to.
                adopted.append(replace(each, subject=replace(each.subject, source=source)))
        await tx.save_findings(adopted)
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
        await ledger.post(ledger.ctx.estate.channels_for(""), notice)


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
            # One with the same start may be a late copy, but a timed-out alert returns so too.
            if _is_older(alert, was):
                continue
        elif was and isinstance(was.subject, Symptom):
            known[was.target][was.address] = was
            alert = replace(alert, source=alert.source or was.subject.source)
            if _is_older(alert, was):
                alert = replace(alert, since=was.subject.since)
        target = offers.route(estate, alert.labels)
        seen[target.name if target else ""][alert.address] = alert
    for name in sorted({*seen, *known}):
        alerts = list(seen[name].values())
        await unwell.record(ledger, estate.targets.get(name), alerts, known[name].values())
