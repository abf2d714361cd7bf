"""Approving for later: which time a vote is for, and which time all the votes agree on.

A vote with no time agrees to a run at any time until the proposal expires.
"""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from driftgate_core.errors import Code, Refusal
from driftgate_core.model.actor import Actor
from driftgate_core.model.calendar import FreezeState
from driftgate_core.model.estate import Environment, Estate
from driftgate_core.model.proposal import Proposal, State, Vote
from driftgate_core.model.slot import Slot
from driftgate_core.policy import gate
from driftgate_core.policy.freeze import on_target
from driftgate_core.policy.when import FURTHEST, Named, When, zone_named
from driftgate_core.text import clip


def timezone_of(actor: Actor, estate: Estate) -> str:
    configured = estate.timezones.get(estate.identity(actor.account))
    return configured or zone_named(actor.timezone) or "UTC"


def _approvals(proposal: Proposal, estate: Estate) -> list[Vote]:
    return [vote for vote in gate.status(proposal, estate).valid if not vote.break_glass]


def _shared(votes: Sequence[Vote], expires_at: datetime) -> Slot | None:
    """Return the time that all these votes cover, which may be empty. None if none gives a time."""
    slots = [vote.slot for vote in votes if vote.slot]
    if not slots:
        return None
    end = min(vote.slot.end if vote.slot else expires_at for vote in votes)
    return replace(max(slots, key=lambda slot: slot.start), end=end)


def agreed(proposal: Proposal, estate: Estate) -> Slot | None:
    """Return the time that the approvals so far are for, if they are for one."""
    return proposal.slot or _shared(_approvals(proposal, estate), proposal.expires_at)


def lapsed(proposal: Proposal, now: datetime) -> list[Vote]:
    return [vote for vote in proposal.votes if vote.slot and vote.slot.end <= now]


def _next_window(
    proposal: Proposal, environment: Environment, freezes: FreezeState, now: datetime, zone: str
) -> Slot:
    if not environment.windows:
        raise Refusal(
            Code.BAD_PARAMETER,
            f"{environment.name} has no maintenance window. Give a time, as in “approve "
            f"{proposal.id} at 02:00”, or have “windows” added to its configuration.",
            field="when",
        )
    openings = (each for one in environment.windows for each in one.openings(now, now + FURTHEST))
    for opens, end in sorted(openings):
        freeze = on_target(environment, freezes, proposal.target, opens)
        if (start := freeze.until if freeze else opens) < end:
            return Slot(start, end, zone)
    raise Refusal(
        Code.FROZEN,
        f"A freeze covers every window of {environment.name} in the next {FURTHEST.days} days. "
        "Give a time outside it.",
        field="when",
    )


def slot_for(
    when: When | None,
    proposal: Proposal,
    actor: Actor,
    estate: Estate,
    freezes: FreezeState,
    now: datetime,
) -> Slot | None:
    """Return the time that a new vote is for. With no `when`, it joins the earlier votes' time."""
    environment, zone = estate.environment(proposal.environment), timezone_of(actor, estate)
    if isinstance(when, Named):
        is_now = when is Named.NOW
        slot = None if is_now else _next_window(proposal, environment, freezes, now, zone)
    else:
        slot = when or agreed(proposal, estate)
    if slot and (freeze := on_target(environment, freezes, proposal.target, max(slot.start, now))):
        raise Refusal(
            Code.FROZEN,
            f"{proposal.target} is frozen at {slot.label}: {clip(freeze.reason, 200)}. "
            f"Give a time from {slot.clock(freeze.first_free_minute)} on.",
            field="when",
        )
    start, end = (slot.start, slot.end) if slot else (now, now)
    for other in _approvals(proposal, estate):
        if estate.identity(other.actor.account) != estate.identity(actor.account):
            _require_overlap(proposal, other, start, end, estate, zone)
    return slot


def _require_overlap(
    proposal: Proposal, other: Vote, start: datetime, end: datetime, estate: Estate, zone: str
) -> None:
    theirs = replace(other.slot or Slot(other.at, proposal.expires_at), timezone=zone)
    if theirs.covers(start) or start <= theirs.start < end:
        return
    name = estate.identity(other.actor.account)
    if other.slot:
        why = f"for {theirs.label}. “approve {proposal.id}” agrees to that"
    else:
        why = f"to run by {theirs.clock(theirs.end)}. Give a time before that"
    raise Refusal(
        Code.BAD_PARAMETER,
        f"Your vote wasn't counted: {name} approved #{proposal.id} {why}. For your time, "
        f"{name} must approve it again with that time.",
        field="when",
    )


def scheduled(proposal: Proposal, estate: Estate) -> Proposal:
    """Return a proposal that has all its votes, with the time that they agree on."""
    slot = agreed(proposal, estate)
    if slot is None or gate.status(proposal, estate).overridden:
        return proposal
    approvers = tuple(vote.actor.account for vote in _approvals(proposal, estate))
    return replace(proposal, slot=slot, scheduled_by=approvers, expires_at=slot.end)


def with_reminder(proposal: Proposal, estate: Estate, now: datetime) -> Proposal:
    """Return a pending proposal, due to be looked at when its votes lapse or it is near expiry."""
    environment, slot = estate.environment(proposal.environment), agreed(proposal, estate)
    if slot and slot.end < proposal.expires_at:
        return replace(proposal, remind_at=slot.end)
    usual = proposal.expires_at - environment.expires_after + environment.remind_after
    return replace(proposal, remind_at=usual if usual > now else None)


def after_move(moved: Proposal, environment: Environment, now: datetime) -> Proposal:
    """Return a proposal as it is stored. One that is pending again loses its time and its turn."""
    if moved.state is not State.PENDING or not (moved.slot or moved.rollout):
        return moved
    return replace(
        moved,
        votes=(),
        slot=None,
        scheduled_by=(),
        rollout=(),
        expires_at=now + environment.expires_after,
        remind_at=now + environment.remind_after,
    )


def was_skipped(before: Proposal, moved: Proposal) -> bool:
    """Whether this move ends an approval for later without an apply."""
    goes_on = moved.state in (State.APPROVED, State.RUNNING)
    return before.slot is not None and not goes_on and not moved.was_applied
