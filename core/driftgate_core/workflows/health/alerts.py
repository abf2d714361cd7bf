"""Taking in alerts, from a webhook or a poll."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

from driftgate_core.messages import notices
from driftgate_core.messages.outgoing import Outgoing
from driftgate_core.model.alert import Listing, Poll, Resolution
from driftgate_core.model.finding import Finding, FindingState
from driftgate_core.model.severity import is_critical
from driftgate_core.model.symptom import Symptom
from driftgate_core.model.target import ScanResult, TargetStatus
from driftgate_core.policy.alert_succession import Firing
from driftgate_core.workflows.findings import health_findings
from driftgate_core.workflows.findings.alert_routing import (
    move_suppressions,
    source_status,
    target_of,
)
from driftgate_core.workflows.health import alert_recovery
from driftgate_core.workflows.runtime.batches import BATCH, in_batches
from driftgate_core.workflows.runtime.context import Context
from driftgate_core.workflows.runtime.ledger import Ledger

# Alertmanager's API cuts times to milliseconds, and its webhook doesn't.
_SAME_MOMENT = timedelta(milliseconds=2)
TIMED_OUT = "it timed out in Alertmanager, as its sender stopped sending it"


def _is_older(alert: Symptom, finding: Finding) -> bool:
    known = finding.symptom.since
    return bool(alert.since and known and alert.since < known)


def _critical_first(alerts: Sequence[Symptom]) -> list[Symptom]:
    """Sort for batches, so that a page needn't wait for the rest of a storm to be stored."""
    if len(alerts) <= BATCH:
        return list(alerts)
    return sorted(alerts, key=lambda alert: not is_critical(alert))


async def receive(ctx: Context, firing: Sequence[Symptom], resolved: Sequence[Resolution]) -> None:
    """Record a webhook's alerts. When this returns, all of them are stored.

    If it fails, some batches may be. The sender repeats them, which changes nothing.
    """
    still = {each.address for each in firing}
    ends = {each.alert.address: each for each in resolved if each.alert.address not in still}
    items: list[Symptom | Resolution] = [*_critical_first(firing), *ends.values()]
    for batch in in_batches(items):
        async with ctx.store.write() as tx:
            ledger = Ledger(ctx, tx)
            opened = await _record_firing(ledger, [e for e in batch if isinstance(e, Symptom)])
            ended = await _ended(ledger, [e for e in batch if isinstance(e, Resolution)])
            await alert_recovery.record(ledger, ended, opened, Firing(()))


async def _ended(ledger: Ledger, resolved: Sequence[Resolution]) -> list[Finding]:
    """Return the findings that these resolutions end. Those that they put in doubt are saved."""
    resolutions = {resolution.alert.address: resolution for resolution in resolved}
    ended, unseen = [], []
    for address, old in (await ledger.tx.findings.latest_alerts(resolutions)).items():
        resolution = resolutions[address]
        listings = old.polled_by(ledger.ctx.estate.alert_sources).values()
        if old.state is not FindingState.OPEN or _is_older(resolution.alert, old):
            continue
        if resolution.gave_up:
            # A poll would take the sender's giving up for a recovery.
            unseen.append(old.unlisted().not_seen(resolution.gave_up))
        elif any(_timed_out(resolution, each) for each in listings):
            unseen.append(old.not_seen(TIMED_OUT))
        # Where its rule is known, the next poll has better evidence than this.
        elif not any(each.rule for each in listings):
            ended.append(old)
    await health_findings.save(ledger, unseen)
    return ended


def _timed_out(resolution: Resolution, listing: Listing) -> bool:
    """Whether the alert only expired. Alertmanager calls an alert resolved when it expires, too."""
    ended, expires = resolution.ended_at, listing.expires_at
    return bool(ended and expires and abs(ended - expires) <= _SAME_MOMENT)


async def polled(ctx: Context, source: str, poll: Poll) -> None:
    await _record_poll(ctx, source, poll, None)


async def poll_failed(ctx: Context, source: str, error: str) -> None:
    """Record that a source can't be read.

    Its alerts stay open, since nobody has seen them clear.
    """
    nothing = Poll((), (), {}, lambda *_: f"the alerts of {source} can't be read")
    await _record_poll(ctx, source, nothing, error)


async def _record_poll(ctx: Context, source: str, poll: Poll, error: str | None) -> None:
    """Record what fires, and then judge the other open alerts, which that may have replaced."""
    inactive = await asyncio.to_thread(alert_recovery.as_inactive, ctx, poll.silenced_or_pending)
    firing = {alert.address: alert for alert in _critical_first(poll.firing)}
    async with ctx.store.read() as reader:
        known = await reader.findings.alert_addresses(ctx.clock.now())
    for batch in in_batches([*firing, *sorted(known - firing.keys())]):
        async with ctx.store.write() as tx:
            ledger = Ledger(ctx, tx)
            opened = await _record_firing(
                ledger, [firing[each] for each in batch if each in firing]
            )
            ended = await _record_listings(ledger, source, poll, batch)
            await alert_recovery.record(ledger, ended, opened, inactive)
    async with ctx.store.write() as tx:
        if inactive.findings:
            await alert_recovery.reopen(Ledger(ctx, tx), Firing(()), inactive)
        await _record_source_status(Ledger(ctx, tx), source, error)


async def _record_listings(
    ledger: Ledger, source: str, poll: Poll, addresses: Sequence[str]
) -> list[Finding]:
    """Save what the poll says of these alerts, if they are open, and return those that ended."""
    saved_only: list[Finding] = []
    redrawn: list[Finding] = []
    ended = []
    latest = (await ledger.tx.findings.latest_alerts(addresses)).values()
    for old in (each for each in latest if each.state is FindingState.OPEN):
        earlier = old.listed_by.get(source)
        if listing := poll.listings.get(old.address):
            # This takes over a webhook's alert too. No webhook says when a silenced one ends.
            listing = replace(listing, server=poll.server).after(earlier)
            new = old.with_listing(source, listing).seen_again()
        elif earlier is None:
            continue
        else:
            doubt = poll.doubt(old.symptom, earlier)
            if poll.server and not earlier.is_from(poll.server):
                doubt = f"{source} now polls another server than the one that listed it"
            expires_at = earlier.expires_at if doubt else None
            absent = replace(earlier, current=False, expires_at=expires_at)
            new = old.with_listing(source, replace(absent, server=earlier.server or poll.server))
            listings = new.polled_by(ledger.ctx.estate.alert_sources)
            undecided = not old.gave_way_to and not any(
                polled.current for polled in listings.values()
            )
            if undecided and not doubt:
                ended.append(new)
                continue
            # Of several sources, one gives the reason, or they would overwrite each other's.
            if undecided and (not old.unseen or source == min(listings, default=source)):
                new = new.not_seen(doubt)
        if new != old:
            (saved_only if new.unseen == old.unseen else redrawn).append(new)
    await ledger.tx.findings.save(saved_only)
    await health_findings.save(ledger, redrawn)
    return ended


async def _record_source_status(ledger: Ledger, source: str, error: str | None) -> None:
    name = source_status(source)
    was = (await ledger.tx.statuses.get(name)).error
    result = ScanResult.ERROR if error else ScanResult.CLEAN
    await ledger.tx.statuses.save(TargetStatus(name, result, ledger.now, error))
    if bool(error) != bool(was):
        await ledger.audit("poll_failed" if error else "poll_recovered", None, note=error or source)
        notice = Outgoing(notices.alert_source(source, error))
        await ledger.post(ledger.ctx.estate.channels_for(""), notice)


async def _record_firing(ledger: Ledger, firing: Sequence[Symptom]) -> set[str]:
    """Record the firing alerts, and return the addresses of the new ones."""
    latest = await ledger.tx.findings.latest_alerts({each.address for each in firing})
    seen: defaultdict[str, dict[str, Symptom]] = defaultdict(dict)
    known: defaultdict[str, dict[str, Finding]] = defaultdict(dict)
    opened, moved = set(), {}
    for alert in firing:
        was, name = latest.get(alert.address), target_of(ledger.ctx, alert)
        if was and was.state is FindingState.OPEN:
            known[name][was.address] = was
            # Prometheus's own list has no generatorURL, so a poll keeps the webhook's.
            alert = replace(alert, links=was.symptom.links | alert.links)
            if _is_older(alert, was):
                alert = replace(alert, since=was.symptom.since)
        # One with the same start may be a late copy, but a timed-out alert returns so too.
        elif was and _is_older(alert, was):
            continue
        else:
            opened.add(alert.address)
        if was and was.target != name:
            moved[was.target, was.address] = name
        seen[name][alert.address] = alert
    await move_suppressions(ledger, moved)
    targets = ledger.ctx.estate.targets
    observations = [
        health_findings.Observation(
            targets.get(name), list(seen[name].values()), known[name].values()
        )
        for name in sorted(seen)
    ]
    await health_findings.record_all(ledger, observations)
    return opened
