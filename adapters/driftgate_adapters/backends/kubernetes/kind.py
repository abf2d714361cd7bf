"""The `kubernetes` kind, as the registry finds it. Its backend is imported only when needed."""

from pathlib import Path

from driftgate_adapters.backends._shared.discovery import Discovery, SourceTree
from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends.kubernetes.settings import KubernetesSettings
from driftgate_adapters.process.paths import require_paths
from driftgate_core.model.diagnosis import Diagnosis, Inquiry
from driftgate_core.ports.backend import Backend
from driftgate_core.ports.tools import Diagnoser, Watcher, WatchListener


class KubernetesKind(KubernetesSettings):
    @classmethod
    def discover(cls, tree: SourceTree) -> Discovery:
        from driftgate_adapters.backends.kubernetes.discover import discover

        return discover(tree)

    async def checkup(self, provisions: Provisions) -> str:
        from driftgate_adapters.backends.kubernetes import manifests
        from driftgate_adapters.backends.kubernetes.checkup import check_cluster, check_watch
        from driftgate_adapters.backends.kubernetes.kubectl import Kubectl

        require_paths(self.path)
        cluster = await check_cluster(self, provisions)
        if self.watch:
            kubectl = Kubectl(self, provisions)
            objects, _ = await manifests.read(kubectl, self.path)
            await check_watch(kubectl, objects)
        return cluster

    def files_read(self) -> set[Path]:
        from driftgate_adapters.backends.kubernetes.kustomize import sources

        return sources.files_read(self.path)

    def files_to_copy(self) -> set[Path]:
        from driftgate_adapters.backends.kubernetes.kustomize import sources

        return sources.of(self.path)

    def watcher(self, provisions: Provisions) -> Watcher | None:
        async def watch(listener: WatchListener) -> None:
            from driftgate_adapters.backends.kubernetes.watch import ClusterWatch

            await ClusterWatch(self, provisions).run(listener)

        return watch if self.watch else None

    def diagnoser(self, provisions: Provisions) -> Diagnoser | None:
        async def look(inquiry: Inquiry) -> Diagnosis:
            from driftgate_adapters.backends.kubernetes.why.diagnose import diagnose

            return await diagnose(self, provisions, inquiry)

        return look

    def backend(self, provisions: Provisions) -> Backend:
        from driftgate_adapters.backends.kubernetes.backend import KubernetesBackend

        return KubernetesBackend(self, provisions)
