"""The `terragrunt` kind, as the registry finds it. Its backend is imported only when needed."""

from pathlib import Path

from driftgate_adapters.backends._shared.discovery import Discovery, SourceTree
from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends.terragrunt import watched
from driftgate_adapters.backends.terragrunt.settings import TerragruntSettings
from driftgate_core.ports.backend import Backend


class TerragruntKind(TerragruntSettings):
    @classmethod
    def discover(cls, tree: SourceTree) -> Discovery:
        from driftgate_adapters.backends.terragrunt.discover import discover

        return discover(tree)

    def watched_paths(self, provisions: Provisions) -> list[str]:
        return [*self.repository_paths(), *watched.recall(provisions)]

    def files_read(self) -> set[Path]:
        from driftgate_adapters.backends.terragrunt import files_read

        return files_read.of_unit(self.path) if self.path else set()

    async def checkup(self, provisions: Provisions) -> str:
        from driftgate_adapters.backends.terragrunt.backend import open_program

        async with open_program(self, provisions) as (program, _):
            return f"{await program.terragrunt.version()}, with {await program.version()}"

    def backend(self, provisions: Provisions) -> Backend:
        from driftgate_adapters.backends.terragrunt.backend import TerragruntBackend

        return TerragruntBackend(self, provisions)
