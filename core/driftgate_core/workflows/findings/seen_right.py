"""Remembering when each address was last seen right, since no earlier write explains its drift."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from driftgate_core.model.memo import Memo
from driftgate_core.model.survey import Gap, Survey
from driftgate_core.policy.authors import CONSISTENT_AFTER, LONG_AGO, to_the_second
from driftgate_core.ports.store import Reader, Transaction

# No target can have a space in its name.
_NAME = "last seen right"


@dataclass(frozen=True)
class SeenRight:
    """Moments before which every write had been seen. They say nothing of an open finding."""

    # By the last complete survey.
    scanned: datetime = LONG_AGO
    # By the address of each gap in that survey: the last time that it wasn't hidden.
    gaps: dict[str, datetime] = field(default_factory=dict)
    # By address, for the narrow looks and other partial surveys since.
    looks: dict[str, datetime] = field(default_factory=dict)

    def at(self, address: str) -> datetime:
        hidden = (at for gap, at in self.gaps.items() if Gap("", gap).hides(address))
        return max(min(hidden, default=self.scanned), self.looks.get(address, LONG_AGO))

    def after(self, survey: Survey, began: datetime) -> "SeenRight":
        # The first second whose writes the survey may have missed.
        moment = to_the_second(began - CONSISTENT_AFTER) + timedelta(seconds=1)
        if not survey.complete:
            seen = (address for address in survey.seen if not survey.gap_over(address))
            return SeenRight(self.scanned, self.gaps, self.looks | dict.fromkeys(seen, moment))
        hiding = (gap for gap in survey.gaps if gap.address is not None)
        return SeenRight(
            moment,
            {gap.address or "": self._all_under(gap) for gap in hiding},
            {address: at for address, at in self.looks.items() if survey.gap_over(address)},
        )

    def _all_under(self, gap: Gap) -> datetime:
        inside = (at for address, at in self.gaps.items() if gap.hides(address))
        return min([self.at(gap.address or ""), *inside])


async def stored(reader: Reader, target: str) -> SeenRight:
    memo = await reader.memos.get(_NAME, target)
    if memo is None:
        return SeenRight()
    gaps, looks = (
        {address: datetime.fromisoformat(at) for address, at in memo.data[key].items()}
        for key in ("gaps", "looks")
    )
    return SeenRight(datetime.fromisoformat(memo.data["scanned"]), gaps, looks)


async def save(tx: Transaction, target: str, seen: SeenRight) -> None:
    data = {
        "scanned": seen.scanned.isoformat(),
        "gaps": {address: at.isoformat() for address, at in seen.gaps.items()},
        "looks": {address: at.isoformat() for address, at in seen.looks.items()},
    }
    await tx.memos.save(_NAME, {target: Memo(data)})
