"""What a configured policy said of a plan."""

from dataclasses import dataclass
from enum import StrEnum


class Effect(StrEnum):
    """What follows when a plan doesn't pass, from the mildest."""

    WARN = "warn"
    BREAK_GLASS = "break_glass"
    DENY = "deny"

    @property
    def rank(self) -> int:
        return list(Effect).index(self)


class Result(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    # The command couldn't run to its end. That has the policy's effect too.
    ERROR = "error"


@dataclass(frozen=True)
class PolicyResult:
    name: str
    effect: Effect
    result: Result
    # Redacted, and one line each.
    messages: tuple[str, ...] = ()

    @property
    def passed(self) -> bool:
        return self.result is Result.PASSED

    def is_worse_than(self, earlier: "PolicyResult | None") -> bool:
        """Whether someone who accepted the earlier result would have to look again.

        Messages are counted and not compared, since they may hold a time or an ID.
        """
        if self.passed:
            return False
        if earlier is None or earlier.passed or self.effect.rank > earlier.effect.rank:
            return True
        return self.result is Result.FAILED and (
            earlier.result is Result.ERROR or len(self.messages) > len(earlier.messages)
        )
