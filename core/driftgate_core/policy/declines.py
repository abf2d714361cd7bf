"""How long a decline stays in force, and which later plans it affects."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from driftgate_core.model.finding import Finding
from driftgate_core.model.plan import Change, Plan
from driftgate_core.model.proposal import Decline, Proposal
from driftgate_core.model.symptom import Kind

# The least time that a declined action or runbook stays declined, whatever it was for.
ORDER_DECLINED_FOR = timedelta(hours=24)


@dataclass(frozen=True)
class Declined:
    """A decline that is still in force."""

    proposal: Proposal
    # What it was about, and has been open since.
    findings: Sequence[Finding]


def in_force(old: Proposal, open_findings: Sequence[Finding], now: datetime) -> Declined | None:
    ended = old.ended_at or now
    about = old.subjects
    findings = [
        finding
        for finding in open_findings
        if finding.target == old.target and finding.address in about
        # An alert that has flapped is a new finding on the old card.
        if finding.opened_at <= ended or finding.proposal == old.id
    ]
    recent = old.plan.order and now - ended < ORDER_DECLINED_FOR
    return Declined(old, findings) if findings or recent else None


def earliest_in_force(open_findings: Sequence[Finding], now: datetime) -> datetime:
    """Return the time before which a decline is in force only if an open finding names it."""
    return min([now - ORDER_DECLINED_FOR, *(finding.opened_at for finding in open_findings)])


def same_order(plan: Plan, other: Plan) -> bool:
    """Whether both plans run the same order. The rest of a runbook counts as that runbook."""
    ours, theirs = plan.order, other.order
    if ours is None or theirs is None:
        return False
    return (ours.action, ours.args, ours.undoes) == (theirs.action, theirs.args, theirs.undoes)


def may_affect(proposal: Proposal, declined: Declined) -> bool:
    """Whether `repeated_in` or `brake` could depend on this decline."""
    return bool(declined.findings) or any(repeated_in(proposal, [declined]))


def repeated_in(proposal: Proposal, declined: Sequence[Declined]) -> Iterator[Decline]:
    """Yield the declines that the proposal repeats: only the latest for each change."""
    named: set[str] = set()
    for decline in reversed(declined):
        old = decline.proposal
        addresses = tuple(
            address for address in _shared(proposal.plan, decline) if address not in named
        )
        if addresses or (old.plan.order and _repeats_order(proposal, decline) and "" not in named):
            named.update(addresses or [""])
            yield Decline(old.id, old.stopped_by or "", old.note, addresses)


def _repeats_order(proposal: Proposal, declined: Declined) -> bool:
    plan, old = proposal.plan, declined.proposal.plan
    as_step = plan.script and old.order and old.order.as_step in plan.unchecked
    # The runbook may have been renamed, or be given other values.
    cures = proposal.subjects
    same_cause = any(each.address in cures for each in declined.findings)
    return bool(same_order(plan, old) or as_step or same_cause)


def _shared(plan: Plan, declined: Declined) -> list[str]:
    old = declined.proposal.plan
    if plan.script or old.script or same_order(plan, old):
        return []
    still_open = {each.address for each in declined.findings}
    before = {
        change.address: change
        for change in old.changes
        if old.order or change.address in still_open
    }
    both_fixes = not plan.order and not old.order
    return [
        change.address
        for change in plan.changes
        if change.address in before and (both_fixes or _overlap(change, before[change.address]))
    ]


def _overlap(change: Change, other: Change) -> bool:
    """Whether two changes touch the same attribute. A restart doesn't undo a scale, say."""
    return not {diff.path for diff in change.diffs}.isdisjoint(diff.path for diff in other.diffs)


def brake(proposal: Proposal, declined: Sequence[Declined]) -> str | None:
    """Return why a person must approve: the proposal repeats a declined change, or it might."""
    if first := next(repeated_in(proposal, declined), None):
        return f"{'part of it' if first.addresses else 'it'} was declined in #{first.number}"
    for decline in reversed(declined):
        number = decline.proposal.id
        for finding in (
            candidate for candidate in decline.findings if candidate.kind is Kind.DRIFT
        ):
            if proposal.plan.script:
                return f"its steps have no preview, and may change what was declined in #{number}"
            if finding.unseen and finding.target == proposal.target and not proposal.plan.order:
                return f"what was declined in #{number} wasn't in the last scan, and may have moved"
    return None
