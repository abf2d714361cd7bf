"""What each target's backend keeps from one look to the next."""

from collections.abc import Mapping

import sqlalchemy as sa

from driftgate_adapters.store.queries import Queries
from driftgate_adapters.store.tables import memos
from driftgate_core.model.memo import Memo


class Memos(Queries):
    async def memos(self, target: str) -> dict[str, Memo]:
        rows = await self.rows(sa.select(memos).filter_by(target=target))
        return {row.address: Memo(row.data, row.dismissed) for row in rows}

    async def save_memos(self, target: str, changed: Mapping[str, Memo | None], /) -> None:
        if not changed:
            return
        old = memos.delete().filter_by(target=target, address=sa.bindparam("old"))
        await self.execute(old, [{"old": address} for address in changed])
        rows = [
            {"target": target, "address": address, "data": memo.data, "dismissed": memo.dismissed}
            for address, memo in changed.items()
            if memo
        ]
        if rows:
            await self.execute(memos.insert(), rows)
