"""Whether an environment is frozen, and until when."""

from datetime import datetime

from driftgate_core.model.actor import SYSTEM
from driftgate_core.model.calendar import Freeze, FreezeState
from driftgate_core.model.envelope import Reversibility
from driftgate_core.model.estate import Environment
from driftgate_core.model.proposal import Proposal

# Windows that cover the whole week between them would have no end.
_MOST_JOINED = 10


def in_force(environment: Environment, ordered: Freeze | None, now: datetime) -> Freeze | None:
    """Return the freeze in force. Freezes that overlap or touch count as one, to the last end."""

    def at(moment: datetime) -> list[Freeze]:
        recurring = (
            Freeze(until, window.reason or "a recurring freeze")
            for window in environment.freezes
            if (until := window.open_until(moment))
        )
        return [*([ordered] if ordered and ordered.until > moment else []), *recurring]

    if not (active := at(now)):
        return None
    until = now
    for _ in range(_MOST_JOINED):
        until = max((each.until for each in at(until)), default=until)
    return Freeze(until, active[0].reason, active[0].by)


def longest(now: datetime, *freezes: Freeze | None) -> Freeze | None:
    """Return the freeze that ends last, of those that haven't ended."""
    live = (freeze for freeze in freezes if freeze and freeze.until > now)
    return max(live, key=lambda freeze: freeze.until, default=None)


def on_target(
    environment: Environment, freeze_state: FreezeState, target: str, now: datetime
) -> Freeze | None:
    return longest(
        now, in_force(environment, freeze_state.ordered, now), freeze_state.carried.get(target)
    )


def is_exempt(proposal: Proposal) -> bool:
    """Whether it may run in a freeze. A scheduled backup changes nothing, and is needed then."""
    lossless = proposal.plan.envelope.reversibility is Reversibility.LOSSLESS
    return proposal.requester == SYSTEM and lossless


def came_between(environment: Environment, earlier: datetime, later: datetime) -> bool:
    """Whether a recurring freeze began meanwhile, even if nothing was running to see it."""
    return any(window.opened_between(earlier, later) for window in environment.freezes)
