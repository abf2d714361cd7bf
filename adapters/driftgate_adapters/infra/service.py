"""The `service` kind, which has checks, alerts and runbooks, and no code to compare with."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import ClassVar

from driftgate_adapters.infra.observing import Observing
from driftgate_adapters.infra.settings import Provisions, TargetSettings
from driftgate_core.model.plan import Survey
from driftgate_core.ports import Backend, Session
from driftgate_core.text import count


class _Nothing(Observing):
    @asynccontextmanager
    async def session(self) -> AsyncIterator[Session]:
        yield self

    async def plan(self, only: Sequence[str] = ()) -> Survey:
        return Survey(None, frozenset())


class ServiceSettings(TargetSettings):
    has_drift: ClassVar[bool] = False

    async def checkup(self, provisions: Provisions) -> str:
        self.tool_environment(provisions)
        return f"a service with {count(len(self.checks), 'check')}"

    def backend(self, provisions: Provisions) -> Backend:
        return _Nothing()
