"""Commands from chat, from before they are acknowledged until they are answered."""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta

import sqlalchemy as sa

from driftgate_adapters.store.forms import stored
from driftgate_adapters.store.queries import Queries
from driftgate_adapters.store.tables import UtcTime, commands
from driftgate_core.model.command import Command, StoredCommand

# An answered command's key is kept much longer than a platform repeats a delivery.
_REMEMBERED = timedelta(days=1)
_ADD = sa.text(
    "INSERT INTO commands (key, received_at, body, worker, until) "
    "VALUES (:key, :received_at, :body, :worker, :until) ON CONFLICT DO NOTHING"
).bindparams(
    sa.bindparam("received_at", type_=UtcTime),
    sa.bindparam("until", type_=UtcTime),
    sa.bindparam("body", type_=sa.JSON),
)


def _abandoned(platform: str, now: datetime) -> sa.Select[str]:
    on_platform = commands.c.key.startswith(f"{platform}:")
    return sa.select(commands.c.key).where(commands.c.until <= now, on_platform)


def _own(keys: Collection[str], worker: str) -> sa.ColumnElement[bool]:
    return commands.c.key.in_(list(keys)) & (commands.c.worker == worker)


class Commands(Queries):
    async def add(self, new: Sequence[StoredCommand], worker: str, until: datetime) -> set[str]:
        rows = [
            {
                "key": entry.command.key,
                "received_at": entry.received_at,
                "body": stored(Command).dump_python(entry.command, mode="json"),
                "worker": worker,
                "until": until,
            }
            # In one order everywhere, so that two replicas can't deadlock.
            for entry in sorted(new, key=lambda entry: entry.command.key)
        ]
        keys = {entry.command.key for entry in new}
        # Only SQLite's driver counts the rows of such a statement.
        if (await self._sql.execute(_ADD, rows)).rowcount == len(rows):
            return keys
        ours = sa.select(commands.c.key).where(_own(keys, worker))
        return {row.key for row in await self._sql.rows(ours.where(commands.c.until == until))}

    async def renew(self, keys: Collection[str], worker: str, until: datetime) -> None:
        await self._sql.changed(commands.update().where(_own(keys, worker)).values(until=until))

    async def abandoned(self, platform: str, now: datetime) -> set[str]:
        return {row.key for row in await self._sql.rows(_abandoned(platform, now))}

    async def take(
        self, keys: Collection[str], worker: str, now: datetime, until: datetime
    ) -> list[StoredCommand]:
        c = commands.c
        free = sa.select(c.key).where(c.key.in_(list(keys)), c.until <= now)
        free = free.with_for_update(skip_locked=True).correlate(None)
        take = commands.update().where(c.key.in_(free)).values(worker=worker, until=until)
        return [
            StoredCommand(stored(Command).validate_python(row.body), row.received_at, row.outcome)
            for row in await self._sql.rows(take.returning(commands))
        ]

    async def save_outcome(self, key: str, worker: str, outcome: str) -> bool:
        return await self._sql.changed(
            commands.update().where(_own([key], worker)).values(outcome=outcome)
        )

    async def close(self, keys: Collection[str], worker: str, now: datetime) -> None:
        close = commands.update().where(_own(keys, worker))
        await self._sql.changed(close.values(body=sa.null(), outcome=None, worker=None, until=None))
        old = commands.c.worker.is_(None) & (commands.c.received_at < now - _REMEMBERED)
        await self._sql.changed(commands.delete().where(old))
