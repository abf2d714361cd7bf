"""Working out a report, and posting one as an environment's digest."""

from collections import Counter
from collections.abc import Collection
from datetime import datetime, timedelta
from statistics import median

from driftgate_core.messages import report as words
from driftgate_core.messages.message import Message, strong, text
from driftgate_core.messages.outgoing import Outgoing
from driftgate_core.model.estate import Environment
from driftgate_core.model.proposal import State
from driftgate_core.model.report import BreakGlassUse, RecurringFinding, Report
from driftgate_core.model.symptom import Kind
from driftgate_core.policy.schedule import last_due
from driftgate_core.ports.store import Reader
from driftgate_core.workflows.findings import suppressions
from driftgate_core.workflows.runtime.context import Context
from driftgate_core.workflows.runtime.ledger import Ledger

_AGES = {
    "under a day old": timedelta(days=1),
    "under a week old": timedelta(days=7),
    "under 30 days old": timedelta(days=30),
    "older": timedelta.max,
}


async def compile_report(
    reader: Reader, targets: Collection[str], now: datetime, span: timedelta
) -> Report:
    since = now - span
    open_now = await reader.findings.open(targets, kinds=[Kind.DRIFT])
    ages = Counter(
        next(n for n, most in _AGES.items() if now - it.opened_at < most) for it in open_now
    )
    held = await suppressions.across(reader, targets)
    lately = await reader.findings.changed_since(targets, since, kinds=[Kind.DRIFT])
    found = [each for each in lately if each.opened_at >= since]
    runs = await reader.proposals.started_since(targets, since)
    fixes = [each for each in runs if each.routine == "fix" and each.state.final]
    # A verified fix resolves its findings in the transaction that ends it.
    mended = {
        (it.target, address, it.ended_at)
        for it in fixes
        if it.state is State.VERIFIED
        for address in it.plan.addresses
    }
    waits = [
        (it.resolved_at - it.opened_at).total_seconds()
        for it in lately
        if it.resolved_at and (it.target, it.address, it.resolved_at) in mended
    ]
    times = Counter((each.target, each.address) for each in found)
    by_day = Counter(each.opened_at.date() for each in found)
    days = (since.date() + timedelta(days=n) for n in range((now.date() - since.date()).days + 1))
    return Report(
        since=since,
        until=now,
        open_by_age={name: ages[name] for name in _AGES},
        held=sum((each.target, each.address) in held for each in open_now),
        weakening=sum(bool(each.weakens) for each in open_now),
        fixes=dict(Counter(each.state.value for each in fixes)),
        time_to_fix=timedelta(seconds=median(waits)) if waits else None,
        offenders=tuple(RecurringFinding(*key, n) for key, n in times.most_common() if n > 1),
        break_glass=tuple(
            BreakGlassUse(it.at, it.actor, it.target or "", it.proposal or 0, it.detail["note"])
            for it in await reader.audit.events_since("break_glass", targets, since)
        ),
        found_by_day={day: by_day[day] for day in days},
    )


async def post_digest(ctx: Context, environment: Environment) -> None:
    digest, now = environment.digest, ctx.clock.now()
    if digest is None or (due := last_due(digest.cron, digest.timezone, now)) is None:
        return
    key = f"digest:{environment.name}:{due.timestamp()}"
    # It can take seconds, so no writer is kept waiting for it.
    async with ctx.store.read() as reader:
        if await reader.requests.count(key, due - timedelta(seconds=1)):
            return
        # From the last one's time, so that a late digest leaves no gap.
        span = digest.span + timedelta(minutes=(now - due) // timedelta(minutes=1))
        made = await compile_report(reader, ctx.estate.targets_in(environment.name), now, span)
    async with ctx.store.write() as tx:
        if not await tx.requests.add_if_new(key, now):
            return
        ledger = Ledger(ctx, tx)
        await ledger.send(
            environment.name, Outgoing(words.report(made, environment.name, ctx.estate), key)
        )
        if listed := words.every_break_glass(made):
            whole = Message(blocks=(text(strong("Every break-glass")),), attachment=listed)
            await ledger.send(environment.name, Outgoing(whole, parent=key))
