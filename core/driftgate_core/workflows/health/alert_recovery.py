"""Closing the alerts that have ended, unless they only gave way to others."""

from collections import defaultdict, deque
from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import datetime

from driftgate_core.messages import health, thread
from driftgate_core.model.finding import Finding, Remedy
from driftgate_core.model.proposal import NEXT, Proposal, State
from driftgate_core.model.symptom import Kind, Symptom
from driftgate_core.policy.escalation import LONGEST_HANDOVER, Firing, is_escalation
from driftgate_core.workflows.findings import health_findings
from driftgate_core.workflows.findings.alert_routing import target_of
from driftgate_core.workflows.runtime.ledger import Ledger, latest, load

_ENDED_WELL = (State.NOOP, State.VERIFIED)
_AWAITS_POLL = "the alert that it gave way to is closed, and it hasn't been polled since"


async def record(
    ledger: Ledger,
    ended: Sequence[Finding],
    opened: Collection[str],
    lingering: Sequence[Symptom] = (),
) -> None:
    """`opened` has the addresses of the new alerts, and `lingering` the pending and silenced."""
    if not (ended or opened or lingering):
        return
    # A webhook repeats itself. One that gave way earlier waits for its successor.
    ended = [each for each in ended if not each.gave_way_to]
    gone = {each.address for each in ended}
    every = await ledger.tx.findings.open(None, kinds=[Kind.ALERT])
    others = [each for each in every if each.address not in gone]
    quiet = Firing(_stand_in(ledger, alert) for alert in lingering)
    await _judge(ledger, ended, [], others, quiet)
    if opened or lingering:
        await _reopen(ledger, Firing(each for each in others if each.address in opened), quiet)


async def after_dismissal(ledger: Ledger, dismissed: Sequence[Finding]) -> None:
    """Judge again the alerts that gave way to these. Dismissing an escalation clears nothing."""
    by_address = {each.address: each for each in dismissed if each.kind is Kind.ALERT}
    if not by_address:
        return
    every = await ledger.tx.findings.open(None, kinds=[Kind.ALERT])
    kept, released = [], []
    for finding in (each for each in every if each.gave_way_to in by_address):
        successor = by_address[finding.gave_way_to]
        if is_escalation(successor, finding):
            why = f"{_gave_way(finding, successor)}, which was dismissed"
            kept.append(replace(finding, unseen=why))
        else:
            released.append(finding)
    await health_findings.save(ledger, kept)
    await _judge(ledger, [], released, every, Firing(()))


async def _judge(
    ledger: Ledger,
    ended: Sequence[Finding],
    released: Sequence[Finding],
    others: Sequence[Finding],
    quiet: Firing,
) -> None:
    """`released` gave way to an alert that is now closed. Each that recovers releases its own."""
    firing = Firing(each for each in others if not each.unseen)
    waiting = defaultdict(list)
    for finding in others:
        waiting[finding.gave_way_to].append(finding)
    judged, queue = [], deque([*ended, *released])
    while queue:
        finding = queue.popleft()
        # It ended a while ago, and may be pending again by now.
        if finding.gave_way_to and finding.polled_by(ledger.ctx.estate.alert_sources):
            judged.append(finding.not_seen(_AWAITS_POLL))
        elif replaced := _given_way(finding, ledger.now, firing, quiet):
            judged.append(replaced)
        else:
            judged.append(finding.seen_right(ledger.now))
            queue += waiting.pop(finding.address, [])
    await health_findings.save(ledger, judged)


def _stand_in(ledger: Ledger, alert: Symptom) -> Finding:
    since = min(alert.since or ledger.now, ledger.now)
    return Finding(0, target_of(ledger, alert), alert, Remedy.NOTHING_TO_APPLY, since)


def _gave_way(finding: Finding, successor: Finding) -> str:
    name = health.told_apart(successor.symptom, finding.symptom)
    return f"it gave way to {name}, F{successor.id}" if successor.id else f"it gave way to {name}"


def _given_way(
    finding: Finding, ended_at: datetime, firing: Firing, quiet: Firing
) -> Finding | None:
    """The finding as it stays open, if another alert has taken its place."""
    if cause := firing.not_evaluated.get(finding.name):
        return finding.not_seen(f"Grafana can't evaluate its rule ({cause.name}, F{cause.id})")
    if successor := firing.successor(finding, ended_at):
        why = _gave_way(finding, successor)
        return replace(finding.not_seen(why), gave_way_to=successor.address)
    # Only a poll will see a quiet one end, and it then judges this one again.
    if finding.listings and (successor := quiet.successor(finding, ended_at)):
        return finding.not_seen(f"{_gave_way(finding, successor)}, which is pending or silenced")
    return None


async def _reopen(ledger: Ledger, new: Firing, quiet: Firing) -> None:
    """An alert's end can arrive before the alert that takes its place."""
    tx, targets = ledger.tx, ["", *ledger.ctx.estate.targets]
    recent = await tx.findings.changed_since(targets, ledger.now - LONGEST_HANDOVER, [Kind.ALERT])
    newest = await tx.findings.latest_alerts({each.address for each in recent if each.recovered})
    reopened = [
        replaced
        for finding in newest.values()
        if finding.recovered and finding.resolved_at
        if (replaced := _given_way(finding.reopened(), finding.resolved_at, new, quiet))
    ]
    await health_findings.save(ledger, reopened)
    await health_findings.audit(ledger, "reopened", reopened)
    for target in {each.target for each in reopened}:
        await _correct_proposals(ledger, [each for each in reopened if each.target == target])


async def _correct_proposals(ledger: Ledger, findings: Sequence[Finding]) -> None:
    """Those that ended on the word that one of these had cleared. All are on one target."""
    tx, targets = ledger.tx, [findings[0].target]
    offered = {each.proposal for each in findings if each.proposal}
    candidates = [await latest(tx, await load(tx, number)) for number in sorted(offered)]
    # One that a person asked for isn't on the finding.
    candidates += await tx.proposals.latest(targets, *_ENDED_WELL)
    taken_cards = {each.card for each in await tx.proposals.in_state(*NEXT, targets=targets)}
    for proposal in {each.id: each for each in candidates}.values():
        cured, ended_at = {each.address for each in proposal.cured}, proposal.ended_at
        if proposal.state not in _ENDED_WELL or proposal.held or proposal.card in taken_cards:
            continue
        for finding in findings:
            if finding.address in cured and ended_at and ended_at >= finding.opened_at:
                await _correct(ledger, proposal, health.correction(finding))
                break


async def _correct(ledger: Ledger, proposal: Proposal, correction: str) -> None:
    before = "Nothing was run." if proposal.state is State.NOOP else proposal.note
    proposal = replace(proposal, note=f"{before} {correction}")
    await ledger.amend(proposal, "corrected", note=correction)
    result = thread.result(proposal, ledger.ctx.estate)
    await ledger.reply(proposal, result, f"result:{proposal.id}")
    if proposal.state is State.VERIFIED:
        await ledger.reply(proposal, health.not_fixed(proposal, correction), broadcast=True)
