"""Helpers for the kinds of target that are only observed, and never fixed."""

from collections.abc import Awaitable, Callable, Sequence

from driftgate_core.digest import Digester
from driftgate_core.model.envelope import Envelope, Impact, Reversibility
from driftgate_core.model.plan import Change, Plan
from driftgate_core.model.survey import Survey
from driftgate_core.ports.backend import PlanResult, Session


def observe_only_session(look: Callable[[], Awaitable[Survey]]) -> Session:
    """Return a session whose plans can be shown, but not applied."""

    async def plan(only: Sequence[str] = ()) -> PlanResult:
        return PlanResult(await look())

    return Session(plan)


def observed(changes: Sequence[Change], tool: str, source: str, digest: Digester) -> Plan | None:
    if not changes:
        return None
    destroys = any(change.action.destroys for change in changes)
    return Plan(
        changes=tuple(changes),
        envelope=Envelope(
            Reversibility.IRREVERSIBLE if destroys else Reversibility.RECOVERABLE,
            Impact.TENANT if changes[1:] else Impact.SERVICE,
        ),
        digest=digest([change.fingerprint for change in changes]),
        tool=tool,
        source=source,
        revert=(),
    )
