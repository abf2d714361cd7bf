"""Compiling reports, and posting an environment's scheduled report."""

from collections import Counter
from collections.abc import Collection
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
from driftgate_core.steps import in_steps
from driftgate_core.workflows.findings import suppressions
from driftgate_core.workflows.notify.drift_origins import DriftOrigins
from driftgate_core.workflows.runtime import retention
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


class _Runs:
    """Counts finished runs by the state that each ended in."""

    def __init__(self) -> None:
        self.fixes = Counter[str]()
        self.runbooks: dict[str, Counter[str]] = {}
        # The target, address and time of each verified fix, which resolves its findings as it ends.
        self.fixed = set[tuple[str, str, datetime | None]]()

    def add(self, run: Proposal) -> None:
        if not run.state.final:
            return
        if run.routine == "fix":
            self.fixes[run.state.value] += 1
            if run.state is State.VERIFIED:
                self.fixed |= {(run.target, each, run.ended_at) for each in run.plan.addresses}
        if run.plan.script and not run.reverts:
            self.runbooks.setdefault(run.routine, Counter())[run.state.value] += 1


async def compile_report(
    reader: Reader, targets: Collection[str], now: datetime, span: timedelta
) -> Report:
    since = now - span
    suppressed = await suppressions.by_target_and_address(reader, targets)
    runs = _Runs()
    async for run in reader.proposals.each_started_since(targets, since):
        runs.add(run)
    ages, times, by_day = Counter[str](), Counter[tuple[str, str]](), Counter[date]()
    origins, waits = DriftOrigins(), list[float]()
    held = weakening = 0
    async for finding in reader.findings.drift_records(targets, since):
        where = finding.target, finding.address
        if finding.resolved_at is None:
            ages[_age(now - finding.opened_at)] += 1
            held += where in suppressed
            weakening += finding.weakens
        elif (*where, finding.resolved_at) in runs.fixed:
            waits.append((finding.resolved_at - finding.opened_at).total_seconds())
        if finding.opened_at >= since:
            times[where] += 1
            by_day[finding.opened_at.date()] += 1
            origins.add(finding)
    recurring = [RecurringFinding(*key, n) async for key, n in in_steps(times.items()) if n > 1]
    days = (since.date() + timedelta(days=n) for n in range((now.date() - since.date()).days + 1))
    return Report(
        since=since,
        until=now,
        open_by_age={name: ages[name] for name in _AGES},
        held=held,
        weakening=weakening,
        fixes=dict(runs.fixes),
        time_to_fix=timedelta(seconds=median(waits)) if waits else None,
        offenders=tuple(sorted(recurring, key=lambda each: -each.times)),
        break_glass=tuple(
            BreakGlassUse(
                event.at, event.actor, event.target or "", event.proposal or 0, event.detail["note"]
            )
            for event in await reader.audit.events_since("break_glass", targets, since)
        ),
        found_by_day={day: by_day[day] for day in days},
        alerts=await _alerts(reader, targets, since),
        runbooks={name: dict(counts) for name, counts in runs.runbooks.items()},
        by_author=origins.by_author(),
        by_via=origins.by_via(),
        time_to_detect=origins.time_to_detect(),
        pruned_before=await retention.pruned_before(reader, since),
    )


async def _alerts(reader: Reader, targets: Collection[str], since: datetime) -> AlertSummary:
    fired, by_severity, still_open = Counter[str](), Counter[tuple[int, str]](), 0
    fired_on: dict[str, set[str]] = {}
    waits = []
    async for alert in reader.finding_search.open_or_since(targets, since, [Kind.ALERT]):
        if alert.opened_at >= since:
            fired[alert.name] += 1
            fired_on.setdefault(alert.name, set()).add(alert.target)
            by_severity[severities.order(alert.symptom), severities.word(alert.symptom)] += 1
        if alert.resolved_at is None:
            still_open += 1
        elif alert.recovered:
            waits.append((alert.resolved_at - alert.opened_at).total_seconds())
    noisiest = (
        NoisyAlert(name, times, tuple(sorted(fired_on[name])))
        for name, times in fired.most_common(_MOST_NOISY)
        if times > 1
    )
    return AlertSummary(
        fired=fired.total(),
        by_severity={word: times for (_, word), times in sorted(by_severity.items()) if word},
        open=still_open,
        time_to_clear=timedelta(seconds=median(waits)) if waits else None,
        noisiest=tuple(noisiest),
    )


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
