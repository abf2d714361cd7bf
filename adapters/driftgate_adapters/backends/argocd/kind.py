"""The `argocd` kind, as the registry finds it. Its backend is imported only when needed."""

from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends.argocd.settings import ArgoSettings
from driftgate_core.ports.backend import Backend
from driftgate_core.text import count


class ArgoKind(ArgoSettings):
    async def checkup(self, provisions: Provisions) -> str:
        from driftgate_adapters.backends.argocd.api import open_argo

        async with open_argo(self, provisions) as argo:
            names = await argo.names()
            for name in names:
                await argo.application(name)
        return f"{count(len(names), 'application')} in Argo CD"

    def backend(self, provisions: Provisions) -> Backend:
        from driftgate_adapters.backends.argocd.backend import ArgoBackend

        return ArgoBackend(self, provisions)
