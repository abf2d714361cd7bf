"""The findings on one notice as a short word, so that a button can name a storm of any size."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass

from driftgate_core.model.finding import Finding
from driftgate_core.model.severity import is_critical

_WORD = re.compile(r"card/([\w:.]+)/(\d{1,9})(?:/([0-9a-f]{8}))?", re.A)


@dataclass(frozen=True)
class CardList:
    card: str
    # The newest finding when the card was drawn. Later ones weren't shown.
    last: int
    # A hash of the critical alerts that the card named. Without it, none of them is meant.
    critical: str = ""

    def __str__(self) -> str:
        return f"card/{self.card}/{self.last}/{self.critical}".rstrip("/")

    def among(self, on_card: Sequence[Finding]) -> list[Finding]:
        """Return the findings that are meant, given all that are on the card now."""
        shown = [each for each in on_card if each.id <= self.last]
        if self.critical == _hash_of_critical(shown):
            return shown
        return [each for each in shown if not is_critical(each.symptom)]


def _hash_of_critical(findings: Sequence[Finding]) -> str:
    numbers = sorted(each.id for each in findings if is_critical(each.symptom))
    return hashlib.sha256(str(numbers).encode()).hexdigest()[:8] if numbers else ""


def of(on_card: Sequence[Finding], *, with_critical: bool) -> CardList:
    critical = _hash_of_critical(on_card) if with_critical else ""
    return CardList(on_card[0].card or "", max(each.id for each in on_card), critical)


def read(word: str) -> CardList | None:
    found = _WORD.fullmatch(word)
    return CardList(found[1], int(found[2]), found[3] or "") if found else None
