"""Removing what is old and bulky. The audit log is never touched."""

from datetime import datetime

import sqlalchemy as sa

from driftgate_adapters.store.queries import Queries
from driftgate_adapters.store.tables import findings, messages, proposals
from driftgate_core.model.finding import FindingState
from driftgate_core.model.proposal import NEXT

# Each transaction is short, since it keeps every other writer waiting.
_RUNS, _ROWS = 50, 2000


class Retention(Queries):
    async def prune(self, before: datetime) -> dict[str, int]:
        resolved = (findings.c.state == FindingState.RESOLVED) & (findings.c.touched_at < before)
        # Those with no key are never edited or replied to. A run's output is one of them.
        sent = messages.c.key.is_(None) & ~messages.c.owed & (messages.c.since < before)
        return {
            "runs": await self._prune_runs(before),
            "findings": await self._delete(findings, resolved),
            "messages": await self._delete(messages, sent),
        }

    async def _delete(self, table: sa.Table, where: sa.ColumnElement[bool]) -> int:
        some = sa.select(table.c.id).where(where).limit(_ROWS).correlate(None)
        return (await self._sql.execute(table.delete().where(table.c.id.in_(some)))).rowcount

    async def _prune_runs(self, before: datetime) -> int:
        c = proposals.c
        old = sa.select(c.id, c.body).where(c.pruned == sa.false(), c.started_at < before)
        # Skip a run that still holds its target: someone has yet to investigate it.
        rows = await self._sql.rows(
            old.where(c.state.not_in(list(NEXT)), c.holds.is_(None)).limit(_RUNS)
        )
        for row in rows:
            body = {**row.body, "receipt": {**row.body["receipt"], "output": ""}}
            await self._sql.changed(
                proposals.update().filter_by(id=row.id).values(body=body, pruned=True)
            )
        return len(rows)
