"""A session that hands everything to another, and has a say on each plan that comes back."""

from collections.abc import Sequence
from dataclasses import replace

from driftgate_core.model.catalog import Order
from driftgate_core.model.inventory import Inventory
from driftgate_core.model.patch import Rewrite
from driftgate_core.model.plan import Change, Plan
from driftgate_core.model.survey import Survey
from driftgate_core.ports.backend import Journal, Session


class Relay(Session):
    def __init__(self, inner: Session) -> None:
        self._inner = inner

    def passed(self, plan: Plan, order: Order | None) -> Plan:
        raise NotImplementedError

    async def plan(self, only: Sequence[str] = ()) -> Survey:
        survey = await self._inner.plan(only)
        plan = survey.plan and replace(self.passed(survey.plan, None), only=tuple(only))
        return replace(survey, plan=plan)

    async def prepare(self, order: Order) -> Plan | None:
        plan = await self._inner.prepare(order)
        return plan and self.passed(plan, order)

    def snapshot(self) -> dict[str, str]:
        return self._inner.snapshot()

    async def apply(self, journal: Journal) -> None:
        await self._inner.apply(journal)

    async def settle(self) -> str | None:
        return await self._inner.settle()

    async def undo(self, journal: Journal) -> str:
        return await self._inner.undo(journal)

    async def place(self) -> str:
        return await self._inner.place()

    async def inventory(self) -> Inventory:
        return await self._inner.inventory()

    async def rewrite(self, addresses: Sequence[str]) -> Rewrite:
        return await self._inner.rewrite(addresses)

    def ignore_rule(self, changes: Sequence[Change]) -> str:
        return self._inner.ignore_rule(changes)
