"""Closing the alerts that have ended, unless another alert has replaced them."""

from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from datetime import datetime

from driftgate_core.messages import health, incidents, thread
from driftgate_core.model.finding import Finding, FindingState, Remedy
from driftgate_core.model.proposal import NEXT, Proposal, State
from driftgate_core.model.symptom import Kind, Symptom
from driftgate_core.policy.alert_succession import LONGEST_HANDOVER, Firing, is_escalation
from driftgate_core.workflows.findings import health_findings
from driftgate_core.workflows.findings.alert_routing import target_of
from driftgate_core.workflows.runtime import proposal_incidents
from driftgate_core.workflows.runtime.batches import in_batches
from driftgate_core.workflows.runtime.context import Context
from driftgate_core.workflows.runtime.ledger import Ledger, latest, load

_SUCCESS_STATES = (State.NOOP, State.VERIFIED)
_AWAITS_POLL = "the alert that replaced it is closed, and it hasn't been polled since"


async def record(
    ledger: Ledger, ended: Sequence[Finding], opened: Collection[str], inactive: Firing
) -> None:
    """Close the alerts that ended, and reopen those that a new alert has replaced.

    `opened` has the addresses of the new alerts, and `inactive` the silenced or pending ones.
    """
    # A webhook repeats itself. An alert that was replaced earlier waits for its successor.
    if ended := [each for each in ended if not each.gave_way_to]:
        await _resolve_or_keep(ledger, ended, [], await _open_near(ledger, ended), inactive)
    if opened:
        new = (await ledger.tx.findings.latest_alerts(opened)).values()
        await reopen(ledger, Firing(new), Firing(()))


def as_inactive(ctx: Context, silenced_or_pending: Iterable[Symptom]) -> Firing:
    """Give the alerts findings that are never stored."""
    now = ctx.clock.now()
    return Firing(
        Finding(
            0, target_of(ctx, alert), alert, Remedy.NOTHING_TO_APPLY, min(alert.since or now, now)
        )
        for alert in silenced_or_pending
    )


async def _near(ledger: Ledger, findings: Collection[Finding]) -> list[Finding]:
    """Return the open or just closed alerts that could replace one of these, or be replaced.

    An address stands for its labels, so the index only has to learn the new ones. All else about
    an alert is read in this transaction.
    """
    stored, index = ledger.tx.findings, ledger.ctx.alert_subjects
    alerts = [finding.symptom for finding in findings]
    current = await stored.alert_addresses(ledger.now - LONGEST_HANDOVER)
    # A new secret changes how labels are stored.
    relabelled = any(index.alerts.get(each.address, each).labels != each.labels for each in alerts)
    if relabelled or len(index.alerts) > 2 * len(current):
        index.clear()
    filled = None
    # Another task may clear it while this one reads.
    while filled is not index.alerts:
        filled = index.alerts
        for batch in in_batches(sorted(current - filled.keys())):
            for finding in (await stored.latest_alerts(batch)).values():
                index.add(finding.symptom)
    near = await stored.latest_alerts(index.near(alerts) & current)
    return sorted(near.values(), key=lambda finding: finding.id)


async def _open_near(ledger: Ledger, ended: Sequence[Finding]) -> list[Finding]:
    """Return the open alerts that bear on those that ended, and on those that they release."""
    gone = {each.address for each in ended}
    found: dict[str, Finding] = {}
    judged = set(gone)
    while ended:
        found |= {
            finding.address: finding
            for finding in await _near(ledger, ended)
            if finding.state is FindingState.OPEN and finding.address not in gone
        }
        ended = [
            finding
            for address, finding in found.items()
            if finding.gave_way_to in judged and address not in judged
        ]
        judged.update(each.address for each in ended)
    return list(found.values())


async def after_dismissal(ledger: Ledger, dismissed: Sequence[Finding]) -> None:
    """Reconsider the alerts that the dismissed ones replaced.

    Dismissing an escalation clears nothing.
    """
    by_address = {each.address: each for each in dismissed if each.kind is Kind.ALERT}
    if not by_address:
        return
    every = await ledger.tx.findings.open(None, kinds=[Kind.ALERT])
    kept, released = [], []
    for finding in (each for each in every if each.gave_way_to in by_address):
        successor = by_address[finding.gave_way_to]
        if is_escalation(successor, finding):
            why = f"{_replacement_note(finding, successor)}, which was dismissed"
            kept.append(replace(finding, unseen=why))
        else:
            released.append(finding)
    await health_findings.save(ledger, kept)
    await _resolve_or_keep(ledger, [], released, every, Firing(()))


async def _resolve_or_keep(
    ledger: Ledger,
    ended: Sequence[Finding],
    released: Sequence[Finding],
    others: Sequence[Finding],
    inactive: Firing,
) -> None:
    """Resolve each alert, or keep it open if another has replaced it.

    `released` were replaced by an alert that is now closed. An alert that recovers releases those
    that it replaced.
    """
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
        elif replaced := _if_replaced(finding, ledger.now, firing, inactive):
            judged.append(replaced)
        else:
            judged.append(finding.as_recovered(ledger.now))
            queue += waiting.pop(finding.address, [])
    await health_findings.save(ledger, judged)


def _replacement_note(finding: Finding, successor: Finding) -> str:
    name = health.distinguishing_name(successor.symptom, finding.symptom)
    return (
        f"it was replaced by {name}, F{successor.id}"
        if successor.id
        else f"it was replaced by {name}"
    )


def _if_replaced(
    finding: Finding, ended_at: datetime, firing: Firing, inactive: Firing
) -> Finding | None:
    """Return the finding to keep open if another alert has replaced it, and otherwise None."""
    if cause := firing.not_evaluated.get(finding.name):
        return finding.not_seen(f"Grafana can't evaluate its rule ({cause.name}, F{cause.id})")
    if successor := firing.successor(finding, ended_at):
        why = _replacement_note(finding, successor)
        return replace(finding.not_seen(why), gave_way_to=successor.address)
    # Only a poll will see an inactive alert end, and it then judges this one again.
    if finding.listings and (successor := inactive.successor(finding, ended_at)):
        return finding.not_seen(
            f"{_replacement_note(finding, successor)}, which is pending or silenced"
        )
    return None


async def reopen(ledger: Ledger, new: Firing, inactive: Firing) -> None:
    """Reopen recently closed alerts, since an alert's end can arrive before its replacement."""
    reopened = [
        replaced
        for finding in await _near(ledger, [*new.findings.values(), *inactive.findings.values()])
        if finding.recovered and finding.resolved_at
        if not finding.target or finding.target in ledger.ctx.estate.targets
        if (replaced := _if_replaced(finding.reopened(), finding.resolved_at, new, inactive))
    ]
    await health_findings.save(ledger, reopened)
    await health_findings.audit(ledger, "reopened", reopened)
    for target in {each.target for each in reopened}:
        await _correct_proposals(ledger, [each for each in reopened if each.target == target])


async def _correct_proposals(ledger: Ledger, findings: Sequence[Finding]) -> None:
    """Correct the proposals that ended because these alerts, all on one target, seemed clear."""
    tx, targets = ledger.tx, [findings[0].target]
    offered = {each.proposal for each in findings if each.proposal}
    candidates = [await latest(tx, await load(tx, number)) for number in sorted(offered)]
    # One that a person asked for isn't on the finding.
    candidates += await tx.proposals.latest(targets, *_SUCCESS_STATES)
    taken_cards = {each.card for each in await tx.proposals.in_state(*NEXT, targets=targets)}
    for proposal in {each.id: each for each in candidates}.values():
        cured, ended_at = {each.address for each in proposal.cured}, proposal.ended_at
        if proposal.state not in _SUCCESS_STATES or proposal.held or proposal.card in taken_cards:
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
        await proposal_incidents.run_went_wrong(ledger, proposal, incidents.of_correction(proposal))
