"""Stored findings, and what mutes or snoozes them."""

from collections import Counter
from collections.abc import AsyncIterator, Collection, Sequence
from datetime import datetime
from typing import Protocol

from driftgate_core.model.finding import CardUse, Finding
from driftgate_core.model.report import DriftRecord
from driftgate_core.model.suppression import Suppression
from driftgate_core.model.symptom import Kind


class FindingReader(Protocol):
    async def get(self, number: int) -> Finding | None: ...

    async def numbered(self, numbers: Collection[int]) -> list[Finding]:
        """Return the findings with these numbers, oldest first."""

    async def open(
        self,
        targets: Collection[str] | None,
        offset: int = 0,
        limit: int | None = None,
        kinds: Collection[Kind] = tuple(Kind),
    ) -> list[Finding]: ...

    async def latest_alerts(self, addresses: Collection[str]) -> dict[str, Finding]:
        """Return the newest alert at each address, open or not, on any target."""

    async def unsuppressed_among(self, numbers: Collection[int]) -> set[int]:
        """Return those of the findings that are open, and not muted, snoozed or accepted."""

    async def in_fights(self) -> list[Finding]:
        """Return the open drift that keeps coming back after verified fixes."""

    async def alert_addresses(self, resolved_since: datetime) -> set[str]:
        """Return the addresses of the alerts that are open, or were resolved since then."""

    async def without_card(self, numbers: Collection[int] | None = None) -> list[Finding]:
        """Return the open findings that have no card, or those of them with these numbers."""

    async def targets_without_card(self) -> set[str]:
        """Return the targets of the open findings that have no card."""

    async def on_card(self, card: str) -> list[Finding]: ...

    async def newest_on_card(self, card: str, since: datetime | None = None) -> list[Finding]:
        """Return the card's newest finding at each address, if it opened or closed since then."""

    async def count_on_card(self, card: str) -> int:
        """Count the findings that `newest_on_card` returns."""

    async def card_uses(self, since: datetime) -> list[CardUse]:
        """Summarize, for each card, the findings that opened or closed since then."""

    async def newest_by_name(self, targets: Collection[str], since: datetime) -> list[Finding]:
        """Of the findings opened or closed since then, return each name's newest on each card."""

    async def last_resolved(self, addresses: Collection[str], since: datetime) -> list[Finding]:
        """Return, for each target and address, the last finding on a card to close since then."""

    async def stale_cards(self) -> dict[str, str]:
        """Return the cards that wait to be drawn, each with a mark that every change replaces."""

    async def changed_since(
        self, targets: Collection[str] | None, moment: datetime, kinds: Collection[Kind]
    ) -> list[Finding]:
        """Return the findings that were opened or resolved since then, oldest first."""

    def drift_records(
        self, targets: Collection[str], moment: datetime
    ) -> AsyncIterator[DriftRecord]:
        """Yield the drift that is open, or was resolved since then, oldest first.

        It is read in batches, so that other work goes on however much there is.
        """

    async def most_targets_with(self, likenesses: Collection[str]) -> int:
        """Count the targets on which the most common of these findings is open."""

    async def count_open(self, targets: Collection[str] | None = None) -> Counter[str]:
        """Count the open findings, by target."""


class FindingWriter(FindingReader, Protocol):
    async def add(self, findings: Sequence[Finding], /) -> None: ...

    async def save(self, findings: Sequence[Finding], /) -> None: ...

    async def mark_stale(self, card: str) -> None: ...

    async def unmark_stale(self, card: str) -> None: ...


class SuppressionReader(Protocol):
    async def on_targets(self, targets: Collection[str]) -> list[Suppression]: ...

    async def expired(self, now: datetime) -> list[Suppression]:
        """Return the suppressions whose time is up, sorted by target."""


class SuppressionWriter(SuppressionReader, Protocol):
    async def save(self, suppressions: Sequence[Suppression], /) -> None: ...

    async def remove(self, suppressions: Sequence[Suppression], /) -> None: ...
