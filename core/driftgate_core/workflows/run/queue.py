"""Which approved proposals may start now. The others wait for their time, or their turn."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from driftgate_core.model.estate import Estate
from driftgate_core.model.proposal import Proposal, State
from driftgate_core.policy import rollout
from driftgate_core.ports.store import Reader
from driftgate_core.workflows.runtime import dependencies


@dataclass(frozen=True)
class Queue:
    # Oldest first.
    ready: Sequence[Proposal]
    # When a proposal's time begins or ends.
    wake_at: Sequence[datetime]


async def rollout_of(reader: Reader, proposal: Proposal) -> list[Proposal]:
    """Return the proposals that are still in the same rollout as this one, itself included."""
    listed = [await reader.proposals.get(number) for number in proposal.rollout]
    return [each for each in listed if each and each.rollout == proposal.rollout]


async def startable(reader: Reader, estate: Estate, now: datetime) -> Queue:
    approved = await reader.proposals.in_state(State.APPROVED)
    blocker_of = await dependencies.blockers(reader, estate, now) if approved else None
    ready, places = [], dict[tuple[int, ...], int]()
    for proposal in (each for each in approved if each.is_due(now)):
        # Before the places are given out, or it could take the place of the one it waits for.
        if blocker_of and blocker_of(proposal):
            continue
        if key := proposal.rollout:
            if key not in places:
                members = await rollout_of(reader, proposal)
                # It is the next claim that stops a rollout, so one must be let through.
                places[key] = 1 if rollout.stopper(members) else rollout.free_places(members)
            if not places[key]:
                continue
            places[key] -= 1
        ready.append(proposal)
    edges = (edge for each in approved if each.slot for edge in (each.slot.start, each.slot.end))
    return Queue(ready, [edge for edge in edges if edge > now])
