"""A backend whose every plan comes with the results of the target's policies."""

import json
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace

from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.policies.command import PolicyCommand
from driftgate_core.commands import views
from driftgate_core.errors import BackendError
from driftgate_core.model.catalog import Order
from driftgate_core.model.envelope import Bound
from driftgate_core.model.plan import Plan
from driftgate_core.model.target import Target
from driftgate_core.policy import gate
from driftgate_core.ports.backend import Backend, PlanDocuments, PlanResult, Prepared, Session
from driftgate_core.redaction import Redactor


@dataclass(frozen=True)
class Policies:
    """The policies that apply to one target."""

    commands: Sequence[PolicyCommand]
    target: Target
    bound: Bound
    provisions: Provisions

    def around(self, backend: Backend) -> Backend:
        return _CheckedBackend(backend, self) if self.commands else backend

    async def checked(self, plan: Plan, session: Session | None = None) -> Plan:
        """Return the session's newest plan with its results."""
        try:
            given = await self._documents(plan, session)
        except BackendError as error:
            why = f"The plan couldn't be read for it: {error}"
            return replace(plan, policies=tuple(each.not_run(why) for each in self.commands))
        results = [await each.check(given.texts, given.redactor) for each in self.commands]
        return replace(plan, policies=tuple(results))

    async def unmet_by(self, plan: Plan) -> list[str]:
        """Return the names of the policies that an order's plan doesn't pass."""
        return (await self.checked(plan)).unmet_policies() if self.commands else []

    async def _documents(self, plan: Plan, session: Session | None) -> PlanDocuments:
        if session and session.plan_documents and not plan.order:
            return await session.plan_documents()
        proposed = views.unproposed(self.target, plan, gate.tier_of(plan.envelope, self.bound))
        return PlanDocuments([json.dumps(proposed)], Redactor(self.provisions.secrets))


@dataclass(frozen=True)
class _CheckedBackend:
    inner: Backend
    policies: Policies

    @asynccontextmanager
    async def session(self) -> AsyncIterator[Session]:
        async with self.inner.session() as inner:

            async def with_results(result: PlanResult) -> PlanResult:
                if result.plan is None:
                    return result
                checked = await self.policies.checked(result.plan, inner)
                prepared = result.prepared and replace(result.prepared, plan=checked)
                return PlanResult(replace(result.survey, plan=checked), prepared)

            async def plan(only: Sequence[str] = ()) -> PlanResult:
                return await with_results(await inner.plan(only))

            async def look(addresses: Sequence[str]) -> PlanResult | None:
                result = await inner.look(addresses) if inner.look else None
                return result and await with_results(result)

            async def plan_order(order: Order) -> Prepared | None:
                prepared = await inner.prepare(order)
                if prepared is None:
                    return None
                return replace(prepared, plan=await self.policies.checked(prepared.plan, inner))

            yield replace(
                inner,
                plan=plan,
                plan_order=plan_order if inner.plan_order else None,
                # A narrow plan lacks the unchanged resources, which a policy may need to see.
                plan_narrowly=None,
                look=look if inner.look and not inner.plan_documents else None,
            )
