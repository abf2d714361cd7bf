"""Checking plugins' plans before the gate sees them, and handling plugins that fail to load."""

from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import cast

from pydantic import ConfigDict

from driftgate_adapters.backends._shared.plugin_session import PluginBackend, PluginSession
from driftgate_adapters.backends._shared.settings import Provisions, TargetSettings
from driftgate_adapters.backends.registry import ACTIONS, KINDS
from driftgate_adapters.registry import Broken
from driftgate_core.digest import Digester
from driftgate_core.errors import BackendError
from driftgate_core.model.catalog import CatalogAction, Order
from driftgate_core.model.envelope import Envelope, Impact, Reversibility
from driftgate_core.model.plan import Plan
from driftgate_core.ports.backend import (
    Backend,
    Journal,
    PlanResult,
    Prepared,
    Session,
    VerifyResult,
)

_HIGHEST_RISK = Envelope(Reversibility.IRREVERSIBLE, Impact.FLEET)


class _PluginGuard:
    """Turns a plugin's plans into `Prepared` ones, and enforces what the gate relies on."""

    def __init__(
        self, inner: PluginSession, digest: Digester, offered: Collection[CatalogAction]
    ) -> None:
        self._inner, self._digest, self._offered = inner, digest, offered

    async def plan(self, only: Sequence[str] = ()) -> PlanResult:
        survey = await self._inner.plan(only)
        plan = survey.plan and replace(self.checked(survey.plan, None), only=tuple(only))
        # A plugin lists all that it manages, and names in a gap what it couldn't.
        return PlanResult(replace(survey, plan=plan, complete=True), self._prepared(plan))

    async def plan_order(self, order: Order) -> Prepared | None:
        plan = await self._inner.prepare(order)
        return self._prepared(plan and self.checked(plan, order))

    def _prepared(self, plan: Plan | None) -> Prepared | None:
        if plan is None:
            return None
        # Each method is looked up only when it is called: a plugin that only observes has none.
        return Prepared(
            plan,
            apply=self.apply,
            verify=self._verify,
            snapshot=lambda: self._inner.snapshot(),
            ignore_rule=lambda changes: self._inner.ignore_rule(changes),
        )

    async def locate(self) -> str:
        return await self._inner.place()

    async def apply(self, journal: Journal) -> None:
        await self._inner.apply(journal)

    async def _verify(self) -> VerifyResult:
        return VerifyResult(await self._inner.settle() or "")

    def checked(self, plan: Plan, order: Order | None) -> Plan:
        if not isinstance(plan.envelope, Envelope):
            raise BackendError("The plugin's plan has no envelope, so its risk is unknown.")
        minimums = [
            action.envelope for action in self._offered if order and action.name == order.action
        ]
        if any(change.action.destroys for change in plan.changes):
            minimums.append(Envelope(Reversibility.IRREVERSIBLE, Impact.ONE))
        envelopes = [plan.envelope, *minimums]
        envelope = Envelope(
            max((each.reversibility for each in envelopes), key=lambda level: level.rank),
            max((each.impact for each in envelopes), key=lambda level: level.rank),
        )
        # Whatever its own digest leaves out, what people were shown is covered.
        shown = replace(plan, envelope=envelope, order=order)
        return replace(shown, digest=self._digest(shown.for_digest()))


@dataclass(frozen=True)
class _GuardedBackend:
    inner: PluginBackend
    digest: Digester
    offered: Collection[CatalogAction]

    @asynccontextmanager
    async def session(self) -> AsyncIterator[Session]:
        async with self.inner.session() as session:
            guard = _PluginGuard(session, self.digest, self.offered)
            yield Session(guard.plan, plan_order=guard.plan_order, locate=guard.locate)


class BrokenPluginTarget(TargetSettings):
    """A target whose plugin is broken. Its keys can't be checked, and all work on it fails."""

    model_config = ConfigDict(extra="ignore")

    def backend(self, provisions: Provisions) -> Backend:
        # The lookup raises the plugin's own error.
        KINDS[self.kind]
        raise Broken(
            f"The plugin for “{self.kind}” was fixed after driftgate started. Restart driftgate."
        )

    async def checkup(self, provisions: Provisions) -> str:
        return str(self.backend(provisions))


def _for_plugin(provisions: Provisions) -> Provisions:
    return replace(provisions, digest=replace(provisions.digest, takes_objects=True))


def backend_of(target: TargetSettings, provisions: Provisions) -> Backend:
    if target.kind in KINDS.shipped:
        return cast(Backend, target.backend(provisions))
    plugin = cast(PluginBackend, target.backend(_for_plugin(provisions)))
    return _GuardedBackend(plugin, provisions.digest, target.actions())


def _offered(name: str) -> CatalogAction:
    try:
        return ACTIONS[name].offered(name)
    except Broken as error:
        return CatalogAction(name, str(error), _HIGHEST_RISK)


def extra_actions(target: TargetSettings) -> list[CatalogAction]:
    """Return the actions that plugins add to a target.

    The kind's own action wins over a plugin's of the same name.
    """
    own = {each.name for each in target.actions()}
    return [_offered(name) for name in dict.fromkeys(target.extra_actions) if name not in own]


def extra_backend(name: str, target: TargetSettings, provisions: Provisions) -> Backend:
    action = ACTIONS[name](target, _for_plugin(provisions))
    return _GuardedBackend(action, provisions.digest, [_offered(name)])
