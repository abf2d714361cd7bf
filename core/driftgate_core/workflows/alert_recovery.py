"""Closing the alerts that have ended, unless they only gave way to others."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import datetime

from driftgate_core.messages import health, thread
from driftgate_core.model.finding import Finding, Remedy
from driftgate_core.model.proposal import NEXT, State
from driftgate_core.model.symptom import Kind, Symptom
from driftgate_core.policy.escalation import LONGEST_HANDOVER, Firing
from driftgate_core.workflows import unwell
from driftgate_core.workflows.ledger import Ledger, latest, load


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
    for number, finding in {each.proposal: each for each in reopened}.items():
        if number:
            await _take_back(ledger, number, finding)


async def _take_back(ledger: Ledger, number: int, finding: Finding) -> None:
    """A proposal that ended on the word that its alert had cleared is told otherwise."""
    proposal = await latest(ledger.tx, await load(ledger.tx, number))
    live = await ledger.tx.proposals(*NEXT, targets=[proposal.target])
    card_is_taken = any(each.card == proposal.card for each in live)
    if proposal.state not in (State.NOOP, State.VERIFIED) or card_is_taken:
        return
    correction = health.correction(finding)
    before = "Nothing was run." if proposal.state is State.NOOP else proposal.note
    proposal = replace(proposal, note=f"{before} {correction}")
    await ledger.amend(proposal, "corrected", note=correction)
    await ledger.reply(
        proposal, thread.result(proposal, ledger.ctx.estate), f"result:{proposal.id}"
    )
    if proposal.state is State.VERIFIED:
        await ledger.reply(proposal, health.not_fixed(proposal, correction), broadcast=True)
