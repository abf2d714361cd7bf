"""A proxy for the tools of a target that another server works on."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Concatenate, NoReturn, ParamSpec, TypeVar

from driftgate_adapters.store.forms import stored
from driftgate_bot.server.remote import rpc, sealing
from driftgate_bot.server.remote.exchange import Exchange
from driftgate_bot.server.server_role import ServerRole
from driftgate_core.errors import BackendError
from driftgate_core.model.catalog import Order
from driftgate_core.model.diagnosis import Diagnosis, Inquiry, LogTail
from driftgate_core.model.inventory import Inventory
from driftgate_core.model.patch import Patch, Sent
from driftgate_core.model.plan import Plan
from driftgate_core.model.symptom import Reading
from driftgate_core.model.target import Target
from driftgate_core.ports.backend import Journal, PlanResult, Prepared, Session
from driftgate_core.ports.tools import TargetTools
from driftgate_core.workflows.runtime import presence
from driftgate_core.workflows.runtime.context import Context

P = ParamSpec("P")
T = TypeVar("T")


@dataclass(frozen=True)
class RemoteBackend:
    """The backend, editor and checks of a target that other servers work on."""

    exchange: Exchange
    target: Target

    async def _ask(
        self,
        question: Callable[Concatenate[Context, str, P], Awaitable[T]],
        *args: P.args,
        **named: P.kwargs,
    ) -> T:
        role = presence.working(self.target.environment)
        return await self.exchange.ask(role, question, self.target.name, *args, **named)

    @asynccontextmanager
    async def session(self) -> AsyncIterator[Session]:
        yield Session(self._plan, plan_order=self._plan_order, list_hosts=self._list_hosts)

    async def _plan(self, only: Sequence[str] = ()) -> PlanResult:
        survey = await self._ask(rpc.plan, only)
        return PlanResult(survey, self._for_review(survey.plan))

    async def _plan_order(self, order: Order) -> Prepared | None:
        return self._for_review(await self._ask(rpc.prepare, order))

    async def _list_hosts(self) -> Inventory:
        return await self._ask(rpc.inventory)

    def _for_review(self, plan: Plan | None) -> Prepared | None:
        async def refuse(*_: Journal) -> NoReturn:
            raise BackendError(f"Only a worker for {self.target.environment} can apply this.")

        return Prepared(plan, apply=refuse, verify=refuse) if plan else None

    async def amend(self, patch_kind: Order, addresses: Sequence[str]) -> tuple[Patch, Sent | None]:
        return await self._ask(rpc.amend, patch_kind, addresses)

    async def is_open(self, ticket: str) -> bool:
        return await self._ask(rpc.is_open, ticket)

    async def check(self) -> Sequence[Reading]:
        return await self._ask(rpc.check)

    async def diagnose(self, inquiry: Inquiry) -> Diagnosis:
        key = sealing.OneTimeKey()
        found, log = await self._ask(rpc.diagnose, inquiry, key.public)
        return replace(found, log=stored(LogTail).validate_json(key.unseal(log))) if log else found


def with_remote_backends(ctx: Context, role: ServerRole, exchange: Exchange) -> Context:
    """Return the context with remote proxies for the tools of other servers' environments."""
    tools = dict(ctx.tools)
    for name, target in ctx.estate.targets.items():
        if not role.works_on(target.environment):
            remote = RemoteBackend(exchange, target)
            tools[name] = TargetTools(
                remote,
                remote,
                remote.check if ctx.probe_of(name) else None,
                diagnoser=remote.diagnose if ctx.diagnoser_of(name) else None,
            )
    return replace(ctx, tools=tools, identify_remotely=exchange.identify_remotely)
