"""Getting a target ready for one session: its variables fetched, and its code checked out."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from driftgate_adapters.backends._shared.env_command import fetch
from driftgate_adapters.backends._shared.relay import Relay
from driftgate_adapters.backends._shared.repository import TargetClone
from driftgate_adapters.backends._shared.settings import Provisions, TargetSettings
from driftgate_adapters.files import off_the_loop
from driftgate_adapters.git import leftovers
from driftgate_adapters.git.clone import Clone
from driftgate_adapters.git.settings import TOP
from driftgate_core.errors import BackendError
from driftgate_core.model.catalog import Order
from driftgate_core.model.plan import Change, Plan, Revision
from driftgate_core.model.survey import Survey
from driftgate_core.ports.backend import Backend, Journal, Session
from driftgate_core.text import one_line, some


@dataclass(frozen=True)
class Checkout:
    clone: Clone
    folder: Path
    commit: str


@dataclass(frozen=True)
class Workspace:
    # With its paths in the checkout, if it has one.
    target: TargetSettings
    provisions: Provisions
    checkout: Checkout | None = None
    # Why there is no checkout, though there should be.
    failure: BackendError | None = None


@asynccontextmanager
async def workspace(
    target: TargetSettings, provisions: Provisions, *, needs_code: bool = True
) -> AsyncIterator[Workspace]:
    provisions = await fetch(target, provisions)
    if target.git is None:
        yield Workspace(target, provisions)
        return
    clone = TargetClone(target, provisions)
    async with clone.workplace(provisions.digest.target) as folder:
        try:
            await clone.check_out(commit := await clone.fetch(), folder)
            made = Workspace(target.moved(TOP, folder), provisions, Checkout(clone, folder, commit))
        except BackendError as error:
            if needs_code:
                raise
            made = Workspace(target, provisions, failure=error)
        yield made


class _AtCommit(Relay):
    def __init__(self, inner: Session, sat: Workspace) -> None:
        super().__init__(inner)
        self._checkout, self._failure = sat.checkout, sat.failure
        self._is_order = False
        self._discarded: list[str] = []

    def passed(self, plan: Plan, order: Order | None) -> Plan:
        if self._checkout is None:
            return plan
        commit = self._checkout.commit
        return replace(plan, revision=Revision(commit, self._checkout.clone.settings.link(commit)))

    async def plan(self, only: Sequence[str] = ()) -> Survey:
        if self._failure:
            raise self._failure
        return await super().plan(only)

    async def prepare(self, order: Order) -> Plan | None:
        self._is_order = True
        return await super().prepare(order)

    async def apply(self, journal: Journal) -> None:
        """A fix is verified as the next scan will find it: without what it wrote in here."""
        checkout = self._checkout
        if checkout is None or self._is_order:
            await super().apply(journal)
            return
        before = await off_the_loop(leftovers.stamps, checkout.folder)
        await super().apply(journal)
        self._discarded = await leftovers.discard(checkout.clone.git, checkout.folder, before)
        if self._discarded:
            await checkout.clone.fill_large_files(checkout.commit, checkout.folder)

    def ignore_rule(self, changes: Sequence[Change]) -> str:
        if not self._discarded:
            return super().ignore_rule(changes)
        return one_line(
            f"The fix wrote {some(self._discarded, 3)} into a checkout of the repository, which is "
            "thrown away after each run. Write such files to a path outside the repository."
        )

    async def plan_narrowly(self, reviewed: Plan) -> Plan | None:
        plan = None if self._failure else await self._inner.plan_narrowly(reviewed)
        return plan and self.passed(plan, None)

    async def shows_applied(self) -> bool:
        return await self._inner.shows_applied()


@dataclass(frozen=True)
class PerSessionBackend:
    """A backend that is made anew for each session, with variables and code as they are then."""

    target: TargetSettings
    provisions: Provisions
    make: Callable[[TargetSettings, Provisions], Backend]

    @asynccontextmanager
    async def session(self) -> AsyncIterator[Session]:
        needed = self.target.orders_need_code
        async with (
            workspace(self.target, self.provisions, needs_code=needed) as sat,
            self.make(sat.target, sat.provisions).session() as session,
        ):
            yield _AtCommit(session, sat) if self.target.git else session
