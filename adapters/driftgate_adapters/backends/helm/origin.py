"""Telling new code from a release that was changed by hand, by which moved since they agreed."""

from driftgate_core.model.memo import Memo
from driftgate_core.model.plan import Cause
from driftgate_core.ports.backend import Memory

# The address of the memo.
_AGREED = "(git and the release when they last agreed)"


async def note_agreement(memory: Memory, git: str, release: str) -> None:
    """Remember that git and the release agree. Both are given as digests."""
    state = {"git": git, "release": release}
    if (await memory.recall()).get(_AGREED) != Memo(state):
        await memory.remember({_AGREED: state})


async def cause_of_difference(memory: Memory, git: str, release: str) -> Cause:
    """Return why git and the release differ.

    If both have moved, a pipeline may have deployed one commit and have the next still to do.
    """
    memo = (await memory.recall()).get(_AGREED)
    if memo is None:
        return Cause.UNKNOWN
    moved = (memo.data["git"] != git, memo.data["release"] != release)
    return {(True, False): Cause.CODE, (False, True): Cause.OUTSIDE}.get(moved, Cause.UNKNOWN)
