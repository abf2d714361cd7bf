"""The `compose` kind, as the registry finds it. Its backend is imported only when needed."""

from dataclasses import replace

from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends.compose.settings import ComposeSettings
from driftgate_core.ports.backend import Backend
from driftgate_core.workflows.runtime.memory import TemporaryMemory


class ComposeKind(ComposeSettings):
    async def checkup(self, provisions: Provisions) -> str:
        from driftgate_adapters.backends.compose.backend import Project

        survey = await Project(self, replace(provisions, memory=TemporaryMemory())).scan()
        return f"{len(survey.seen)} services can be compared"

    def backend(self, provisions: Provisions) -> Backend:
        from driftgate_adapters.backends.compose.backend import ComposeBackend

        return ComposeBackend(self, provisions)
