"""The hints: reasons to look at a target, and the writes behind them."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime

import sqlalchemy as sa

from driftgate_adapters.store.forms import stored
from driftgate_adapters.store.queries import Queries, batches
from driftgate_adapters.store.tables import hints
from driftgate_core.model.edit import Edit
from driftgate_core.model.hint import Backlog, Hint

_WAITING = hints.c.due_at.is_not(None)
# Every round of a server runs this, so it is built once.
_BACKLOGS = (
    sa.select(
        hints.c.target,
        sa.func.min(hints.c.due_at),
        sa.func.min(hints.c.received_at),
        sa.func.max(hints.c.received_at),
    )
    .where(_WAITING)
    .group_by(hints.c.target)
)
_FORGOTTEN_AT_ONCE = 2000


class Hints(Queries):
    async def _hints(self, *where: sa.ColumnElement[bool]) -> list[Hint]:
        return [
            Hint(
                row.target,
                row.address,
                row.received_at,
                stored(Edit).validate_python(row.edit) if row.edit else None,
                row.id,
            )
            for row in await self._sql.rows(sa.select(hints).where(*where))
        ]

    async def waiting(
        self, targets: Collection[str] | None = None, due_by: datetime | None = None
    ) -> list[Hint]:
        due = hints.c.due_at <= due_by if due_by else _WAITING
        if targets is None:
            return _oldest_first(await self._hints(due))
        found = []
        for batch in batches(targets):
            found += await self._hints(due, hints.c.target.in_(batch))
        return _oldest_first(found)

    async def backlogs(self) -> dict[str, Backlog]:
        rows = await self._sql.rows(_BACKLOGS)
        return {target: Backlog(*times) for target, *times in rows}

    async def with_edits(self, target: str, addresses: Collection[str]) -> list[Hint]:
        c, found = hints.c, []
        for batch in batches(addresses):
            found += await self._hints(
                c.target == target, c.address.in_(batch), c.edit.is_not(None)
            )
        return _oldest_first(found)

    async def add(self, new: Sequence[Hint], /) -> None:
        rows = [
            {
                "target": hint.target,
                "address": hint.address,
                "received_at": hint.received_at,
                "edit": stored(Edit).dump_python(hint.edit, mode="json") if hint.edit else None,
                "due_at": hint.received_at,
            }
            for hint in new
        ]
        await self._sql.insert(hints, rows)
        self._sql.made_work |= bool(rows)

    async def mark_looked(self, numbers: Collection[int], /) -> None:
        for batch in batches(numbers):
            await self._sql.execute(hints.update().where(hints.c.id.in_(batch)).values(due_at=None))

    async def look_again(self, times: Mapping[int, datetime], /) -> None:
        if times:
            update = hints.update().filter_by(id=sa.bindparam("number"))
            rows = [{"number": number, "due_at": time} for number, time in times.items()]
            await self._sql.execute(update, rows)

    async def remove(self, numbers: Collection[int], /) -> None:
        for batch in batches(numbers):
            await self._sql.execute(hints.delete().where(hints.c.id.in_(batch)))

    async def forget_targets(self, targets: Collection[str], /) -> None:
        for batch in batches(targets):
            await self._sql.execute(hints.delete().where(hints.c.target.in_(batch)))

    async def forget_before(self, moment: datetime, /) -> int:
        old = sa.select(hints.c.id).where(hints.c.received_at < moment).limit(_FORGOTTEN_AT_ONCE)
        numbers = [row.id for row in await self._sql.rows(old)]
        await self.remove(numbers)
        return len(numbers)


def _oldest_first(found: Sequence[Hint]) -> list[Hint]:
    return sorted(found, key=lambda hint: (hint.received_at, hint.id))
