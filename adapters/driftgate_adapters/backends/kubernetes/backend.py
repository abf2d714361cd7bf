"""The Kubernetes backend, which compares manifests or a Kustomization with a cluster."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace

from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends.kubernetes import manifests
from driftgate_adapters.backends.kubernetes.cluster import Cluster, connect
from driftgate_adapters.backends.kubernetes.compare import Comparison, Declared, resolve
from driftgate_adapters.backends.kubernetes.kubectl import Kubectl
from driftgate_adapters.backends.kubernetes.orphans.finder import OrphanFinder
from driftgate_adapters.backends.kubernetes.orphans.result import Orphans
from driftgate_adapters.backends.kubernetes.session import ClusterSession
from driftgate_adapters.backends.kubernetes.settings import KubernetesSettings
from driftgate_adapters.files import in_thread
from driftgate_core.model.patch import Rewrite
from driftgate_core.model.plan import Change
from driftgate_core.ports.backend import Session


class KubernetesBackend:
    def __init__(self, settings: KubernetesSettings, provisions: Provisions) -> None:
        self._settings, self._provisions = settings, provisions

    @asynccontextmanager
    async def session(self) -> AsyncIterator[Session]:
        kubectl = Kubectl(self._settings, self._provisions)
        async with connect(kubectl) as cluster:
            yield _Manifests(cluster, kubectl, self._settings, self._provisions).session()


class _Manifests(ClusterSession):
    def __init__(
        self,
        cluster: Cluster,
        kubectl: Kubectl,
        settings: KubernetesSettings,
        provisions: Provisions,
    ) -> None:
        super().__init__(cluster, settings, provisions)
        self._kubectl, self._path = kubectl, settings.path

    async def resolved(self) -> Declared:
        objects, unread = await manifests.read(self._kubectl, self._path)
        return replace(await resolve(self.cluster, objects), unread=unread)

    async def orphans(
        self, declared: Declared, found: Comparison, drifted: Sequence[Change]
    ) -> Orphans:
        finder = OrphanFinder(
            self.cluster, self.lists, self.scope, self.settings, self._provisions, declared, found
        )
        return await finder.find(drifted)

    def session(self) -> Session:
        return replace(super().session(), rewrite=self._rewrite)

    async def _rewrite(self, addresses: Sequence[str]) -> Rewrite:
        declared = [address for address in addresses if address in self.drift]
        rewrite = await self._rewrite_declared(declared) if declared else Rewrite({}, {}, {})
        why = "it was removed from the manifests. Restore its manifest, or dismiss its finding"
        orphans = {address: why for address in addresses if address not in self.drift}
        return replace(rewrite, left={**rewrite.left, **orphans})

    async def _rewrite_declared(self, addresses: Sequence[str]) -> Rewrite:
        from driftgate_adapters.backends.kubernetes import accept
        from driftgate_adapters.backends.kubernetes.kustomize import accept as overlay
        from driftgate_adapters.backends.kubernetes.kustomize.sources import kustomization_in

        if kustomization_in(self._path):
            return await overlay.rewrite(
                self.drift, addresses, self._path, self._kubectl, self.cluster
            )
        writes, cluster = {address: self.drift[address] for address in addresses}, self.cluster
        return await in_thread(
            accept.rewrite, writes, self._path, cluster.default_namespace, cluster.redactor
        )
