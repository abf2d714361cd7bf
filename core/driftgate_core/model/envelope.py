"""How much harm a plan could do, and how much of that is routine."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum


class _Ranked(StrEnum):
    @property
    def rank(self) -> int:
        return list(type(self)).index(self)


class Reversibility(_Ranked):
    LOSSLESS = "lossless"
    SELF_HEALING = "self_healing"
    RECOVERABLE = "recoverable"
    IRREVERSIBLE = "irreversible"


class Impact(_Ranked):
    ONE = "one"
    SERVICE = "service"
    TENANT = "tenant"
    NODE = "node"
    FLEET = "fleet"


@dataclass(frozen=True)
class Envelope:
    reversibility: Reversibility
    impact: Impact

    def for_digest(self) -> object:
        return self.reversibility, self.impact


class Tier(StrEnum):
    ROUTINE = "routine"
    APPROVAL = "approval"
    BREAK_GLASS = "break_glass"


# For each reversibility, the largest impact that is routine.
Bound = Mapping[Reversibility, Impact | None]

DEFAULT_BOUND: Bound = {
    Reversibility.LOSSLESS: Impact.TENANT,
    Reversibility.SELF_HEALING: Impact.SERVICE,
}
