"""Whether a fresh look shows that a plan worked."""

from collections.abc import Collection
from dataclasses import dataclass

from driftgate_core.model.plan import Action, Change, Plan
from driftgate_core.model.survey import Seen, Survey


@dataclass(frozen=True)
class Verdict:
    remaining: tuple[Change, ...]
    unseen: tuple[str, ...]

    @property
    def verified(self) -> bool:
        return not self.remaining and not self.unseen


def _is_unseen(applied: Change, survey: Survey) -> bool:
    """What a run has made must be there to see."""
    missing = applied.action is Action.CREATE and applied.address not in survey.seen
    seen = survey.says_of(applied)
    return seen is Seen.NOT_AT_ALL or (seen is Seen.RIGHT and missing)


def judge(applied: Plan, survey: Survey, recurring: Collection[str] = ()) -> Verdict:
    """A change that is known to recur isn't held against a fix that merely pulled it in."""
    asked = set(applied.only or applied.addresses)
    changes = {
        change.address: change
        for change in applied.changes
        if change.address in asked or change.fingerprint not in recurring
    }
    # What has nothing to apply counts only where the fix set out to change that very attribute.
    still = [
        each
        for each in survey.unmanaged
        if each.address in changes and _overlap(each, changes[each.address])
    ]
    return Verdict(
        remaining=(*(each for each in survey.changes if each.address in changes), *still),
        unseen=tuple(each.address for each in applied.changes if _is_unseen(each, survey)),
    )


def _overlap(one: Change, other: Change) -> bool:
    return bool({diff.attribute for diff in one.diffs} & {diff.attribute for diff in other.diffs})
