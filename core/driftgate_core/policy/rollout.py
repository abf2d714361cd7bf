"""The same change on many targets: which proposals are alike, and whose turn it is."""

import hashlib
from collections.abc import Sequence

from driftgate_core.digest import canonical
from driftgate_core.model.proposal import Proposal, State

# One goes first, alone. Once one is verified, this many run at a time.
AT_ONCE = 3
# So many fit in one message, each with its digest.
MOST = 30
_TOKEN_LENGTH = 16


def _shown(proposal: Proposal) -> object:
    """Return all that a reviewer reads on one card, and would have to read again if it differed."""
    plan = proposal.plan
    changes = {
        (each.address, each.action, each.verb, each.diffs, each.weakens, each.fix_weakens)
        for each in (*plan.changes, *plan.side_effects)
    }
    warnings = (plan.caution, plan.unchecked, plan.dependents, plan.reach, plan.only)
    return (proposal.environment, plan.tool, plan.envelope, changes, warnings, plan.policies)


def alike(first: Proposal, pending: Sequence[Proposal]) -> list[Proposal]:
    """Return a fix, then the fixes for the same drift on other targets, one for each."""
    found, shown = {first.target: first}, _shown(first)
    for other in pending:
        # These have something of their own on the card.
        special = other.suppressed or other.declines
        if not (first.plan.order or other.plan.order or special) and _shown(other) == shown:
            found.setdefault(other.target, other)
    return list(found.values())


def token(members: Sequence[Proposal]) -> str:
    """Return a short name for exactly these proposals and plans."""
    listed = [(each.id, each.plan.digest) for each in members]
    return hashlib.sha256(canonical(listed)).hexdigest()[:_TOKEN_LENGTH]


def stopper(members: Sequence[Proposal]) -> Proposal | None:
    """Return the first run that ended badly. One that found nothing to do stops nothing."""
    ended = (each for each in members if each.receipt and each.state.final)
    return next((each for each in ended if each.state not in (State.VERIFIED, State.NOOP)), None)


def free_places(members: Sequence[Proposal]) -> int:
    proven = any(each.state is State.VERIFIED for each in members)
    running = sum(each.state is State.RUNNING for each in members)
    return max(0, (AT_ONCE if proven else 1) - running)
