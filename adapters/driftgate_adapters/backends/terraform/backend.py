"""The backend: a session on a live root, or on a captured plan."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace

from driftgate_adapters.backends._shared.observe_only import observe_only_session
from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends.terraform.captured import CapturedPlan
from driftgate_adapters.backends.terraform.live_root import LiveRoot
from driftgate_adapters.backends.terraform.program import Program
from driftgate_adapters.backends.terraform.settings import TerraformSettings
from driftgate_adapters.process import runner
from driftgate_core.ports.backend import Session


class TerraformBackend:
    def __init__(self, settings: TerraformSettings, provisions: Provisions) -> None:
        self._settings, self._provisions = settings, provisions

    @asynccontextmanager
    async def session(self) -> AsyncIterator[Session]:
        settings, provisions = self._settings, self._provisions
        if settings.path is None:
            captured = CapturedPlan(settings, provisions)
            yield replace(observe_only_session(captured.scan), plan_documents=captured.documents)
            return
        program = Program(settings, settings.path, provisions)
        async with runner.scratch() as folder, AsyncExitStack() as exit_stack:
            yield LiveRoot(program, folder, provisions, exit_stack).session()
