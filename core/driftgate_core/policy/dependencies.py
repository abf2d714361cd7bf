"""Which targets read which others' outputs, and the order that this gives their fixes."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

from driftgate_core.model.estate import Environment, Role
from driftgate_core.model.plan import Plan
from driftgate_core.model.proposal import Proposal, State
from driftgate_core.model.state_links import StateLinks, StateRead

_OUTPUT = "output."


class Dependencies:
    def __init__(self, links: Mapping[str, StateLinks]) -> None:
        owners = defaultdict(list)
        for target, own in links.items():
            for state in own.owns:
                owners[state].append(target)
        self._read_by: dict[str, list[tuple[str, StateRead]]] = defaultdict(list)
        self._needs: dict[str, set[str]] = defaultdict(set)
        for reader, own in links.items():
            for read in own.reads:
                for owner in set(owners[read.state]) - {reader}:
                    self._read_by[owner].append((reader, read))
                    self._needs[reader].add(owner)
        self._upstream: dict[str, set[str]] = {}

    def readers(self, target: str, plan: Plan) -> list[str]:
        """Return the targets that read, or may read, an output which the plan changes."""
        changed = changed_outputs(plan)
        return sorted(
            {
                reader
                for reader, read in self._read_by[target]
                if (changed if read.outputs is None else changed.intersection(read.outputs))
            }
        )

    def upstream(self, target: str) -> set[str]:
        """Return all that a target depends on, directly or not. On a cycle that includes itself."""
        if target not in self._upstream:
            found, unvisited = set[str](), [target]
            while unvisited:
                new = self._needs[unvisited.pop()] - found
                found |= new
                unvisited += new
            self._upstream[target] = found
        return self._upstream[target]

    def depth(self, target: str) -> int:
        """Return a number that is larger than that of all it depends on, except on its cycle."""
        return len(self.upstream(target) - {target})

    def blocker(self, proposal: Proposal, under_way: Sequence[Proposal]) -> Proposal | None:
        """Return the fix that an approved one has to wait for, preferring one that is running."""
        ahead = [other for other in under_way if self._goes_before(other, proposal)]
        return min(ahead, key=lambda other: other.state is not State.RUNNING, default=None)

    def _goes_before(self, other: Proposal, proposal: Proposal) -> bool:
        if proposal.plan.order or other.target == proposal.target:
            return False
        if other.target not in self.upstream(proposal.target):
            return False
        # On a cycle each depends on the other, so the older proposal goes first.
        on_cycle = proposal.target in self.upstream(other.target)
        return not on_cycle or other.state is State.RUNNING or other.id < proposal.id


def changed_outputs(plan: Plan) -> set[str]:
    addresses = (change.address for change in (*plan.changes, *plan.side_effects))
    return {each.removeprefix(_OUTPUT) for each in addresses if each.startswith(_OUTPUT)}


def fixes_under_way(active: Iterable[Proposal], now: datetime) -> list[Proposal]:
    """Of approved and running proposals, return those that others may have to wait for.

    An action or runbook changes no output, and a fix for later mustn't hold up one for now.
    """
    return [each for each in active if not each.plan.order and each.is_due(now)]


def may_name(named: Environment, to: Environment) -> bool:
    """Whether every channel, person and agent that can read `to` can also read `named`."""

    def audience(environment: Environment) -> set[str]:
        holders = (account for role in Role for account in environment.granted(role))
        return {*environment.channels, *environment.agents, *holders}

    return audience(to) <= audience(named)
