"""Whether a fresh look shows that a plan worked."""

from collections.abc import Collection
from dataclasses import dataclass

from driftgate_core.model.plan import Change, Plan, Survey


@dataclass(frozen=True)
class Verdict:
    remaining: tuple[Change, ...]
    unseen: tuple[str, ...]

    @property
    def verified(self) -> bool:
        return not self.remaining and not self.unseen


def judge(applied: Plan, survey: Survey, recurring: Collection[str] = ()) -> Verdict:
    """A change that is known to recur isn't held against a fix that merely pulled it in."""
    asked = set(applied.only or applied.addresses)
    addresses = {
        change.address
        for change in applied.changes
        if change.address in asked or change.fingerprint not in recurring
    }
    return Verdict(
        remaining=tuple(change for change in survey.changes if change.address in addresses),
        unseen=tuple(
            change.address
            for change in applied.changes
            if not change.action.leaves_nothing and change.address not in survey.seen
        ),
    )
