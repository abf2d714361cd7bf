"""The `service` kind, as the registry finds it. Its backend is imported only when needed."""

from typing import Self

from driftgate_adapters.backends._shared.patch_kind import PatchKind
from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends.service.settings import ServiceSettings
from driftgate_core.model.catalog import Order
from driftgate_core.ports.backend import Backend


class ServiceKind(ServiceSettings):
    async def checkup(self, provisions: Provisions) -> str:
        from driftgate_adapters.backends.service.backend import checkup

        return await checkup(self, provisions)

    def backend(self, provisions: Provisions) -> Backend:
        from driftgate_adapters.backends.service.backend import ServiceBackend

        return ServiceBackend(self, provisions)

    def patch_kind(self, order: Order, provisions: Provisions) -> PatchKind[Self]:
        from driftgate_adapters.backends.ansible.patch_kinds import PATCH_KINDS

        return PATCH_KINDS[order.action](order.args, provisions)
