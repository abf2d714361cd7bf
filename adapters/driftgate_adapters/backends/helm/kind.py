"""The `helm` kind, as the registry finds it. Its backend is imported only when needed."""

from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends.helm.settings import HelmSettings
from driftgate_core.model.diagnosis import Diagnosis, Inquiry
from driftgate_core.ports.backend import Backend
from driftgate_core.ports.tools import Diagnoser, Watcher, WatchListener


class HelmKind(HelmSettings):
    async def checkup(self, provisions: Provisions) -> str:
        from driftgate_adapters.backends.helm.program import Helm, NoRelease
        from driftgate_adapters.backends.helm.rendering import render
        from driftgate_adapters.backends.helm.watch import record_streams
        from driftgate_adapters.backends.kubernetes.checkup import check_cluster, check_watch
        from driftgate_adapters.backends.kubernetes.kubectl import Kubectl

        cluster, kubectl = await check_cluster(self, provisions), Kubectl(self, provisions)
        await kubectl.pin()
        helm = Helm(self, kubectl)
        try:
            latest = (await helm.history())[-1]
        except NoRelease:
            if not self.chart:
                raise
            await render(helm, self, self.values)
            return f"the release isn't installed yet, on {cluster}"
        if self.chart and latest.status == "deployed":
            await render(helm, self, self.values)
        if self.watch:
            records = record_streams(self.release, kubectl.namespace, kubectl.env)
            await check_watch(kubectl, await helm.objects(latest.number), *records)
        return f"revision {latest.number} is {latest.status}, on {cluster}"

    def watcher(self, provisions: Provisions) -> Watcher | None:
        async def watch(listener: WatchListener) -> None:
            from driftgate_adapters.backends.helm.watch import ReleaseWatch

            await ReleaseWatch(self, provisions).run(listener)

        return watch if self.watch else None

    def diagnoser(self, provisions: Provisions) -> Diagnoser | None:
        async def look(inquiry: Inquiry) -> Diagnosis:
            from driftgate_adapters.backends.kubernetes.why.diagnose import diagnose

            return await diagnose(self, provisions, inquiry, self.release)

        return look

    def backend(self, provisions: Provisions) -> Backend:
        from driftgate_adapters.backends.helm.backend import HelmBackend

        return HelmBackend(self, provisions)
