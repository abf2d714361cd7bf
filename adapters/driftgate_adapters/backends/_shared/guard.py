"""Opening a backend's session. Every scan, run, runbook action and patch goes through here."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace

from driftgate_adapters.backends._shared.commits import with_commits
from driftgate_adapters.backends._shared.settings import Provisions, TargetSettings
from driftgate_adapters.backends._shared.workspace import Checkout, Workspace, workspace
from driftgate_adapters.files import in_thread
from driftgate_adapters.git import leftovers
from driftgate_core.errors import NoPlan
from driftgate_core.model.catalog import Order
from driftgate_core.model.plan import Change, Plan, Revision
from driftgate_core.ports.backend import Backend, Journal, PlanResult, Prepared, Session
from driftgate_core.text import one_line, some

MakeBackend = Callable[[TargetSettings, Provisions], Backend]


@dataclass(frozen=True)
class PerSessionBackend:
    """A backend that is rebuilt for each session, with the current variables and code."""

    target: TargetSettings
    provisions: Provisions
    make: MakeBackend

    @asynccontextmanager
    async def session(self) -> AsyncIterator[Session]:
        needed = self.target.orders_need_code
        async with (
            workspace(self.target, self.provisions, needs_code=needed) as ready,
            open_session(ready, self.make) as session,
        ):
            yield await with_commits(session, self.target, ready)


@asynccontextmanager
async def open_session(ready: Workspace, make: MakeBackend) -> AsyncIterator[Session]:
    """Open a session in an existing workspace."""
    async with make(ready.target, ready.provisions).session() as inner:
        guard = _Guard(inner, ready)
        yield replace(
            inner,
            plan=guard.plan,
            plan_order=guard.plan_order if inner.plan_order else None,
            plan_narrowly=guard.plan_narrowly if inner.plan_narrowly else None,
            look=guard.look if inner.look else None,
        )


class _Guard:
    """Ties each plan to its commit, and lets only the newest be applied, once.

    A tool keeps one saved plan, so an older `Prepared` would apply what a newer one planned.
    """

    def __init__(self, inner: Session, ready: Workspace) -> None:
        self._inner, self._checkout, self._failure = inner, ready.checkout, ready.failure
        self._newest: Prepared | None = None

    async def plan(self, only: Sequence[str] = ()) -> PlanResult:
        self._newest = None
        if self._failure:
            raise self._failure
        return self._guarded_result(await self._inner.plan(only))

    async def look(self, addresses: Sequence[str]) -> PlanResult | None:
        self._newest = None
        if self._failure or self._inner.look is None:
            return None
        result = await self._inner.look(addresses)
        return result and self._guarded_result(result)

    def _guarded_result(self, result: PlanResult) -> PlanResult:
        if result.prepared is None:
            plan = result.plan and self._at_commit(result.plan)
            return PlanResult(replace(result.survey, plan=plan))
        prepared = self._guarded_fix(result.prepared)
        return PlanResult(replace(result.survey, plan=prepared.plan), prepared)

    async def plan_order(self, order: Order) -> Prepared | None:
        self._newest = None
        prepared = await self._inner.prepare(order)
        return prepared and self._guarded(prepared)

    async def plan_narrowly(self, reviewed: Plan) -> Prepared | None:
        self._newest = None
        if self._failure or self._inner.plan_narrowly is None:
            return None
        prepared = await self._inner.plan_narrowly(reviewed)
        return prepared and self._guarded_fix(prepared)

    def _at_commit(self, plan: Plan) -> Plan:
        if self._checkout is None:
            return plan
        commit = self._checkout.commit
        return replace(plan, revision=Revision(commit, self._checkout.clone.settings.link(commit)))

    def _guarded_fix(self, prepared: Prepared) -> Prepared:
        if self._checkout:
            fix = _FixInCheckout(prepared, self._checkout)
            prepared = replace(prepared, apply=fix.apply, ignore_rule=fix.ignore_rule)
        return self._guarded(prepared)

    def _guarded(self, prepared: Prepared) -> Prepared:
        async def apply(journal: Journal) -> None:
            if self._newest is not prepared:
                raise NoPlan
            self._newest = None
            await prepared.apply(journal)

        self._newest = prepared
        return replace(prepared, plan=self._at_commit(prepared.plan), apply=apply)


class _FixInCheckout:
    """Discards what a fix wrote into its checkout, so it is verified as the next scan finds it."""

    def __init__(self, prepared: Prepared, checkout: Checkout) -> None:
        self._prepared, self._checkout = prepared, checkout
        self._discarded: list[str] = []

    async def apply(self, journal: Journal) -> None:
        checkout = self._checkout
        before = await in_thread(leftovers.stamps, checkout.folder)
        await self._prepared.apply(journal)
        self._discarded = await leftovers.discard(checkout.clone.git, checkout.folder, before)
        if self._discarded:
            await checkout.clone.fill_large_files(checkout.commit, checkout.folder)

    def ignore_rule(self, changes: Sequence[Change]) -> str:
        if not self._discarded:
            return self._prepared.ignore_rule(changes) if self._prepared.ignore_rule else ""
        return one_line(
            f"The fix wrote {some(self._discarded, 3)} into a checkout of the repository, which is "
            "thrown away after each run. Write such files to a path outside the repository."
        )
