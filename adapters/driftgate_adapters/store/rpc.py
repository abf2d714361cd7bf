"""Remote calls ("questions") between servers. A row exists while its asker waits."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from driftgate_adapters.store.queries import Queries
from driftgate_adapters.store.tables import questions
from driftgate_adapters.stored_keys import from_stored, pin_keys


@dataclass(frozen=True)
class Question:
    id: int
    asker: str
    duty: str
    body: Any
    taker: str | None
    answer: Any


pin_keys(Question, "id asker duty body taker answer")


def _available_to(taker: str) -> sa.ColumnElement[bool]:
    """Match unanswered questions that are free, or that this taker took in a commit it saw fail."""
    return (questions.c.taker.is_(None) | (questions.c.taker == taker)) & questions.c.answer.is_(
        None
    )


class Questions(Queries):
    async def ask(self, asker: str, duty: str, body: Any) -> int:
        self._sql.made_work = True
        insert = questions.insert().values(asker=asker, duty=duty, body=body)
        return int(await self._sql.value(insert.returning(questions.c.id)))

    async def get(self, number: int) -> Question | None:
        row = await self._sql.row(sa.select(questions).filter_by(id=number))
        return from_stored(Question, row._asdict()) if row else None

    async def open(self, roles: Collection[str], taker: str) -> list[int]:
        ours = sa.select(questions.c.id).where(questions.c.duty.in_(list(roles)))
        return [row.id for row in await self._sql.rows(ours.where(_available_to(taker)))]

    async def take(self, number: int, taker: str) -> Question | None:
        free = sa.select(questions.c.id).filter_by(id=number).where(_available_to(taker))
        free = free.with_for_update(skip_locked=True).correlate(None)
        take = questions.update().where(questions.c.id.in_(free)).values(taker=taker)
        row = await self._sql.row(take.returning(questions))
        return from_stored(Question, row._asdict()) if row else None

    async def answer(self, number: int, answer: Any) -> None:
        self._sql.made_work = True
        await self._sql.changed(questions.update().filter_by(id=number).values(answer=answer))

    async def remove(self, number: int, servers: Collection[str]) -> None:
        """Delete the question, and any whose asker is no longer among these servers."""
        orphaned = questions.c.asker.not_in(list(servers))
        await self._sql.changed(questions.delete().where((questions.c.id == number) | orphaned))
