"""What each target's backend keeps from one scan to the next."""

from collections.abc import Collection, Mapping

import sqlalchemy as sa

from driftgate_adapters.store.queries import Queries, batches
from driftgate_adapters.store.tables import memos
from driftgate_core.model.memo import Memo


class Memos(Queries):
    async def get(self, target: str, address: str) -> Memo | None:
        rows = await self._sql.rows(sa.select(memos).filter_by(target=target, address=address))
        return next((Memo(row.data, row.dismissed) for row in rows), None)

    async def of_target(self, target: str) -> dict[str, Memo]:
        columns = sa.select(memos.c.address, memos.c.data, memos.c.dismissed)
        rows = await self._sql.rows(columns.filter_by(target=target))
        return {address: Memo(data, dismissed) for address, data, dismissed in rows}

    async def at_addresses(self, addresses: Collection[str]) -> list[tuple[str, str, Memo]]:
        self._sql.require_write_lock()
        found = []
        for batch in batches(addresses):
            rows = await self._sql.rows(sa.select(memos).where(memos.c.address.in_(batch)))
            found += [(row.target, row.address, Memo(row.data, row.dismissed)) for row in rows]
        return found

    async def save(self, target: str, changed: Mapping[str, Memo | None], /) -> None:
        if not changed:
            return
        old = memos.delete().filter_by(target=target, address=sa.bindparam("old"))
        await self._sql.execute(old, [{"old": address} for address in changed])
        rows = [
            {"target": target, "address": address, "data": memo.data, "dismissed": memo.dismissed}
            for address, memo in changed.items()
            if memo
        ]
        if rows:
            await self._sql.execute(memos.insert(), rows)
