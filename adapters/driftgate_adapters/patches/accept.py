"""The patch of `accept`, which any backend that can write drift into its code gets."""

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
            changes = {it.address: it for it in survey.changes if it.address in self._addresses}
            # Taking these in would undo someone's commit, so each has to be asked for by name.
            newer = [name for name, it in changes.items() if _is_new_code(it)]
            spared = newer if "only" in self._args else []
            asked = [name for name in changes if name not in spared]
            rewrite = await _rewritten(result.prepared, asked) if asked else Rewrite({}, {}, {})
        unmanaged, left = {each.address for each in survey.unmanaged}, dict(rewrite.left)
        for address in (each for each in self._addresses if each not in changes):
            left[address] = "a fresh look shows no difference from the code"
            if address in unmanaged:
                left[address] = "the code doesn't set what changed, so there is nothing to edit"
        left |= dict.fromkeys(spared, "it is new code, not applied yet. Name it, to take that back")
        undoes = " This takes back a change in the code that was never applied."
        done = {name: said + undoes * (name in newer) for name, said in rewrite.done.items()}
        self._taken, self.diffs = list(done), {name: changes[name].diffs for name in done}
        self.title = f"Accept {count(len(self._taken), 'change')}"
        self.weakens = tuple(
            dict.fromkeys(it for each in self._taken for it in changes[each].weakens)
        )
        return replace(rewrite, done=done, left=left)

    async def prove(self, patched: TargetSettings) -> tuple[bool, str]:
        try:
            async with open_session(Workspace(patched, self._provisions), backend_of) as session:
                survey = await session.survey()
        except BackendError as error:
            raise BackendError(f"the patched code can't be planned.\n{error}") from None
        if survey.hides_any(self._taken):
            raise BackendError(f"the patched code can't be compared.\n{survey.error}")
        still = [each for each in survey.changes if each.address in self._taken]
        others = [each for each in survey.changes if each not in still]
        doomed = [each.address for each in survey.changes if each.action.destroys]
        said = ["With the patch, this drift is gone."]
        if still:
            said = [
                f"With the patch, a fix would still change {some([it.address for it in still], 3)}."
            ]
        said += [f"Other drift is left: {counts(others)}."] * bool(others)
        said.append(
            f"A fix would DESTROY {some(doomed, 3)}." if doomed else "Nothing would be destroyed."
        )
        return not still, " ".join(said)
