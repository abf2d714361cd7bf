"""The audit log, and the requests that have already been seen."""

import json
from collections.abc import AsyncIterator, Collection
from datetime import datetime, timedelta

import sqlalchemy as sa

from driftgate_adapters.store.queries import Queries, Row
from driftgate_adapters.store.tables import audit, installation, known_targets, requests
from driftgate_core.digest import canonical
from driftgate_core.model.audit import Entry, Event, Link

_REMEMBER_REQUESTS = timedelta(days=2)


def _event(row: Row) -> Event:
    try:
        detail = dict(json.loads(row.detail))
    except (ValueError, TypeError):
        # Someone has edited the row. It must still be readable, so that `audit verify` names it.
        detail = {"unreadable": row.detail}
    return Event(row.at, row.actor, row.event, row.target, row.proposal, detail)


class AuditLog(Queries):
    async def audit(self, *events: Event) -> None:
        if not events:
            return
        link, rows = await self.audit_head(), []
        for event in events:
            link = link.then(event)
            self.audited.append(event)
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
        await self.execute(audit.insert(), rows)
        await self.changed(installation.update().values(audit_seq=link.seq, audit_hash=link.hash))

    async def audit_head(self) -> Link:
        (row,) = await self.rows(sa.select(installation.c.audit_seq, installation.c.audit_hash))
        return Link(row.audit_seq, row.audit_hash)

    async def audit_log(self) -> AsyncIterator[Entry]:
        query, after = sa.select(audit).order_by(audit.c.seq).limit(2000), None
        while rows := await self.rows(query if after is None else query.where(audit.c.seq > after)):
            for row in rows:
                yield Entry(Link(row.seq, row.hash), _event(row))
            after = rows[-1].seq

    async def _with_former_names(self, targets: Collection[str | None]) -> list[str]:
        """The log keeps the name that a target had at the time."""
        names, c = {name for name in targets if name}, known_targets.c
        renames = await self.rows(sa.select(c.name, c.renamed_to).where(c.renamed_to != ""))
        return [*names, *(old for old, new in renames if new in names)]

    async def history(
        self, targets: Collection[str | None], proposal: int | None, offset: int, limit: int | None
    ) -> list[Event]:
        names, newest = await self._with_former_names(targets), audit.c.seq.desc()
        scopes = [audit.c.target.in_(names), *[audit.c.target.is_(None)] * (None in targets)]
        if proposal is not None:
            about = await self.rows(sa.select(audit).filter_by(proposal=proposal).order_by(newest))
            return [_event(row) for row in about if row.target in names][offset:][:limit]
        # Apart, each is read from the end of an index. With OR between them, neither would be.
        most = limit and offset + limit
        ends = (sa.select(audit.c.seq).where(it).order_by(newest).limit(most) for it in scopes)
        latest = sa.union_all(*(each.subquery().select() for each in ends))
        query = sa.select(audit).where(audit.c.seq.in_(latest)).order_by(newest)
        return [_event(row) for row in await self.rows(query.offset(offset).limit(limit))]

    async def events_since(
        self, event: str, targets: Collection[str], moment: datetime
    ) -> list[Event]:
        query = sa.select(audit).filter_by(event=event).order_by(audit.c.seq)
        names = await self._with_former_names(targets)
        query = query.where(audit.c.at >= moment, audit.c.target.in_(names))
        return [_event(row) for row in await self.rows(query)]

    async def count_requests(self, prefix: str, since: datetime) -> int:
        alike = requests.c.key.startswith(prefix, autoescape=True)
        (row,) = await self.rows(sa.select(sa.func.count()).where(requests.c.at > since, alike))
        return int(row[0])

    async def is_known_request(self, request: str) -> bool:
        return bool(await self.row(sa.select(requests).where(requests.c.key == request)))

    async def first_time(self, request: str, now: datetime) -> bool:
        if await self.is_known_request(request):
            return False
        await self.changed(requests.delete().where(requests.c.at < now - _REMEMBER_REQUESTS))
        return await self.changed(requests.insert().values(key=request, at=now))
