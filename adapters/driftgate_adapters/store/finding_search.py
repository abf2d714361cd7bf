"""Looking through more findings than a command should hold in memory."""

from collections.abc import AsyncIterator, Collection
from datetime import datetime

import sqlalchemy as sa

from driftgate_adapters.store.findings import OPEN, Findings
from driftgate_adapters.store.tables import findings
from driftgate_core.model.finding import Finding
from driftgate_core.model.symptom import Kind

_AT_ONCE = 1000


class FindingSearch(Findings):
    async def _each(self, numbers: Collection[int]) -> AsyncIterator[Finding]:
        ordered = sorted(numbers)
        for start in range(0, len(ordered), _AT_ONCE):
            for each in await self._findings(findings.c.id.in_(ordered[start : start + _AT_ONCE])):
                yield each

    async def open_or_since(
        self, targets: Collection[str] | None, moment: datetime, kinds: Collection[Kind]
    ) -> AsyncIterator[Finding]:
        c = findings.c
        wanted = sa.select(c.id).where(c.kind.in_(list(kinds)))
        if targets is not None:
            wanted = wanted.where(c.target.in_(list(targets)))
        # Each half has its own index, which an OR might not use.
        either = sa.union(wanted.where(OPEN), wanted.where(c.touched_at >= moment))
        async for each in self._each([row.id for row in await self._sql.rows(either)]):
            yield each

    async def numbered(self, numbers: Collection[int]) -> list[Finding]:
        return [each async for each in self._each(numbers)]

    async def attended(self, targets: Collection[str]) -> list[Finding]:
        names, found = set(targets), await self._findings(findings.c.attended == sa.true(), OPEN)
        return [each for each in found if each.target in names]

    async def drift_addresses(self, targets: Collection[str]) -> dict[int, str]:
        c = findings.c
        query = sa.select(c.id, c.address).where(
            OPEN, c.kind == Kind.DRIFT, c.target.in_(list(targets))
        )
        return {row[0]: row[1] for row in await self._sql.rows(query.order_by(c.id))}

    async def at_address(self, target: str, address: str, since: datetime) -> list[Finding]:
        c = findings.c
        return await self._findings(c.address == address, c.target == target, c.touched_at >= since)
