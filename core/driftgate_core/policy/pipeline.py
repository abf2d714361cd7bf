"""Which changes are left to the pipeline that applies a target's code, and for how long."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from driftgate_core.model.finding import Finding, Remedy
from driftgate_core.model.plan import NOT_YET_KNOWN, Action, Cause, Change, Plan
from driftgate_core.model.symptom import Kind
from driftgate_core.model.target import Target
from driftgate_core.policy.suppressions import not_ignored
from driftgate_core.redaction import HIDDEN

# However often newer code restarts the wait, it ends after this many times the grace.
_LONGEST_WAIT = 3
MAY_BE_CODE = (Cause.CODE, Cause.BOTH, Cause.UNKNOWN)


def is_only_reported(target: Target, change: Change) -> bool:
    return target.reports_code and change.cause in MAY_BE_CODE


def waits_for_pipeline(finding: Finding) -> bool:
    """Whether it is new code, or drift with a note of the new code that its fix needs."""
    return finding.remedy is Remedy.PIPELINE or (finding.kind is Kind.DRIFT and bool(finding.note))


def forbidden_code(target: Target, plan: Plan) -> list[str]:
    """Return the addresses at which a plan applies code that only the pipeline may apply."""
    if not target.reports_code or plan.order:
        return []
    outputs = [each for each in plan.side_effects if not _follows_from_fix(each, plan)]
    return [each.address for each in (*plan.changes, *outputs) if each.cause in MAY_BE_CODE]


def _follows_from_fix(output: Change, plan: Plan) -> bool:
    """Whether an output changes only because the plan's resources do.

    A fix brings back what the state's outputs were made from, so any other known value is new
    code. The exception is an edit that a refresh has copied into the output.
    """
    put_back = {
        (diff.before, diff.after)
        for change in plan.changes
        for diff in change.diffs
        if HIDDEN not in f"{diff.before}{diff.after}"
    }
    known = [diff for diff in output.diffs if NOT_YET_KNOWN not in (diff.after or "")]
    if len(known) < len(output.diffs):
        # A list item that becomes unknown shows as one removed and one added.
        known = [diff for diff in known if diff.after is not None]
    return output.action is Action.UPDATE and all(
        (diff.before, diff.after) in put_back for diff in known
    )


@dataclass(frozen=True)
class NewCode:
    fingerprint: str
    first_seen: datetime


@dataclass(frozen=True)
class Grace:
    """The new code that waits in silence for its pipeline."""

    # By address.
    code: Mapping[str, NewCode]
    until: datetime


def grace_after(
    earlier: Grace | None,
    target: Target,
    changes: Sequence[Change],
    reported: Collection[str],
    now: datetime,
) -> Grace | None:
    """Return what waits once a scan has found these changes. What has been reported stays so."""
    if target.grace is None:
        return None
    known = earlier.code if earlier else {}
    code = {
        change.address: NewCode(
            change.fingerprint, known[change.address].first_seen if change.address in known else now
        )
        for change in not_ignored(target, changes)
        if change.cause is Cause.CODE and not change.weakens and change.address not in reported
    }
    if not code:
        return None
    until = now + target.grace
    if earlier and code.items() <= known.items():
        until = min(until, earlier.until)
    oldest = min(each.first_seen for each in code.values())
    until = min(until, oldest + _LONGEST_WAIT * target.grace)
    return Grace(code, until) if until > now else None
