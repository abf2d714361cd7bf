"""Each environment's freeze."""

import sqlalchemy as sa

from driftgate_adapters.store.forms import stored
from driftgate_adapters.store.queries import Queries
from driftgate_adapters.store.tables import freezes
from driftgate_core.model.calendar import FreezeState


class Freezes(Queries):
    async def all(self) -> dict[str, FreezeState]:
        rows = await self._sql.rows(sa.select(freezes))
        return {row.environment: stored(FreezeState).validate_python(row.body) for row in rows}

    async def save(self, environment: str, freeze_state: FreezeState) -> None:
        await self._sql.changed(freezes.delete().filter_by(environment=environment))
        body = stored(FreezeState).dump_python(freeze_state, mode="json")
        await self._sql.changed(freezes.insert().values(environment=environment, body=body))
