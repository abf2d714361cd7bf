"""The keys of a `compose` target."""

from dataclasses import replace
from typing import Annotated

from driftgate_adapters.backends._shared.settings import Provisions, TargetSettings
from driftgate_adapters.settings import FilePath, OneOrMore, Text
from driftgate_core.ports.backend import Backend
from driftgate_core.workflows.runtime.memory import TemporaryMemory


class ComposeSettings(TargetSettings):
    path: FilePath
    # These are inside `path`.
    files: Annotated[tuple[Text, ...], OneOrMore] = ()
    project: Text | None = None
    profiles: Annotated[tuple[Text, ...], OneOrMore] = ()
    binary: Text | None = None

    identity_keys = ("path", "files", "project", "profiles")

    def observe_only(self) -> str | None:
        return "Compose has no plan to approve. “docker compose up -d” mends this"

    async def checkup(self, provisions: Provisions) -> str:
        from driftgate_adapters.backends.compose.backend import Project

        survey = await Project(self, replace(provisions, memory=TemporaryMemory())).plan()
        return f"{len(survey.seen)} services can be compared"

    def backend(self, provisions: Provisions) -> Backend:
        from driftgate_adapters.backends.compose.backend import ComposeBackend

        return ComposeBackend(self, provisions)
