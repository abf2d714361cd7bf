"""The patch that `accept` makes, for any backend that can write drift into its code."""

from collections.abc import Sequence
from dataclasses import replace

from driftgate_adapters.backends._shared.guard import open_session
from driftgate_adapters.backends._shared.settings import TargetSettings
from driftgate_adapters.backends._shared.workspace import Workspace
from driftgate_adapters.backends.plugin_guard import backend_of
from driftgate_adapters.files import in_thread
from driftgate_adapters.patches.proof import PlannedPatch, Proven, Settled, drift_is_gone, prove
from driftgate_adapters.patches.trials import Trials, files_of
from driftgate_core.errors import BackendError
from driftgate_core.messages.plan_text import counts
from driftgate_core.model.patch import Rewrite
from driftgate_core.model.plan import Action, Cause, Change
from driftgate_core.model.survey import Seen, Survey
from driftgate_core.ports.backend import Prepared, Session
from driftgate_core.text import count, some


def _may_be_new_code(change: Change, target: TargetSettings) -> bool:
    # For a kind that never knows the cause, not knowing it says nothing.
    is_in_doubt = change.cause is Cause.UNKNOWN and target.tells_code_from_drift
    is_code = is_in_doubt or change.cause in (Cause.CODE, Cause.BOTH)
    return is_code and change.action is not Action.DELETE


async def _rewritten(
    session: Session, prepared: Prepared | None, addresses: Sequence[str]
) -> Rewrite:
    rewrite = session.rewrite or (prepared.rewrite if prepared else None)
    if rewrite is None:
        raise BackendError("This kind of target can't have its code rewritten.")
    return await rewrite(addresses)


class Accept(PlannedPatch):
    async def rewrite(self, target: TargetSettings) -> Rewrite:
        async with open_session(Workspace(target, self._provisions), backend_of) as session:
            result = await session.plan()
            survey = result.survey
            changes = {
                change.address: change
                for change in survey.wanted_changes
                if change.address in self._addresses
            }
            # Accepting these would undo someone's commit, so each has to be asked for by name.
            newer = [name for name, change in changes.items() if _may_be_new_code(change, target)]
            excluded = newer if "only" in self._args else []
            asked = [name for name in changes if name not in excluded]
            rewrite = (
                await _rewritten(session, result.prepared, asked) if asked else Rewrite({}, {}, {})
            )
        unmanaged, left = {each.address for each in survey.unmanaged}, dict(rewrite.left)
        for address in (each for each in self._addresses if each not in changes):
            left[address] = "a new scan shows no difference from the code"
            if address in unmanaged:
                left[address] = "the code doesn't set what changed, so there is nothing to edit"
        for address in excluded:
            verb = "may be" if changes[address].cause is Cause.UNKNOWN else "is"
            left[address] = (
                f"it {verb} new code, not applied yet. To undo that code, accept it by name"
            )
        self._before, self._changes, self._newer = (
            survey,
            changes,
            [name for name in newer if changes[name].cause is not Cause.UNKNOWN],
        )
        return replace(rewrite, left=left)

    async def settle(self, rewrite: Rewrite, trials: Trials) -> Settled:
        if rewrite.redraft:
            proven = await prove(rewrite, self._before, trials, self._is_met)
        else:
            proven = Proven(rewrite, await _survey_once(rewrite, trials))
        rewrite = self._with_what_follows(proven)
        changes = [self._changes[address] for address in rewrite.done]
        self.title = f"Accept {count(len(changes), 'change')}"
        self.diffs = {change.address: change.diffs for change in changes}
        self.weakens = tuple(dict.fromkeys(each for change in changes for each in change.weakens))
        undoes = " This takes back a change in the code that was never applied."
        done = {
            name: text + undoes if name in self._newer else text
            for name, text in rewrite.done.items()
        }
        return _described(replace(proven, rewrite=replace(rewrite, done=done)))

    def _is_met(self, rewrite: Rewrite, address: str, after: Survey) -> bool:
        # A change that is meant to stay must at least have taken the new values.
        old = self._changes[address]
        is_same = (
            each.address == address and each.has_effect_of(old) for each in after.wanted_changes
        )
        return drift_is_gone(rewrite, address, after) and not any(is_same)

    def _with_what_follows(self, proven: Proven) -> Rewrite:
        """Count as accepted what has no edit of its own, but is seen right with the others'."""
        rewrite = proven.rewrite
        gone = [
            address
            for address in rewrite.left
            if rewrite.done
            and address in self._changes
            and proven.after.says_of(self._changes[address]) is Seen.RIGHT
        ]
        done = {**rewrite.done, **dict.fromkeys(gone, "follows from the other edits.")}
        left = {address: why for address, why in rewrite.left.items() if address not in gone}
        return replace(rewrite, done=done, left=left)


async def _survey_once(rewrite: Rewrite, trials: Trials) -> Survey:
    """Plan a patch that has no other candidates. It is sent even if some drift stays."""
    await in_thread(trials.diff, rewrite)
    try:
        survey = await trials.survey(trials.own, files_of(rewrite))
    except BackendError as error:
        raise BackendError(f"the patched code can't be planned.\n{error}") from None
    if survey.hides_any(rewrite.done):
        raise BackendError(f"the patched code can't be compared.\n{survey.error}")
    return survey


def _described(proven: Proven) -> Settled:
    rewrite, changes = proven.rewrite, proven.after.wanted_changes
    following = [each.address for each in changes if each.address in rewrite.next_fix]
    remaining = [
        each.address
        for each in changes
        if each.address in rewrite.done and each.address not in following
    ]
    recorded = [
        each.address
        for each in changes
        if each.address not in (*rewrite.done, *following)
        and (each.address in rewrite.expected or each.address.startswith("output."))
    ]
    others = [each for each in changes if each.address not in (*remaining, *recorded, *following)]
    destroyed = [each.address for each in changes if each.action.destroys]
    replaced = [address for address in rewrite.renamed if address in rewrite.done]
    sentences = ["With the patch, this drift is gone."]
    if remaining:
        sentences = [f"With the patch, a fix would still change {some(remaining, 3)}."]
    elif replaced:
        sentences = ["With the patch, the code has these values."]
    if replaced:
        sentences.append(
            f"A rollback would still use the edited {some(replaced, 3)}, so that drift stays open "
            "until you dismiss it or the object is deleted."
        )
    if following:
        sentences.append(f"Because of it, the next fix changes {some(following, 3)}.")
    if recorded:
        sentences.append(f"The next apply records {some(recorded, 3)} in the state.")
    sentences += proven.reach()
    if others:
        sentences.append(f"Other drift is left: {counts(others)}.")
    sentences.append(
        f"A fix would DESTROY {some(destroyed, 3)}." if destroyed else "Nothing would be destroyed."
    )
    return Settled(rewrite, not remaining, " ".join(sentences))
