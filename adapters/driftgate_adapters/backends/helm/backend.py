"""The Helm backend, which compares a release with the cluster, and with git if it has a chart."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends.helm.git_session import GitSession
from driftgate_adapters.backends.helm.program import Helm
from driftgate_adapters.backends.helm.release import ReleaseSession
from driftgate_adapters.backends.helm.settings import HelmSettings
from driftgate_adapters.backends.kubernetes.cluster import connect
from driftgate_adapters.backends.kubernetes.kubectl import Kubectl
from driftgate_core.ports.backend import Session


class HelmBackend:
    def __init__(self, settings: HelmSettings, provisions: Provisions) -> None:
        self._settings, self._provisions = settings, provisions

    @asynccontextmanager
    async def session(self) -> AsyncIterator[Session]:
        settings, provisions = self._settings, self._provisions
        kubectl = Kubectl(settings, provisions)
        async with connect(kubectl) as cluster, AsyncExitStack() as copies:
            helm = Helm(settings, kubectl)
            if settings.chart:
                yield GitSession(cluster, helm, settings, provisions, copies).session()
            else:
                yield ReleaseSession(cluster, helm, settings, provisions).session()
