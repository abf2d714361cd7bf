"""The `ansible` kind, as the registry finds it. Its backend is imported only when needed."""

from typing import Self

from driftgate_adapters.backends._shared.discovery import Discovery, SourceTree
from driftgate_adapters.backends._shared.patch_kind import PatchKind
from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends.ansible.catalog import PLAYBOOK
from driftgate_adapters.backends.ansible.settings import AnsibleSettings
from driftgate_core.model.catalog import CatalogAction, Order
from driftgate_core.ports.backend import Backend


class AnsibleKind(AnsibleSettings):
    @classmethod
    def discover(cls, tree: SourceTree) -> Discovery:
        from driftgate_adapters.backends.ansible.discover import discover

        return discover(tree)

    async def checkup(self, provisions: Provisions) -> str:
        from driftgate_adapters.backends.ansible.program import Program
        from driftgate_adapters.process import runner

        async with runner.scratch() as folder:
            return await Program(self, provisions, folder).checkup()

    def actions(self) -> tuple[CatalogAction, ...]:
        return () if PLAYBOOK.name in self.extra_actions else (PLAYBOOK,)

    def backend(self, provisions: Provisions) -> Backend:
        from driftgate_adapters.backends.ansible.target import AnsibleBackend

        return AnsibleBackend(self, provisions)

    def patch_kind(self, order: Order, provisions: Provisions) -> PatchKind[Self]:
        from driftgate_adapters.backends.ansible.patch_kinds import PATCH_KINDS

        return PATCH_KINDS[order.action](order.args, provisions)
