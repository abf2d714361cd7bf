"""The `terragrunt` kind, as the registry finds it. Its backend is imported only when needed."""

from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends.terragrunt.settings import TerragruntSettings
from driftgate_core.ports.backend import Backend


class TerragruntKind(TerragruntSettings):
    async def checkup(self, provisions: Provisions) -> str:
        from driftgate_adapters.backends.terragrunt.backend import open_program

        async with open_program(self, provisions) as (program, _):
            return f"{await program.terragrunt.version()}, with {await program.version()}"

    def backend(self, provisions: Provisions) -> Backend:
        from driftgate_adapters.backends.terragrunt.backend import TerragruntBackend

        return TerragruntBackend(self, provisions)
