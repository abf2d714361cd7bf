"""The `fleet` kind, as the registry finds it. Its backend is imported only when needed."""

from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends.fleet.settings import FleetSettings
from driftgate_core.ports.backend import Backend


class FleetKind(FleetSettings):
    async def checkup(self, provisions: Provisions) -> str:
        from driftgate_adapters.backends.kubernetes.checkup import check_cluster

        return await check_cluster(self, provisions)

    def backend(self, provisions: Provisions) -> Backend:
        from driftgate_adapters.backends.fleet.backend import FleetBackend

        return FleetBackend(self, provisions)
