"""The `helm` kind, as the registry finds it. Its backend is imported only when needed."""

from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends.helm.settings import HelmSettings
from driftgate_core.ports.backend import Backend


class HelmKind(HelmSettings):
    async def checkup(self, provisions: Provisions) -> str:
        from driftgate_adapters.backends.helm.program import Helm
        from driftgate_adapters.backends.kubernetes.checkup import check_cluster
        from driftgate_adapters.backends.kubernetes.kubectl import Kubectl

        cluster, kubectl = await check_cluster(self, provisions), Kubectl(self, provisions)
        await kubectl.pin()
        latest = (await Helm(self, kubectl).history())[-1]
        return f"revision {latest.number} is {latest.status}, on {cluster}"

    def backend(self, provisions: Provisions) -> Backend:
        from driftgate_adapters.backends.helm.backend import HelmBackend

        return HelmBackend(self, provisions)
