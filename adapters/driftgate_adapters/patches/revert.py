"""The patch that `revert` makes, for a fix whose earlier values only the code can bring back."""

import re
from collections import Counter
from collections.abc import Iterable

from driftgate_adapters.backends._shared.guard import open_session
from driftgate_adapters.backends._shared.settings import TargetSettings
from driftgate_adapters.backends._shared.workspace import Workspace
from driftgate_adapters.backends.plugin_guard import backend_of
from driftgate_adapters.patches.proof import PlannedPatch, Proven, Settled, prove
from driftgate_adapters.patches.trials import Trials
from driftgate_core.errors import BackendError
from driftgate_core.messages.plan_text import counts
from driftgate_core.model.patch import Rewrite
from driftgate_core.model.plan import Action, Diff
from driftgate_core.model.restoration import NOT_UNTIL_APPLIED
from driftgate_core.model.survey import Survey
from driftgate_core.text import some


def _moves(diffs: Iterable[Diff]) -> Counter[tuple[str, str | None, str | None]]:
    """Return what the diffs do. An item's place in a set says nothing, so it is left out."""
    return Counter(
        (re.sub(r"\[\d+\]", "", diff.path), diff.before, diff.after)
        for diff in diffs
        if diff.decided
    )


class Revert(PlannedPatch):
    async def rewrite(self, target: TargetSettings) -> Rewrite:
        async with open_session(Workspace(target, self._provisions), backend_of) as session:
            if session.restore is None:
                raise BackendError("this target can no longer have its code rewritten.")
            self._restoration = await session.restore(self._args["earlier"])
        return self._restoration.rewrite

    async def settle(self, rewrite: Rewrite, trials: Trials) -> Settled:
        proven = await prove(rewrite, self._restoration.before, trials, self._is_met)
        flags = (self._restoration.weakens[address] for address in proven.rewrite.done)
        self.title = f"Revert fix {self._args['fix']}"
        self.weakens = tuple(dict.fromkeys(flag for each in flags for flag in each))
        return Settled(proven.rewrite, True, _described(proven))

    def _is_met(self, rewrite: Rewrite, address: str, after: Survey) -> bool:
        """Whether the plan moves just the restored attributes, and to their earlier values."""
        planned = {change.address: change for change in after.changes}
        action, change = rewrite.expected.get(address), planned.get(address)
        if change is None:
            # What was added comes back as resources of its own.
            new = [each for each, action in rewrite.expected.items() if action is Action.CREATE]
            return action is None and bool(new) and planned.keys() >= set(new)
        if action is None or change.action.destroys is not action.destroys:
            return False
        if action is Action.DELETE:
            return change.action is action
        wanted, found = _moves(self._restoration.diffs[address]), _moves(change.diffs)
        # A replacement also resets what the provider had filled in.
        extra = [move for move in found - wanted if move[2] is not None or not action.destroys]
        return not extra and not wanted - found


def _described(proven: Proven) -> str:
    rewrite, changes = proven.rewrite, proven.after.changes
    own = [each for each in changes if each.address in rewrite.expected]
    others = [
        each for each in changes if each not in own and not each.address.startswith("output.")
    ]
    sentences = [f"With the patch, a plan has {counts(own)}, back to how it was before the fix."]
    if destroyed := [each.address for each in changes if each.action.destroys]:
        sentences.append(f"It would DESTROY {some(destroyed, 3)}.")
    if others:
        sentences.append(f"Other drift is left: {counts(others)}.")
    return " ".join([*sentences, *proven.reach(), NOT_UNTIL_APPLIED])
