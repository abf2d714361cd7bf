"""How long a decline holds, and which later plans it bears on."""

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
    """A decline that still holds."""

    proposal: Proposal
    # What it was about, and has been open since.
    findings: Sequence[Finding]


def holding(old: Proposal, open_findings: Sequence[Finding], now: datetime) -> Declined | None:
    ended = old.ended_at or now
    about = old.subjects
    findings = [
        each
        for each in open_findings
        if each.target == old.target and each.address in about
        # An alert that has flapped is a new finding on the old card.
        if each.opened_at <= ended or each.proposal == old.id
    ]
    recent = old.plan.order and now - ended < ORDER_DECLINED_FOR
    return Declined(old, findings) if findings or recent else None


def same_order(plan: Plan, other: Plan) -> bool:
    """The rest of a runbook is that runbook too."""
    ours, theirs = plan.order, other.order
    if ours is None or theirs is None:
        return False
    return (ours.action, ours.args, ours.undoes) == (theirs.action, theirs.args, theirs.undoes)


def repeated_in(proposal: Proposal, declined: Sequence[Declined]) -> Iterator[Decline]:
    """For each change, only the latest decline."""
    named: set[str] = set()
    for each in reversed(declined):
        old = each.proposal
        addresses = tuple(it for it in _shared(proposal.plan, each) if it not in named)
        if addresses or (old.plan.order and _repeats_order(proposal, each) and "" not in named):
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
    before = {it.address: it for it in old.changes if old.order or it.address in still_open}
    both_fixes = not plan.order and not old.order
    return [
        change.address
        for change in plan.changes
        if change.address in before and (both_fixes or _overlap(change, before[change.address]))
    ]


def _overlap(change: Change, other: Change) -> bool:
    """A restart doesn't put back the replicas that someone chose to keep."""
    return not {diff.path for diff in change.diffs}.isdisjoint(diff.path for diff in other.diffs)


def brake(proposal: Proposal, declined: Sequence[Declined]) -> str | None:
    """Why it can't run without a person: it repeats a declined change, or nothing rules it out."""
    if first := next(repeated_in(proposal, declined), None):
        return f"{'part of it' if first.addresses else 'it'} was declined in #{first.number}"
    for each in reversed(declined):
        number = each.proposal.id
        for finding in (it for it in each.findings if it.kind is Kind.DRIFT):
            if proposal.plan.script:
                return f"its steps have no preview, and may change what was declined in #{number}"
            if finding.unseen and finding.target == proposal.target and not proposal.plan.order:
                return f"what was declined in #{number} is out of sight, and may have a new address"
    return None
