"""The audit log."""

import json
from collections.abc import AsyncIterator, Collection
from datetime import datetime

import sqlalchemy as sa

from driftgate_adapters.store.queries import Queries, Row, Sql, batches
from driftgate_adapters.store.tables import audit, installation, known_targets
from driftgate_core.digest import canonical
from driftgate_core.model.audit import Entry, Event, Link
from driftgate_core.ports.store.audit import HistoryFilter
from driftgate_core.steps import in_steps


def _event(row: Row) -> Event:
    try:
        detail = dict(json.loads(row.detail))
    except (ValueError, TypeError):
        # Someone has edited the row. It must still be readable, so that `audit verify` names it.
        detail = {"unreadable": row.detail}
    return Event(row.at, row.actor, row.event, row.target, row.proposal, detail)


class AuditLog(Queries):
    def __init__(self, sql: Sql) -> None:
        super().__init__(sql)
        self.added: list[Event] = []

    async def add(self, *events: Event) -> None:
        if not events:
            return
        link, rows = await self.head(), []
        for event in events:
            link = link.then(event)
            self.added.append(event)
            rows.append(
                {
                    "seq": link.seq,
                    "hash": link.hash,
                    "at": event.at,
                    "actor": event.actor,
                    "event": event.event,
                    "target": event.target,
                    "proposal": event.proposal,
                    "detail": canonical(event.detail).decode(),
                }
            )
        await self._sql.execute(audit.insert(), rows)
        await self._sql.changed(
            installation.update().values(audit_seq=link.seq, audit_hash=link.hash)
        )

    async def head(self) -> Link:
        (row,) = await self._sql.rows(
            sa.select(installation.c.audit_seq, installation.c.audit_hash)
        )
        return Link(row.audit_seq, row.audit_hash)

    async def entries(self) -> AsyncIterator[Entry]:
        query, after = sa.select(audit).order_by(audit.c.seq).limit(2000), None
        while rows := await self._sql.rows(
            query if after is None else query.where(audit.c.seq > after)
        ):
            async for row in in_steps(rows):
                yield Entry(Link(row.seq, row.hash), _event(row))
            after = rows[-1].seq

    async def newest(self, event: str) -> Event | None:
        seqs = await self._sql.rows(sa.select(audit.c.seq).filter_by(event=event))
        last = sa.select(audit).filter_by(seq=max((row.seq for row in seqs), default=0))
        return next(map(_event, await self._sql.rows(last)), None)

    async def oldest(self) -> Event | None:
        first = sa.select(audit).order_by(audit.c.seq).limit(1)
        return next(map(_event, await self._sql.rows(first)), None)

    async def first_about(self, proposals: Collection[int]) -> int | None:
        found: list[int] = []
        for batch in batches(proposals):
            query = sa.select(audit.c.seq).where(audit.c.proposal.in_(batch))
            found += (row.seq for row in await self._sql.rows(query))
        return min(found, default=None)

    async def remove_through(self, seq: int) -> None:
        await self._sql.execute(audit.delete().where(audit.c.seq <= seq))

    async def _with_former_names(self, targets: Collection[str | None]) -> list[str]:
        """Add the targets' former names, because the log keeps the name used at the time."""
        names, c = {name for name in targets if name}, known_targets.c
        renames = await self._sql.rows(sa.select(c.name, c.renamed_to).where(c.renamed_to != ""))
        return [*names, *(old for old, new in renames if new in names)]

    async def history(self, wanted: HistoryFilter, offset: int, limit: int | None) -> list[Event]:
        names, newest = await self._with_former_names(wanted.targets), audit.c.seq.desc()
        scopes: list[sa.ColumnElement[bool]] = [audit.c.target.in_(names)]
        if None in wanted.targets:
            scopes.append(audit.c.target.is_(None))
        elif wanted.environments:
            pairs = (
                canonical({"environment": name})[1:-1].decode() for name in wanted.environments
            )
            named = (audit.c.detail.contains(pair, autoescape=True) for pair in pairs)
            scopes.append(sa.and_(audit.c.target.is_(None), sa.or_(*named)))
        in_range = [audit.c.at >= wanted.since] if wanted.since else []
        if wanted.until:
            in_range.append(audit.c.at < wanted.until)
        if wanted.proposal is not None:
            about = await self._sql.rows(
                sa.select(audit)
                .filter_by(proposal=wanted.proposal)
                .where(*in_range)
                .order_by(newest)
            )
            return [_event(row) for row in about if row.target in names][offset:][:limit]
        # Separate queries each read from the end of an index. One query with OR would not.
        most = limit and offset + limit
        ends = (
            sa.select(audit.c.seq).where(scope, *in_range).order_by(newest).limit(most)
            for scope in scopes
        )
        latest = sa.union_all(*(each.subquery().select() for each in ends))
        query = sa.select(audit).where(audit.c.seq.in_(latest)).order_by(newest)
        return [_event(row) for row in await self._sql.rows(query.offset(offset).limit(limit))]

    async def events_since(
        self, event: str, targets: Collection[str] | None, moment: datetime
    ) -> list[Event]:
        query = sa.select(audit).filter_by(event=event).order_by(audit.c.seq)
        query = query.where(audit.c.at >= moment)
        if targets is not None:
            query = query.where(audit.c.target.in_(await self._with_former_names(targets)))
        return [_event(row) async for row in in_steps(await self._sql.rows(query))]
