"""The `kubernetes` kind, as the registry finds it. Its backend is imported only when needed."""

from driftgate_adapters.backends._shared.discovery import Discovery, SourceTree
from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends.kubernetes.settings import KubernetesSettings
from driftgate_adapters.process.paths import require_paths
from driftgate_core.ports.backend import Backend


class KubernetesKind(KubernetesSettings):
    @classmethod
    def discover(cls, tree: SourceTree) -> Discovery:
        from driftgate_adapters.backends.kubernetes.discover import discover

        return discover(tree)

    async def checkup(self, provisions: Provisions) -> str:
        from driftgate_adapters.backends.kubernetes.checkup import check_cluster

        require_paths(self.path)
        return await check_cluster(self, provisions)

    def backend(self, provisions: Provisions) -> Backend:
        from driftgate_adapters.backends.kubernetes.backend import KubernetesBackend

        return KubernetesBackend(self, provisions)
