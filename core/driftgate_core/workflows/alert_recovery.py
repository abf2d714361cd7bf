"""Closing the alerts that have ended, unless they only gave way to others."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import datetime

from driftgate_core.messages import health, thread
from driftgate_core.model.finding import Finding, Remedy
from driftgate_core.model.proposal import NEXT, Proposal, State
from driftgate_core.model.symptom import Kind, Symptom
from driftgate_core.policy.escalation import LONGEST_HANDOVER, Firing
from driftgate_core.workflows import unwell
from driftgate_core.workflows.ledger import Ledger, latest, load

_ENDED_WELL = (State.NOOP, State.VERIFIED)


async def record(
    ledger: Ledger,
    ended: Sequence[Finding],
    opened: Collection[str],
    lingering: Sequence[Symptom] = (),
) -> None:
    """`opened` has the addresses of the new alerts, and `lingering` the pending and silenced."""
    if not (ended or opened or lingering):
        return
    gone = {each.address for each in ended}
    every = await ledger.tx.open_findings(None, kinds=[Kind.ALERT])
    others = [each for each in every if each.address not in gone]
    firing = Firing(each for each in others if not each.unseen)
    quiet = Firing(_stand_in(alert, ledger.now) for alert in lingering)
    kept, recovered = [], []
    for finding in ended:
        if replaced := _given_way(finding, ledger.now, firing, quiet):
            kept.append(replaced)
        # A webhook repeats itself. One that gave way earlier waits for its successor's recovery.
        elif not finding.gave_way_to or finding.gave_way_to in gone:
            recovered.append(finding)
    recovered += _predecessors(recovered, others)
    await unwell.save(ledger, [*kept, *(each.seen_right(ledger.now) for each in recovered)])
    if opened or lingering:
        await _reopen(ledger, Firing(each for each in others if each.address in opened), quiet)


def _stand_in(alert: Symptom, now: datetime) -> Finding:
    return Finding(0, "", alert, Remedy.NOTHING_TO_APPLY, min(alert.since or now, now))


def _given_way(
    finding: Finding, ended_at: datetime, firing: Firing, quiet: Firing
) -> Finding | None:
    """The finding as it stays open, if another alert has taken its place."""
    if cause := firing.not_evaluated.get(finding.name):
        return finding.not_seen(f"Grafana can't evaluate its rule ({cause.name}, F{cause.id})")
    if successor := firing.successor(finding, ended_at):
        why = f"it gave way to {health.with_severity(successor.symptom)}, F{successor.id}"
        return replace(finding.not_seen(why), gave_way_to=successor.address)
    # Only a poll will see a quiet one end, and it then judges this one again.
    if finding.listings and (successor := quiet.successor(finding, ended_at)):
        name = health.with_severity(successor.symptom)
        return finding.not_seen(f"it gave way to {name}, which is pending or silenced")
    return None


def _predecessors(recovered: Sequence[Finding], others: Sequence[Finding]) -> list[Finding]:
    """Those that gave way to one of these, directly or not. Their own end was reported then."""
    waiting = defaultdict(list)
    for finding in others:
        waiting[finding.gave_way_to].append(finding)
    found, addresses = [], [each.address for each in recovered]
    while addresses:
        earlier = waiting.pop(addresses.pop(), [])
        found += earlier
        addresses += [each.address for each in earlier]
    return found


async def _reopen(ledger: Ledger, new: Firing, quiet: Firing) -> None:
    """An alert's end can arrive before the alert that takes its place."""
    tx, targets = ledger.tx, ["", *ledger.ctx.estate.targets]
    recent = await tx.touched_since(targets, ledger.now - LONGEST_HANDOVER, [Kind.ALERT])
    newest = await tx.latest_findings({each.address for each in recent if each.recovered})
    reopened = [
        replaced
        for finding in newest.values()
        if finding.recovered and finding.resolved_at
        if (replaced := _given_way(finding.reopened(), finding.resolved_at, new, quiet))
    ]
    await unwell.save(ledger, reopened)
    await unwell.audit(ledger, "reopened", reopened)
    for target in {each.target for each in reopened}:
        await _correct_proposals(ledger, [each for each in reopened if each.target == target])


async def _correct_proposals(ledger: Ledger, findings: Sequence[Finding]) -> None:
    """Those that ended on the word that one of these had cleared. All are on one target."""
    tx, targets = ledger.tx, [findings[0].target]
    offered = {each.proposal for each in findings if each.proposal}
    candidates = [await latest(tx, await load(tx, number)) for number in sorted(offered)]
    # One that a person asked for isn't on the finding.
    candidates += await tx.latest(targets, *_ENDED_WELL)
    taken_cards = {each.card for each in await tx.proposals(*NEXT, targets=targets)}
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
