"""The backend of an `ansible` target: its scans and fixes, and its one action."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends.ansible.backend import AnsibleSession
from driftgate_adapters.backends.ansible.playbook_run import PlaybookRun
from driftgate_adapters.backends.ansible.settings import AnsibleSettings
from driftgate_adapters.process import runner
from driftgate_core.model.catalog import Order
from driftgate_core.ports.backend import Prepared, Session


class AnsibleBackend:
    def __init__(self, settings: AnsibleSettings, provisions: Provisions) -> None:
        self._settings, self._provisions = settings, provisions

    @asynccontextmanager
    async def session(self) -> AsyncIterator[Session]:
        async with runner.scratch() as folder:
            playbook = AnsibleSession(self._settings, self._provisions, folder)

            async def plan_order(order: Order) -> Prepared:
                return await PlaybookRun(self._settings, self._provisions, folder, order).prepare()

            yield Session(playbook.plan, plan_order, list_hosts=playbook.list_hosts)
