"""The patch that `accept` makes, for any backend that can write drift into its code."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from driftgate_adapters.backends._shared.guard import open_session
from driftgate_adapters.backends._shared.patch_kind import PatchKind
from driftgate_adapters.backends._shared.settings import Provisions, TargetSettings
from driftgate_adapters.backends._shared.workspace import Workspace
from driftgate_adapters.backends.plugin_guard import backend_of
from driftgate_core.errors import BackendError
from driftgate_core.messages.plan_text import counts
from driftgate_core.model.patch import Rewrite
from driftgate_core.model.plan import Action, Cause, Change
from driftgate_core.ports.backend import Prepared
from driftgate_core.text import count, some


def _is_new_code(change: Change) -> bool:
    return change.cause in (Cause.CODE, Cause.BOTH) and change.action is not Action.DELETE


async def _rewritten(prepared: Prepared | None, addresses: Sequence[str]) -> Rewrite:
    if prepared is None or prepared.rewrite is None:
        raise BackendError("This kind of target can't have its code rewritten.")
    return await prepared.rewrite(addresses)


class Accept(PatchKind[TargetSettings]):
    def __init__(
        self, args: Mapping[str, str], addresses: Sequence[str], provisions: Provisions
    ) -> None:
        self._args, self._addresses, self._provisions = args, addresses, provisions

    async def rewrite(self, target: TargetSettings) -> Rewrite:
        async with open_session(Workspace(target, self._provisions), backend_of) as session:
            result = await session.plan()
            survey = result.survey
            changes = {
                change.address: change
                for change in survey.changes
                if change.address in self._addresses
            }
            # Accepting these would undo someone's commit, so each has to be asked for by name.
            newer = [name for name, change in changes.items() if _is_new_code(change)]
            excluded = newer if "only" in self._args else []
            asked = [name for name in changes if name not in excluded]
            rewrite = await _rewritten(result.prepared, asked) if asked else Rewrite({}, {}, {})
        unmanaged, left = {each.address for each in survey.unmanaged}, dict(rewrite.left)
        for address in (each for each in self._addresses if each not in changes):
            left[address] = "a new scan shows no difference from the code"
            if address in unmanaged:
                left[address] = "the code doesn't set what changed, so there is nothing to edit"
        left |= dict.fromkeys(
            excluded, "it is new code, not applied yet. To undo that code, accept it by name"
        )
        undoes = " This takes back a change in the code that was never applied."
        done = {
            name: text + undoes if name in newer else text for name, text in rewrite.done.items()
        }
        self._accepted, self.diffs = list(done), {name: changes[name].diffs for name in done}
        self.title = f"Accept {count(len(self._accepted), 'change')}"
        self.weakens = tuple(
            dict.fromkeys(weakness for each in self._accepted for weakness in changes[each].weakens)
        )
        return replace(rewrite, done=done, left=left)

    async def prove(self, patched: TargetSettings) -> tuple[bool, str]:
        try:
            async with open_session(Workspace(patched, self._provisions), backend_of) as session:
                survey = await session.survey()
        except BackendError as error:
            raise BackendError(f"the patched code can't be planned.\n{error}") from None
        if survey.hides_any(self._accepted):
            raise BackendError(f"the patched code can't be compared.\n{survey.error}")
        remaining = [each for each in survey.changes if each.address in self._accepted]
        others = [each for each in survey.changes if each not in remaining]
        destroyed = [each.address for each in survey.changes if each.action.destroys]
        sentences = ["With the patch, this drift is gone."]
        if remaining:
            names = some([change.address for change in remaining], 3)
            sentences = [f"With the patch, a fix would still change {names}."]
        if others:
            sentences.append(f"Other drift is left: {counts(others)}.")
        sentences.append(
            f"A fix would DESTROY {some(destroyed, 3)}."
            if destroyed
            else "Nothing would be destroyed."
        )
        return not remaining, " ".join(sentences)
