"""The content of `/metrics`. Nearly all of it comes from the database, so replicas agree."""

import asyncio
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import datetime
from types import SimpleNamespace
from typing import Any

from prometheus_client import generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)

from driftgate_adapters.store.database import SqlStore, SqlTransaction
from driftgate_adapters.store.metrics import WAIT_BUCKETS, WAITED
from driftgate_core.messages.outgoing import ChannelStatus
from driftgate_core.model.hint import EventOutcome
from driftgate_core.model.proposal import NEXT, State
from driftgate_core.model.symptom import Kind
from driftgate_core.model.target import ScanResult, TargetStatus
from driftgate_core.policy.schedule import is_overdue, scan_delay
from driftgate_core.workflows.runtime import presence
from driftgate_core.workflows.runtime.context import Context

# A metric's values, by the tuple of their label values.
_Series = Mapping[Any, float]


def gauge(name: str, description: str, labels: str, series: _Series) -> Metric:
    family = GaugeMetricFamily(f"driftgate_{name}", description, labels=labels.split())
    for key, value in series.items():
        family.add_metric(key, value)
    return family


def render(families: Iterable[Metric]) -> bytes:
    return generate_latest(SimpleNamespace(collect=lambda: families))


async def collect(ctx: Context, store: SqlStore) -> list[Metric]:
    async with store.read() as tx:
        return [
            *await _targets(ctx, tx),
            *await _environments(ctx, tx),
            *await _runs(ctx, tx),
            *await _events(ctx, tx),
            *_outbox(ctx, await tx.outbox.channel_statuses()),
        ]


async def _targets(ctx: Context, tx: SqlTransaction) -> list[Metric]:
    targets = ctx.estate.targets
    known, counts = await tx.statuses.all(), await tx.metrics.findings_by_kind()
    held = {each.target for each in await tx.proposals.locking(targets) if each.state.final}
    removed = await tx.configuration.targets(only_removed=True)
    held.update(*(removed[name].successors for name in held & removed.keys()))
    since = await presence.scanning_since(ctx, tx)
    # With many targets this takes too long for the event loop.
    return await asyncio.to_thread(_target_gauges, ctx, since, known, counts, held)


def _target_gauges(
    ctx: Context,
    scanning_since: Mapping[str, datetime],
    known: Mapping[str, TargetStatus],
    counts: Mapping[tuple[str, str], int],
    held: Collection[str],
) -> list[Metric]:
    now, targets = ctx.clock.now(), ctx.estate.targets
    statuses = {
        (target.environment, name): known.get(name) or TargetStatus(name)
        for name, target in targets.items()
    }
    # Drift is always there, so that a graph of it comes down to zero.
    found = {(*key, Kind.DRIFT.value): 0 for key in statuses} | {
        (targets[name].environment if name else "", name, kind): number
        for (name, kind), number in counts.items()
        if name in targets or not name
    }
    ages = {
        key: (now - status.scanned_at).total_seconds()
        for key, status in statuses.items()
        if status.scanned_at
    }
    delays = {
        key: scan_delay(targets[status.name], status, now, scanning_since)
        for key, status in statuses.items()
    }
    late = {key: delay.total_seconds() for key, delay in delays.items()}
    overdue = {(environment,): 0 for environment, _ in late}
    for (environment, _), delay in delays.items():
        overdue[environment,] += is_overdue(delay)
    failing = {key: status.result is ScanResult.ERROR for key, status in statuses.items()}
    labels = "environment target"
    return [
        gauge("open_findings", "Findings that are open.", f"{labels} kind", found),
        gauge("scan_age_seconds", "Time since the last scan.", labels, ages),
        gauge("scan_overdue_seconds", "How late the next scan is.", labels, late),
        gauge("scans_overdue", "Targets whose scan is overdue.", "environment", overdue),
        gauge("scan_failing", "Whether the last scan failed.", labels, failing),
        gauge(
            "target_held",
            "Whether the target is held after an interrupted run.",
            labels,
            {key: key[1] in held for key in statuses},
        ),
    ]


async def _environments(ctx: Context, tx: SqlTransaction) -> list[Metric]:
    estate, roles = ctx.estate, await presence.count_roles(ctx, tx)
    names = sorted({each.environment for each in estate.targets.values()})

    totals = Counter[tuple[str, str]]()
    for (name, state), number in (await tx.metrics.live_proposals()).items():
        if target := estate.targets.get(name):
            totals[target.environment, state] += number
    live = {(name, state.value): totals[name, state] for state in sorted(NEXT) for name in names}
    workers = {(name,): roles[presence.working(name)] for name in names}
    return [
        gauge("proposals", "Proposals that haven't ended.", "environment state", live),
        gauge("workers", "Servers that run the environment's tools.", "environment", workers),
    ]


async def _runs(ctx: Context, tx: SqlTransaction) -> list[Metric]:
    targets = ctx.estate.targets
    totals = {name: Counter[str]() for name in {each.environment for each in targets.values()}}
    for name, counts in (await tx.metrics.runs()).items():
        if target := targets.get(name):
            totals[target.environment].update(counts)
    runs = CounterMetricFamily(
        "driftgate_runs", "Runs that have ended.", labels=["environment", "outcome"]
    )
    description = "Time from a proposal to the approval that let it run."
    waits = HistogramMetricFamily("driftgate_approval_seconds", description, labels=["environment"])
    for environment, counts in sorted(totals.items()):
        for state in sorted(NEXT[State.RUNNING]):
            runs.add_metric([environment, state.value], counts[state])
        if WAITED in counts:
            buckets = [(bound, counts[bound]) for bound in WAIT_BUCKETS]
            waits.add_metric([environment], buckets, counts[WAITED])
    return [runs, waits]


async def _events(ctx: Context, tx: SqlTransaction) -> list[Metric]:
    events = CounterMetricFamily(
        "driftgate_events", "Cloud events that were received.", labels=["outcome"]
    )
    totals = await tx.cloud_events.totals()
    for outcome in EventOutcome:
        events.add_metric([outcome.value], totals.get(outcome, 0))
    now, targets = ctx.clock.now(), ctx.estate.targets
    ages = {(target.environment,): 0.0 for target in targets.values()}
    for name, backlog in (await tx.hints.backlogs()).items():
        if name in targets:
            key = (targets[name].environment,)
            ages[key] = max(ages[key], (now - backlog.first_received).total_seconds())
    description = "How long the oldest event has waited for a look."
    return [events, gauge("event_lag_seconds", description, "environment", ages)]


def _outbox(ctx: Context, statuses: Iterable[ChannelStatus]) -> Iterator[Metric]:
    known, now = {each.name: each for each in statuses}, ctx.clock.now()
    routed = (name for each in ctx.estate.environments.values() for name in each.destinations)
    channels = {(name,): known.get(name) or ChannelStatus(name) for name in routed}
    waiting = {key: status.waiting for key, status in channels.items()}
    lag = {key: (now - (status.since or now)).total_seconds() for key, status in channels.items()}
    yield gauge("outbox_messages", "Messages waiting to be sent.", "channel", waiting)
    yield gauge("outbox_lag_seconds", "How long the oldest has waited.", "channel", lag)
