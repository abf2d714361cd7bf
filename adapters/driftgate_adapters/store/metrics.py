"""Counts for the metrics. Each key starts with a target's name."""

from collections import Counter, defaultdict
from typing import Any

import sqlalchemy as sa

from driftgate_adapters.store.findings import OPEN
from driftgate_adapters.store.memos import Memos
from driftgate_adapters.store.queries import Queries
from driftgate_adapters.store.tables import findings, proposals
from driftgate_core.model.memo import Memo
from driftgate_core.model.proposal import NEXT

# The sum of the waits for approval, and the buckets of their histogram, in seconds.
WAITED = "waited"
WAIT_BOUNDS = (30, 60, 300, 900, 1800, 3600, 4 * 3600, 24 * 3600)
WAIT_BUCKETS = (*(f"{each}.0" for each in WAIT_BOUNDS), "+Inf")
# The memo's address. No resource has one like it.
_REMOVED = "(removed runs)"


class Metrics(Queries):
    async def _tally(
        self, where: sa.ColumnElement[bool], *by: sa.Column[Any]
    ) -> dict[tuple[str, str], int]:
        rows = await self._sql.rows(sa.select(*by, sa.func.count()).where(where).group_by(*by))
        return {(row[0], row[1]): row[2] for row in rows}

    async def findings_by_kind(self) -> dict[tuple[str, str], int]:
        return await self._tally(OPEN, findings.c.target, findings.c.kind)

    async def live_proposals(self) -> dict[tuple[str, str], int]:
        c = proposals.c
        return await self._tally(c.state.in_(list(NEXT)), c.target, c.state)

    async def _runs(self, among: sa.ColumnElement[bool]) -> dict[str, Counter[str]]:
        c, totals = proposals.c, defaultdict[str, Counter[str]](Counter)
        ran = await self._tally(among & c.started_at.is_not(None), c.target, c.state)
        for (target, state), number in ran.items():
            totals[target][state] = number
        within = (sa.func.count().filter(c.waited <= each) for each in WAIT_BOUNDS)
        query = sa.select(c.target, sa.func.sum(c.waited), *within, sa.func.count())
        waits = await self._sql.rows(query.where(among, c.waited.is_not(None)).group_by(c.target))
        for target, *figures in waits:
            totals[target].update(dict(zip((WAITED, *WAIT_BUCKETS), figures, strict=True)))
        return totals

    async def runs(self) -> dict[str, Counter[str]]:
        """Return each target's runs by state, and `WAITED` and `WAIT_BUCKETS` for its approvals.

        They include the proposals that have been removed, since a counter mustn't go down.
        """
        totals = await self._runs(sa.true())
        for target, _, memo in await Memos(self._sql).at_addresses([_REMOVED]):
            totals[target].update(memo.data)
        return totals

    async def keep_totals(self, about_to_go: sa.ColumnElement[bool]) -> None:
        memos = Memos(self._sql)
        for target, totals in (await self._runs(about_to_go)).items():
            if earlier := await memos.get(target, _REMOVED):
                totals.update(earlier.data)
            await memos.save(target, {_REMOVED: Memo(dict(totals))})
