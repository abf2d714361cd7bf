"""Which recorded writes could explain a drift."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta

from driftgate_core.model.edit import Attribution, Edit, Via
from driftgate_core.model.finding import Finding
from driftgate_core.model.plan import Cause, Change, Plan
from driftgate_core.policy import aws_calls
from driftgate_core.redaction import HIDDEN

MOST_AUTHORS = 10
# How far the clock that timed a write may be ahead of ours.
CLOCK_SKEW = timedelta(seconds=2)
# A cloud may go on showing the old value for this long after a write.
CONSISTENT_AFTER = timedelta(seconds=30)
LONG_AGO = datetime(1970, 1, 1, tzinfo=UTC)

_BY_A_WRITE = (Cause.OUTSIDE, Cause.BOTH, Cause.UNKNOWN)
_BY_A_COMMIT = (Cause.CODE, Cause.BOTH, Cause.UNKNOWN)


def can_have_author(change: Change) -> bool:
    """Whether somebody made it, and it doesn't just follow from another change or a run."""
    return change.cause in (*_BY_A_WRITE, *_BY_A_COMMIT)


def may_be_by_hand(finding: Finding) -> bool:
    """Whether a write to the real thing could be behind it, and not only a change of code."""
    return isinstance(finding.subject, Change) and finding.subject.cause in _BY_A_WRITE


def is_same_drift(one: Change, other: Change) -> bool:
    return (one.action, one.cause, one.diffs) == (other.action, other.cause, other.diffs)


def to_the_second(moment: datetime) -> datetime:
    """Round down, as CloudTrail and Kubernetes do with the time of a write."""
    return moment.replace(microsecond=0)


def could_explain(edit: Edit, finding: Finding, earlier: Iterable[Finding] = ()) -> bool:
    """Whether the write is of the right kind, and isn't too old.

    `earlier` has the findings that were closed at the same address.
    """
    if not isinstance(finding.subject, Change):
        return False
    # A commit may be merged long after it was made, so its time rules nothing out.
    if edit.via is Via.GIT:
        return finding.subject.cause in _BY_A_COMMIT
    if not (may_be_by_hand(finding) and aws_calls.could_make(edit.action, finding.subject)):
        return False
    if edit.at and finding.right_at and edit.at < finding.right_at:
        return False
    spent = (each for closed in earlier for each in closed.changed_by)
    return not any(
        (each.actor, each.at, each.id) == (edit.actor, edit.at, edit.id) for each in spent
    )


def _has_hidden_value(finding: Finding) -> bool:
    """Whether its live values can change and still be shown the same."""
    diffs = finding.subject.diffs if isinstance(finding.subject, Change) else ()
    return any(HIDDEN in (diff.before or "") for diff in diffs)


def _came_before(written_at: datetime, finding: Finding) -> bool:
    """Whether a write came before the drift was first seen as it is shown now."""
    return written_at <= (finding.changed_at or finding.opened_at) + CLOCK_SKEW


def is_in_time(written_at: datetime, finding: Finding) -> bool:
    """Whether a write was early enough to have made the drift what it is now."""
    if finding.resolved_at and written_at >= to_the_second(finding.resolved_at):
        return False
    return _came_before(written_at, finding) or _has_hidden_value(finding)


def hidden_rewrites(finding: Finding) -> list[Edit]:
    """Return the writes that may have changed a hidden value since the drift was found."""
    edits = finding.changed_by if _has_hidden_value(finding) else ()
    return [edit for edit in edits if edit.at and not _came_before(edit.at, finding)]


def writer(edit: Edit) -> tuple[str, str, bool]:
    """Return what one writer's edits have in common."""
    return edit.actor, edit.email, edit.via is Via.GIT


def newest(edits: Iterable[Edit]) -> tuple[Edit, ...]:
    """Return the newest write of each of the latest writers, whatever order they came in."""
    latest: dict[tuple[str, str, bool], Edit] = {}
    for edit in sorted(edits, key=lambda each: (each.at or LONG_AGO, each.id), reverse=True):
        latest.setdefault(writer(edit), edit)
    return tuple(latest.values())[:MOST_AUTHORS]


def grouped(edits: Mapping[str, tuple[Edit, ...]]) -> tuple[Attribution, ...]:
    """Group the addresses that have the same writes, newest first, and drop those with none."""
    addresses: dict[tuple[Edit, ...], list[str]] = {}
    for address, each in edits.items():
        if each:
            addresses.setdefault(each, []).append(address)
    groups = (Attribution(tuple(at), each) for each, at in addresses.items())
    return tuple(sorted(groups, key=lambda group: group.edits[0].at or LONG_AGO, reverse=True))


def by_address(groups: Iterable[Attribution]) -> dict[str, tuple[Edit, ...]]:
    return {address: group.edits for group in groups for address in group.addresses}


def in_plan(plan: Plan, findings: Sequence[Finding]) -> tuple[Attribution, ...]:
    """Return who made the drift that a plan fixes. An order fixes none."""
    planned = set() if plan.order else set(plan.addresses)
    return grouped({each.address: each.changed_by for each in findings if each.address in planned})
