"""Removing old records. `AuditLog` removes its own."""

from collections.abc import Collection
from datetime import datetime

import sqlalchemy as sa

from driftgate_adapters.store import tables
from driftgate_adapters.store.metrics import Metrics
from driftgate_adapters.store.proposals import UNCOUNTED
from driftgate_adapters.store.queries import Queries
from driftgate_adapters.store.tables import findings, known_targets, leases, messages, proposals
from driftgate_core.model.finding import FindingState
from driftgate_core.model.proposal import NEXT, State
from driftgate_core.steps import in_steps

# Each transaction is short, since it keeps every other writer waiting.
_RUNS, _ROWS = 50, 2000
_ENDED = proposals.c.state.not_in(list(NEXT)) & proposals.c.holds.is_(None)
_ON_CARDS = sa.select(messages.c.card_of).where(messages.c.card_of.is_not(None))


def _sent_before(moment: datetime) -> sa.ColumnElement[bool]:
    # The first format had no such time.
    return ~messages.c.owed & (messages.c.since.is_(None) | (messages.c.since < moment))


def _unused_names() -> sa.Select[str, list[str]]:
    name, other = known_targets.c.name, proposals.alias()
    # The newest proposal of all stays, since the next one's number comes from it.
    newest = proposals.c.id == sa.select(sa.func.max(other.c.id)).scalar_subquery()
    in_use = (findings, tables.suppressions, tables.incidents)
    return sa.select(name, known_targets.c.successors).where(
        known_targets.c.removed,
        *(name.not_in(sa.select(table.c.target)) for table in in_use),
        ~sa.exists().where(tables.audit.c.target == name),
        ~sa.exists().where(
            proposals.c.target == name, ~_ENDED | newest | proposals.c.id.in_(_ON_CARDS)
        ),
    )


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
        some = sa.select(*table.primary_key).where(where).limit(_ROWS).correlate(None)
        delete = table.delete().where(sa.tuple_(*table.primary_key).in_(some), where)
        return (await self._sql.execute(delete)).rowcount

    async def _prune_runs(self, before: datetime) -> int:
        c = proposals.c
        old = sa.select(c.id, c.body).where(c.pruned == sa.false(), c.started_at < before)
        # Skip a run that still holds its target: someone has yet to investigate it.
        rows = await self._sql.rows(old.where(_ENDED).limit(_RUNS))
        for row in rows:
            body = {**row.body, "receipt": {**row.body["receipt"], "output": ""}}
            await self._sql.changed(
                proposals.update().filter_by(id=row.id).values(body=body, pruned=True)
            )
        return len(rows)

    async def old_messages(self, before: datetime, after: int) -> dict[int, str]:
        c = messages.c
        query = sa.select(c.id, c.key).where(c.id > after, _sent_before(before))
        rows = await self._sql.rows(query.order_by(c.id).limit(_ROWS))
        return {row.id: row.key or "" for row in rows}

    async def remove_messages(self, numbers: Collection[int], before: datetime) -> int:
        return await self._delete(messages, messages.c.id.in_(list(numbers)) & _sent_before(before))

    async def old_proposals(self, before: datetime) -> dict[str, list[int]]:
        c, newer = proposals.c, proposals.alias()
        query = sa.select(c.id, c.target).where(
            _ENDED,
            ~UNCOUNTED,
            c.created_at < before,
            sa.func.coalesce(c.started_at, c.expires_at) < before,
            sa.exists().where(newer.c.target == c.target, newer.c.id > c.id),
        )
        on_cards = {row[0] for row in await self._sql.rows(_ON_CARDS)}
        found: dict[str, list[int]] = {}
        async for row in in_steps(await self._sql.rows(query.order_by(c.id))):
            if row.id not in on_cards:
                found.setdefault(row.target, []).append(row.id)
        return found

    async def remove_proposals(self, numbers: Collection[int]) -> int:
        ended = proposals.c.id.in_(list(numbers)) & _ENDED
        await Metrics(self._sql).keep_totals(ended)
        return await self._delete(proposals, ended)

    async def unused_names(self) -> list[str]:
        # One with successors has a decline or a suspension that they inherit.
        return [row.name for row in await self._sql.rows(_unused_names()) if not row.successors]

    async def remove_name(self, target: str) -> int:
        if not await self._sql.row(_unused_names().where(known_targets.c.name == target)):
            return 0
        for table in (proposals, tables.memos, tables.cloud_names, tables.track_records):
            if gone := await self._delete(table, table.c.target == target):
                return gone
        # What is kept about every target is under a name with a space, which no target can have.
        memo = tables.memos.c
        about_it = memo.address.in_([target, f"target {target}"]) & memo.target.contains(" ")
        await self._delete(tables.memos, about_it)
        await self._delete(tables.targets, tables.targets.c.name == target)
        return await self._delete(known_targets, known_targets.c.name == target)

    async def remove_leases(self, before: datetime, but: Collection[str]) -> int:
        c = leases.c
        # A run's lease ends only when the run is marked as interrupted.
        run = sa.exists().where(proposals.c.state == State.RUNNING, proposals.c.worker == c.worker)
        over = c.until.is_(None) | ((c.until < before) & ~run)
        rows = await self._sql.rows(sa.select(c.name).where(over))
        names = [row.name for row in rows if row.name not in but][:_ROWS]
        return await self._delete(leases, c.name.in_(names) & over) if names else 0
