"""Proving a patch with plans, and trying other edits where the proof fails."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from driftgate_adapters.backends._shared.settings import Provisions, TargetSettings
from driftgate_adapters.files import in_thread
from driftgate_adapters.patches.trials import Configured, Files, Trials, files_of
from driftgate_core.errors import BackendError
from driftgate_core.model.patch import Rewrite
from driftgate_core.model.plan import Change, Diff
from driftgate_core.model.survey import Survey
from driftgate_core.redaction import HIDDEN
from driftgate_core.text import clip, one_line, some

_MOST_TRIALS = 16
_MOST_CANDIDATES = 3

# Whether the patched code's survey shows that the edit for an address did its job.
IsMet = Callable[[Rewrite, str, Survey], bool]


@dataclass(frozen=True)
class Proven:
    """A patch whose edits all passed. If none did, its rewrite has nothing in `done`."""

    rewrite: Rewrite
    # The survey of the patched code.
    after: Survey
    # The other targets that read an edited file, in which nothing moves.
    others: tuple[str, ...] = ()
    # The outputs that the patch gives other values.
    outputs: tuple[str, ...] = ()

    def reach(self) -> list[str]:
        """Return the sentences on what the patch means outside this target."""
        sentences = []
        if self.outputs:
            sentences.append(
                f"It changes {some(list(self.outputs), 3)}, whose readers weren't checked."
            )
        if self.others:
            sharing = some(list(self.others), 3)
            sentences.append(f"The edited code is also read by {sharing}, where nothing moves.")
        return sentences


@dataclass(frozen=True)
class Settled:
    """What is sent, whether it does all that it should, and what was seen."""

    rewrite: Rewrite
    proved: bool
    proof: str


class PlannedPatch:
    """A kind of patch that any backend with a `rewrite` can make, and that plans prove."""

    title = ""
    weakens: tuple[str, ...] = ()
    diffs: Mapping[str, tuple[Diff, ...]] = {}

    def __init__(
        self, args: Mapping[str, str], addresses: Sequence[str], provisions: Provisions
    ) -> None:
        self._args, self._addresses, self._provisions = args, addresses, provisions

    async def rewrite(self, target: TargetSettings) -> Rewrite:
        raise NotImplementedError

    async def settle(self, rewrite: Rewrite, trials: Trials) -> Settled:
        raise NotImplementedError


def drift_is_gone(rewrite: Rewrite, address: str, after: Survey) -> bool:
    left = (change for change in after.wanted_changes if change.address == address)
    return all(change.action is rewrite.expected.get(address) for change in left)


def _all_changes(survey: Survey) -> tuple[Change, ...]:
    return (*survey.wanted_changes, *(survey.plan.side_effects if survey.plan else ()))


def _is_within(change: Change, old: Change | None) -> bool:
    """Whether a change does nothing that an earlier plan wouldn't have done."""
    if old is None or (change.action is not old.action and not old.action.destroys):
        return False
    if change.action is old.action and change.fingerprint == old.fingerprint:
        return True
    planned = {(diff.path, diff.after) for diff in old.diffs}
    undecided = {diff.attribute for diff in old.diffs if not diff.decided}
    return all(
        diff.attribute in undecided
        or ((diff.path, diff.after) in planned and HIDDEN not in (diff.after or ""))
        for diff in change.diffs
    )


def _new_in(changes: Iterable[Change], before: Survey) -> list[Change]:
    old = {change.address: change for change in _all_changes(before)}
    return [change for change in changes if not _is_within(change, old.get(change.address))]


class _Failed(Exception):
    """A trial failed. `addresses` has those that it is known to have failed for."""

    def __init__(self, why: str, addresses: Sequence[str] = ()) -> None:
        super().__init__(why)
        self.addresses = addresses


def _parts(group: dict[str, int], unmet: Sequence[str]) -> list[dict[str, int]]:
    """Split a group that failed. Drift may have stayed only because of another's edit."""
    first = [address for address in group if address not in unmet]
    if len(first) in (0, len(group)):
        first = list(group)[: len(group) // 2]
    rest = [address for address in group if address not in first]
    return [{address: group[address] for address in part} for part in (first, rest)]


class _Search:
    """Grows a proven patch. One plan serves all addresses, and a failure splits them."""

    def __init__(self, first: Rewrite, before: Survey, trials: Trials, is_met: IsMet) -> None:
        self._first, self._before, self._trials, self._is_met = first, before, trials, is_met
        self._kept: dict[str, int] = {}
        self._surveys: dict[tuple[str, frozenset[object]], Survey] = {}
        self._trials_left = _MOST_TRIALS
        self.best = Proven(replace(first, files={}, done={}), before)
        self.reasons: dict[str, str] = {}

    async def add(self, group: dict[str, int]) -> None:
        """Prove these addresses on top of those kept. Each has a number of candidates to skip."""
        while group and self._first.redraft:
            draft = await in_thread(self._first.redraft, self._kept | group)
            for address in group.keys() - draft.done.keys():
                self.reasons.setdefault(address, draft.left[address])
                del group[address]
            if not group:
                return
            if not self._trials_left:
                for address in group:
                    self.reasons.setdefault(address, "too many edits failed. Accept it by itself")
                return
            self._trials_left -= 1
            try:
                self.best = await self._try(draft)
                self._kept |= group
                return
            except _Failed as failure:
                if len(group) > 1:
                    for part in _parts(group, failure.addresses):
                        await self.add(part)
                    return
                (address,) = group
                tried = f"an edit at {draft.places[address]} was tried, but {failure}"
                self.reasons.setdefault(address, tried)
                group[address] += 1
                if group[address] == _MOST_CANDIDATES:
                    return

    async def _survey(self, which: Configured, files: Files) -> Survey:
        key = which.name, frozenset[object](files.items())
        if key not in self._surveys:
            self._surveys[key] = await self._trials.survey(which, files)
        return self._surveys[key]

    async def _try(self, draft: Rewrite) -> Proven:
        trials = self._trials
        try:
            await in_thread(trials.diff, draft)
        except BackendError as error:
            raise _Failed(f"it can't be sent: {error}") from None
        files = files_of(draft)
        try:
            after = await self._survey(trials.own, files)
            await self._check_own(draft, after)
        except BackendError as error:
            raise _Failed(f"the patched code can't be planned: {_short(error)}") from None
        readers = await trials.readers(files)
        for other in readers:
            try:
                await self._check_other(other, files)
            except BackendError as error:
                unproven = f"{other.name} reads that file too, and can't be planned"
                raise _Failed(f"{unproven}: {_short(error)}") from None
        changed = (change.address for change in _new_in(_all_changes(after), self._before))
        outputs = tuple(address for address in changed if address.startswith("output."))
        return Proven(draft, after, tuple(other.name for other in readers), outputs)

    async def _check_own(self, draft: Rewrite, after: Survey) -> None:
        staying = (address for address in draft.done if address not in draft.renamed)
        gaps = [gap for address in staying if (gap := after.gap_over(address))]
        gaps += (gap for gap in after.gaps if gap.failed and not self._before.error)
        if gaps:
            raise _Failed(f"the patched code can't be compared: {_short(gaps[0].text)}")
        if unmet := [each for each in draft.done if not self._is_met(draft, each, after)]:
            raise _Failed(f"a plan then still differs for {some(unmet, 3)}", unmet)
        # An output that shows an accepted value is meant to follow it.
        others = [
            change
            for change in after.wanted_changes
            if change.address not in draft.done
            and change.action is not draft.expected.get(change.address)
            and not change.address.startswith("output.")
        ]
        if moved := _new_in(others, self._before):
            moved = _new_in(moved, await self._trials.unpatched(self._trials.own))
        if moved:
            raise _Failed(f"it would also change {some([each.address for each in moved], 3)}")

    async def _check_other(self, other: Configured, files: Files) -> None:
        after = await self._survey(other, files)
        if after.error:
            raise BackendError(after.error)
        changes = _all_changes(after)
        if changes and _new_in(changes, await self._trials.unpatched(other)):
            raise _Failed(f"it would also change {other.name}, which reads that file")


def _short(error: object) -> str:
    return clip(one_line(str(error)), 600)


async def prove(
    rewrite: Rewrite, before: Survey, trials: Trials, is_met: IsMet = drift_is_gone
) -> Proven:
    """Return the part of a rewrite that does its job and moves nothing else, in any target."""
    search = _Search(rewrite, before, trials, is_met)
    await search.add({address: 0 for address in rewrite.done if address not in rewrite.doubtful})
    for address in sorted(rewrite.doubtful):
        await search.add({address: 0})
    best = search.best
    left = {
        address: why
        for address, why in {**rewrite.left, **search.reasons}.items()
        if address not in best.rewrite.done
    }
    return replace(best, rewrite=replace(best.rewrite, left=left))
