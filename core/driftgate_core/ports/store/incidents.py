"""The open incidents."""

from typing import Protocol

from driftgate_core.model.incident import Incident


class IncidentReader(Protocol):
    async def all(self) -> list[Incident]:
        """Return the incidents, oldest first."""

    async def of_proposal(self, number: int) -> list[Incident]: ...

    async def on_target(self, target: str) -> list[Incident]: ...


class IncidentWriter(IncidentReader, Protocol):
    async def save(self, incident: Incident) -> None: ...

    async def remove(self, incident: Incident) -> None: ...
