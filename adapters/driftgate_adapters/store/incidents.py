"""The open incidents."""

import sqlalchemy as sa

from driftgate_adapters.store.forms import stored
from driftgate_adapters.store.queries import Queries
from driftgate_adapters.store.tables import incidents
from driftgate_core.model.incident import Incident


class Incidents(Queries):
    async def _incidents(self, *where: sa.ColumnElement[bool]) -> list[Incident]:
        rows = await self._sql.rows(sa.select(incidents).where(*where).order_by(incidents.c.id))
        return [stored(Incident).validate_python(row.body | {"target": row.target}) for row in rows]

    async def all(self) -> list[Incident]:
        return await self._incidents()

    async def of_proposal(self, number: int) -> list[Incident]:
        return await self._incidents(incidents.c.proposal == number)

    async def on_target(self, target: str) -> list[Incident]:
        return await self._incidents(incidents.c.target == target)

    async def save(self, incident: Incident) -> None:
        columns = {
            "target": incident.target,
            "proposal": incident.proposal,
            "body": stored(Incident).dump_python(incident, mode="json", exclude={"target"}),
        }
        update = incidents.update().filter_by(key=incident.key).values(columns)
        if not await self._sql.changed(update):
            await self._sql.changed(incidents.insert().values(key=incident.key, **columns))
        self._sql.made_work = True

    async def remove(self, incident: Incident) -> None:
        await self._sql.changed(incidents.delete().filter_by(key=incident.key))
