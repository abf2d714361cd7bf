"""Compiling reports, and posting an environment's scheduled report."""

from collections import Counter
from collections.abc import Collection, Iterable
from datetime import date, datetime, timedelta
from statistics import median

from driftgate_core.messages import report as report_text
from driftgate_core.messages import severities
from driftgate_core.messages.message import Message, strong, text
from driftgate_core.messages.outgoing import Outgoing
from driftgate_core.model.estate import Environment
from driftgate_core.model.proposal import Proposal, State
from driftgate_core.model.report import (
    AlertSummary,
    BreakGlassUse,
    NoisyAlert,
    RecurringFinding,
    Report,
)
from driftgate_core.model.symptom import Kind
from driftgate_core.policy.schedule import last_due
from driftgate_core.ports.store import Reader
from driftgate_core.workflows.findings import suppressions
from driftgate_core.workflows.notify.drift_origins import DriftOrigins
from driftgate_core.workflows.runtime.context import Context
from driftgate_core.workflows.runtime.ledger import Ledger

_MOST_NOISY = 5
_AGES = {
    "under a day old": timedelta(days=1),
    "under a week old": timedelta(days=7),
    "under 30 days old": timedelta(days=30),
    "older": timedelta.max,
}


def _age(age: timedelta) -> str:
    return next(name for name, most in _AGES.items() if age < most)


async def compile_report(
    reader: Reader, targets: Collection[str], now: datetime, span: timedelta
) -> Report:
    since = now - span
    suppressed = await suppressions.by_target_and_address(reader, targets)
    runs = await reader.proposals.started_since(targets, since)
    fixes = [each for each in runs if each.routine == "fix" and each.state.final]
    # A verified fix resolves its findings in the transaction that ends it.
    fixed = {
        (proposal.target, address, proposal.ended_at)
        for proposal in fixes
        if proposal.state is State.VERIFIED
        for address in proposal.plan.addresses
    }
    ages, times, by_day = Counter[str](), Counter[tuple[str, str]](), Counter[date]()
    origins, waits = DriftOrigins(), list[float]()
    held = weakening = 0
    async for finding in reader.findings.drift_records(targets, since):
        where = finding.target, finding.address
        if finding.resolved_at is None:
            ages[_age(now - finding.opened_at)] += 1
            held += where in suppressed
            weakening += finding.weakens
        elif (*where, finding.resolved_at) in fixed:
            waits.append((finding.resolved_at - finding.opened_at).total_seconds())
        if finding.opened_at >= since:
            times[where] += 1
            by_day[finding.opened_at.date()] += 1
            origins.add(finding)
    days = (since.date() + timedelta(days=n) for n in range((now.date() - since.date()).days + 1))
    return Report(
        since=since,
        until=now,
        open_by_age={name: ages[name] for name in _AGES},
        held=held,
        weakening=weakening,
        fixes=dict(Counter(each.state.value for each in fixes)),
        time_to_fix=timedelta(seconds=median(waits)) if waits else None,
        offenders=tuple(RecurringFinding(*key, n) for key, n in times.most_common() if n > 1),
        break_glass=tuple(
            BreakGlassUse(
                event.at, event.actor, event.target or "", event.proposal or 0, event.detail["note"]
            )
            for event in await reader.audit.events_since("break_glass", targets, since)
        ),
        found_by_day={day: by_day[day] for day in days},
        alerts=await _alerts(reader, targets, since),
        runbooks=_runbooks(runs),
        by_author=origins.by_author(),
        by_via=origins.by_via(),
        time_to_detect=origins.time_to_detect(),
    )


async def _alerts(reader: Reader, targets: Collection[str], since: datetime) -> AlertSummary:
    recent = await reader.findings.changed_since(targets, since, kinds=[Kind.ALERT])
    fired = [each for each in recent if each.opened_at >= since]
    waits = [
        (alert.resolved_at - alert.opened_at).total_seconds()
        for alert in recent
        if alert.resolved_at and alert.recovered
    ]
    noisiest = (
        NoisyAlert(name, times, tuple(sorted({each.target for each in fired if each.name == name})))
        for name, times in Counter(each.name for each in fired).most_common(_MOST_NOISY)
        if times > 1
    )
    return AlertSummary(
        fired=len(fired),
        by_severity=severities.tally(each.symptom for each in fired),
        open=len(await reader.findings.open(targets, kinds=[Kind.ALERT])),
        time_to_clear=timedelta(seconds=median(waits)) if waits else None,
        noisiest=tuple(noisiest),
    )


def _runbooks(runs: Iterable[Proposal]) -> dict[str, dict[str, int]]:
    outcomes: dict[str, Counter[str]] = {}
    for run in runs:
        if run.plan.script and not run.reverts and run.state.final:
            outcomes.setdefault(run.routine, Counter())[run.state.value] += 1
    return {name: dict(counts) for name, counts in outcomes.items()}


async def post_report(ctx: Context, environment: Environment) -> None:
    schedule, now = environment.digest, ctx.clock.now()
    if schedule is None or (due := last_due(schedule.cron, schedule.timezone, now)) is None:
        return
    key = f"digest:{environment.name}:{due.timestamp()}"
    # It can take seconds, so no writer is kept waiting for it.
    async with ctx.store.read() as reader:
        if await reader.requests.count(key, due - timedelta(seconds=1)):
            return
        # From the last one's time, so that a late report leaves no gap.
        span = schedule.span + timedelta(minutes=(now - due) // timedelta(minutes=1))
        unrouted = [""] if environment.name in ctx.estate.unrouted_alerts_to else []
        names = [*ctx.estate.targets_in(environment.name), *unrouted]
        report = await compile_report(reader, names, now, span)
    async with ctx.store.write() as tx:
        if not await tx.requests.add_if_new(key, now):
            return
        ledger = Ledger(ctx, tx)
        await ledger.send(
            environment.name,
            Outgoing(report_text.report(report, environment.name, ctx.estate), key),
        )
        if listed := report_text.every_break_glass(report):
            whole = Message(blocks=(text(strong("Every break-glass")),), attachment=listed)
            await ledger.send(environment.name, Outgoing(whole, parent=key))
