"""Whether a new survey shows that a plan worked."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from driftgate_core.model.plan import Action, Change, Plan
from driftgate_core.model.suppression import Rule
from driftgate_core.model.survey import Seen, Survey
from driftgate_core.policy.suppressions import ignores_change


@dataclass(frozen=True)
class Verdict:
    remaining: tuple[Change, ...]
    unseen: tuple[str, ...]

    @property
    def verified(self) -> bool:
        return not self.remaining and not self.unseen


def _is_unseen(applied: Change, survey: Survey) -> bool:
    """Whether the survey missed an applied change. What a run created must be in the survey."""
    missing = applied.action is Action.CREATE and applied.address not in survey.seen
    seen = survey.says_of(applied)
    return seen is Seen.NOT_AT_ALL or (seen is Seen.RIGHT and missing)


def judge(
    applied: Plan, survey: Survey, recurring: Collection[str] = (), ignore: Sequence[Rule] = ()
) -> Verdict:
    """Compare a survey with the applied plan.

    A change that is known to recur doesn't count against a fix that only pulled it in. Nor does
    a difference that the target ignores, unless that would leave nothing to compare.
    """
    if all(ignores_change(ignore, each) for each in applied.changes):
        ignore = ()
    counted = [each for each in applied.changes if not ignores_change(ignore, each)]
    asked = set(applied.only or applied.addresses)
    changes = {
        change.address: change
        for change in counted
        if change.address in asked or change.fingerprint not in recurring
    }
    # Drift with nothing to apply fails the verification only if the fix changed that attribute.
    still = [
        change
        for change in survey.unmanaged
        if change.address in changes and _overlap(change, changes[change.address])
    ]
    still = [*(each for each in survey.changes if each.address in changes), *still]
    return Verdict(
        remaining=tuple(each for each in still if not ignores_change(ignore, each)),
        unseen=tuple(each.address for each in counted if _is_unseen(each, survey)),
    )


def _overlap(one: Change, other: Change) -> bool:
    if one.is_blocked:
        # A fix leaves these fields out on purpose, and may well change those beside them.
        paths = {diff.path for diff in one.diffs} & {diff.path for diff in other.diffs}
        return bool(paths) or {one.action, other.action} != {Action.UPDATE}
    return bool({diff.attribute for diff in one.diffs} & {diff.attribute for diff in other.diffs})
