"""Counts for the metrics. Each key starts with a target's name."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from driftgate_adapters.store.findings import OPEN
from driftgate_adapters.store.queries import Queries, Row
from driftgate_adapters.store.tables import findings, proposals


class Metrics(Queries):
    async def _tally(
        self, where: sa.ColumnElement[bool], *by: sa.Column[Any]
    ) -> dict[tuple[str, str], int]:
        rows = await self._sql.rows(sa.select(*by, sa.func.count()).where(where).group_by(*by))
        return {(row[0], row[1]): row[2] for row in rows}

    async def findings_by_kind(self) -> dict[tuple[str, str], int]:
        return await self._tally(OPEN, findings.c.target, findings.c.kind)

    async def proposals_by_state(self) -> dict[tuple[str, str], int]:
        return await self._tally(sa.true(), proposals.c.target, proposals.c.state)

    async def runs_by_state(self) -> dict[tuple[str, str], int]:
        ran = proposals.c.started_at.is_not(None)
        return await self._tally(ran, proposals.c.target, proposals.c.state)

    async def waits(self, bounds: Sequence[int]) -> Sequence[Row]:
        """Return a row for each target: the sum of its waits for approval, the count within each
        bound, and the total count."""
        c = proposals.c
        within = (sa.func.count().filter(c.waited <= each) for each in bounds)
        query = sa.select(c.target, sa.func.sum(c.waited), *within, sa.func.count())
        return await self._sql.rows(query.where(c.waited.is_not(None)).group_by(c.target))
