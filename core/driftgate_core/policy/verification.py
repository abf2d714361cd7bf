"""Whether a fresh look shows that a plan worked."""

from dataclasses import dataclass

from driftgate_core.model.plan import Change, Plan, Survey


@dataclass(frozen=True)
class Verdict:
    remaining: tuple[Change, ...]
    unseen: tuple[str, ...]

    @property
    def verified(self) -> bool:
        return not self.remaining and not self.unseen


def judge(applied: Plan, survey: Survey) -> Verdict:
    addresses = {change.address for change in applied.changes}
    return Verdict(
        remaining=tuple(change for change in survey.changes if change.address in addresses),
        unseen=tuple(
            change.address
            for change in applied.changes
            if not change.action.leaves_nothing and change.address not in survey.seen
        ),
    )
