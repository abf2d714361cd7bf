"""Looking through more findings than a command should hold in memory."""

from collections.abc import AsyncIterator, Collection
from datetime import datetime
from typing import Protocol

from driftgate_core.model.finding import Finding
from driftgate_core.model.symptom import Kind


class FindingSearchReader(Protocol):
    """Each answer is oldest first."""

    def open_or_since(
        self, targets: Collection[str] | None, moment: datetime, kinds: Collection[Kind]
    ) -> AsyncIterator[Finding]:
        """Yield the findings that are open, or were resolved since then."""

    async def numbered(self, numbers: Collection[int]) -> list[Finding]: ...

    async def attended(self, targets: Collection[str]) -> list[Finding]:
        """Return the open findings that have an owner or a note."""

    async def drift_addresses(self, targets: Collection[str]) -> dict[int, str]:
        """Return the address of each open drift finding, by its number."""

    async def at_address(self, target: str, address: str, since: datetime) -> list[Finding]:
        """Return the findings there that were opened or resolved since then."""
