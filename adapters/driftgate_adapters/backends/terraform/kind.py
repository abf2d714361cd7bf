"""The `terraform` kind, as the registry finds it. Its backend is imported only when needed."""

from pathlib import Path

from driftgate_adapters.backends._shared.discovery import Discovery, SourceTree
from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends.terraform.settings import TerraformSettings
from driftgate_adapters.process.paths import require_paths
from driftgate_core.ports.backend import Backend


class TerraformKind(TerraformSettings):
    @classmethod
    def discover(cls, tree: SourceTree) -> Discovery:
        from driftgate_adapters.backends.terraform.discover import discover

        return discover(tree)

    async def checkup(self, provisions: Provisions) -> str:
        from driftgate_adapters.backends.terraform.program import Program

        require_paths(self.path, self.plan_json, *self.var_files)
        if self.path is None:
            return "a captured plan"
        return await Program(self, self.path, provisions).version()

    def files_read(self) -> set[Path]:
        from driftgate_adapters.backends.terraform import files_read

        return files_read.of_root(self.path, self.var_files) if self.path else set()

    def backend(self, provisions: Provisions) -> Backend:
        from driftgate_adapters.backends.terraform.backend import TerraformBackend

        return TerraformBackend(self, provisions)
