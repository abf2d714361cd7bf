"""A plan's envelope, and the notes on how to roll it back."""

from collections.abc import Collection, Iterator, Sequence

from driftgate_core.model.envelope import Envelope, Impact, Reversibility
from driftgate_core.model.plan import Action, Cause, Change

# A plan that changes or affects more resources than this reaches beyond one service.
SERVICE_SIZE = 10
HAND_EDIT = "The hand edit is overwritten; the receipt keeps its values, except secrets."


def envelope(reach: int, loses_data: bool) -> Envelope:
    if reach <= 1:
        impact = Impact.ONE
    else:
        impact = Impact.SERVICE if reach <= SERVICE_SIZE else Impact.TENANT
    return Envelope(Reversibility.IRREVERSIBLE if loses_data else Reversibility.RECOVERABLE, impact)


def revert_notes(
    changes: Sequence[Change], lost: Collection[str], runs_code: bool
) -> Iterator[str]:
    kinds = {(change.action, change.cause in (Cause.OUTSIDE, Cause.BOTH)) for change in changes}
    if lost:
        yield "What is destroyed loses its data and its ID, and only a backup brings data back."
    elif any(action.destroys for action, _ in kinds):
        yield "What is destroyed is of a type listed as replaceable, so it can be made again."
    if (Action.UPDATE, True) in kinds:
        yield HAND_EDIT
    if (Action.CREATE, True) in kinds:
        yield "Whatever stands in a missing resource's place may be overwritten, with no copy kept."
    if any(change.cause in (Cause.CODE, Cause.BOTH) for change in changes):
        yield "To undo a change from the code, revert it there and apply again."
    if all(change.cause is Cause.KNOCK_ON for change in changes):
        yield "The receipt keeps the old values, except secrets."
    if runs_code:
        yield "What a provisioner or action does isn't undone."
