"""A plan's envelope, and the notes on how to roll it back."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from driftgate_core.model.envelope import Envelope, Impact, Reversibility
from driftgate_core.model.plan import Action, Cause, Change, Plan
from driftgate_core.redaction import HIDDEN

# A plan that changes or affects more resources than this reaches beyond one service.
SERVICE_SIZE = 10
HAND_EDIT = "The hand edit is overwritten; “revert” makes a patch that restores it, except secrets."
_IN_ITS_PLACE = (
    "Whatever stands in a missing resource's place may be overwritten, with no copy kept."
)
_FROM_THE_CODE = "To undo a change from the code, revert it there and apply again."


def envelope(reach: int, loses_data: bool) -> Envelope:
    if reach <= 1:
        impact = Impact.ONE
    else:
        impact = Impact.SERVICE if reach <= SERVICE_SIZE else Impact.TENANT
    return Envelope(Reversibility.IRREVERSIBLE if loses_data else Reversibility.RECOVERABLE, impact)


def revert_notes(
    changes: Sequence[Change], lost: Collection[str], runs_code: bool
) -> Iterator[str]:
    if lost:
        yield "What is destroyed loses its data and its ID, and only a backup brings data back."
    elif any(change.action.destroys for change in changes):
        yield "What is destroyed is of a type listed as replaceable, so it can be made again."
    yield from _notes_on_causes(changes)
    if all(change.cause is Cause.KNOCK_ON for change in changes):
        yield "The receipt keeps the old values, except secrets."
    if runs_code:
        yield "What a provisioner or action does isn't undone."


def _notes_on_causes(changes: Sequence[Change]) -> Iterator[str]:
    maybe_by_hand = (Cause.OUTSIDE, Cause.BOTH, Cause.UNKNOWN)
    undone = {change.action for change in changes if change.cause in maybe_by_hand}
    if Action.UPDATE in undone:
        yield HAND_EDIT
    if Action.CREATE in undone:
        yield _IN_ITS_PLACE
    if any(change.cause in (Cause.CODE, Cause.BOTH, Cause.UNKNOWN) for change in changes):
        yield _FROM_THE_CODE


def with_way_back(plan: Plan) -> Plan:
    """Mark a plan as revertible if it only overwrites hand edits, and none of them is secret."""
    is_kept = all(
        change.action is Action.UPDATE
        and not any(HIDDEN in (diff.before or "") for diff in change.diffs)
        for change in plan.changes
    )
    return replace(plan, revertible=is_kept and HAND_EDIT in plan.revert and not plan.unchecked)


def for_causes(notes: Sequence[str], changes: Sequence[Change]) -> tuple[str, ...]:
    """Return a plan's notes as they should be, now that its changes have other causes."""
    kept = [note for note in notes if note not in (HAND_EDIT, _IN_ITS_PLACE, _FROM_THE_CODE)]
    return (*kept, *_notes_on_causes(changes))
