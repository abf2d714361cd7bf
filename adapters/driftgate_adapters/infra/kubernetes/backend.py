"""A folder of manifests, or a Kustomization, against a cluster."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from driftgate_adapters.infra.kubernetes.cluster import Cluster, connect
from driftgate_adapters.infra.kubernetes.kubectl import Kubectl
from driftgate_adapters.infra.kubernetes.objects import Json
from driftgate_adapters.infra.kubernetes.session import ClusterSession
from driftgate_adapters.infra.kubernetes.settings import KubernetesSettings
from driftgate_adapters.infra.settings import Provisions
from driftgate_core.digest import Digester
from driftgate_core.ports import Session


class KubernetesBackend:
    def __init__(self, settings: KubernetesSettings, provisions: Provisions) -> None:
        self._settings, self._provisions = settings, provisions

    @asynccontextmanager
    async def session(self) -> AsyncIterator[Session]:
        kubectl = Kubectl(self._settings, self._provisions)
        async with connect(kubectl) as cluster:
            yield _Manifests(cluster, kubectl, self._settings, self._provisions.digest)


class _Manifests(ClusterSession):
    def __init__(
        self, cluster: Cluster, kubectl: Kubectl, settings: KubernetesSettings, digest: Digester
    ) -> None:
        super().__init__(cluster, settings, digest)
        self._kubectl, self._path = kubectl, settings.path

    async def declared(self) -> list[Json]:
        return await self._kubectl.read(self._path)
