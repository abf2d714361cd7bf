"""Finding the edits to templated code that give objects their live values, by rendering."""

import json
import re
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from driftgate_adapters.backends.kubernetes import edits, secrets, server_forms
from driftgate_adapters.backends.kubernetes.cluster import Cluster
from driftgate_adapters.backends.kubernetes.compare import resolve
from driftgate_adapters.backends.kubernetes.edits import Edit
from driftgate_adapters.backends.kubernetes.objects import SHAPE_ERRORS, Json, Ref, name_of
from driftgate_adapters.backends.kubernetes.writes import Write
from driftgate_adapters.editing.drafts import Drafts
from driftgate_adapters.editing.text import CannotRewrite
from driftgate_adapters.files import in_thread
from driftgate_adapters.process.signals import Killed
from driftgate_core.errors import BackendError
from driftgate_core.model.patch import Rewrite
from driftgate_core.model.plan import Action
from driftgate_core.text import one_line, some

# What Kustomize puts after the name of an object that it generates.
NAME_HASH = re.compile(r"-[245-9bcdfghkmt]{10}$")
_MOST_RENDERS_FOR_A_FIELD = 14

# Rendered objects, by address.
Objects = Mapping[str, Json]
Change = Callable[[Drafts], Drafts]


@dataclass(frozen=True)
class Candidate:
    change: Change
    # The same edit in another file, for when other targets share the first.
    fallback: Change | None = None


# Gives the candidates for one field of a rendered object, best first.
Candidates = Callable[[Drafts, Json, Edit], Iterable[Candidate]]


@dataclass(frozen=True)
class State:
    drafts: Drafts
    # Under the names that they had before any edit.
    objects: Objects
    # The new name of each object whose name has a hash of its content, by its old name.
    renamed: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Solution:
    """The edits to the code for one address."""

    candidates: Sequence[Candidate]
    # What it takes into the code.
    what: str
    # What the next fix does because of it, by address.
    expected: Mapping[str, Action] = field(default_factory=dict)
    note: str = "The cluster isn't touched."


def _plain(value: Any) -> Any:
    """Return a value in a form that is the same for 1 and "1", and for empty and absent."""
    if isinstance(value, dict):
        pairs = ((key, _plain(item)) for key, item in value.items())
        return {key: item for key, item in pairs if item is not None} or None
    if isinstance(value, list):
        return [_plain(item) for item in value] or None
    return None if value is None else str(value)


def _differences(old: Json, new: Json) -> list[Edit]:
    return [each for each in edits.between(old, new) if _plain(each.before) != _plain(each.after)]


def _overlap(one: Edit, other: Edit) -> bool:
    return all(mine == theirs for mine, theirs in zip(one.path, other.path, strict=False))


def _is_checksum(edit: Edit) -> bool:
    """Whether it is an annotation that makes pods restart when their configuration changes."""
    is_on_pods = edit.keys[-4:-1] == ("template", "metadata", "annotations")
    return is_on_pods and bool(re.search("checksum|hash", edit.keys[-1], re.I))


def _is_version_label(edit: Edit) -> bool:
    """Whether it is the label that charts fill from the image's tag."""
    return edit.keys[-2:] == ("labels", "app.kubernetes.io/version")


def _is_filled_in(edit: Edit) -> bool:
    """Whether the server may have set it, as it gives a Service its node ports."""
    return (
        edit.after is None and server_forms.as_stored(edit.before, None, edit.keys, {}) is not None
    )


def _has(item: Json, goal: Json, edit: Edit) -> bool:
    return not any(_overlap(edit, each) for each in _differences(goal, item))


def _in_order(changed: Sequence[Edit]) -> list[Edit]:
    """Put removals first, from the last, and then orders, so that an added item gets its index.

    What the server filled in comes last, as the code may offer it only after another edit.
    """
    removals = [edit for edit in reversed(changed) if edit.before is None]
    others = (edit for edit in changed if edit.before is not None)
    return [*removals, *sorted(others, key=lambda edit: (_is_filled_in(edit), not edit.reorders))]


def _listed(find: Candidates, drafts: Drafts, item: Json, edit: Edit) -> list[Candidate]:
    """Return the candidates, up to any part of the code that has an unusual shape."""
    found = list[Candidate]()
    with suppress(*SHAPE_ERRORS):
        found.extend(find(drafts, item, edit))
    return found


def _require_acceptable(write: Write, cluster: Cluster) -> None:
    if write.live is None:
        raise CannotRewrite("it is missing from the cluster. To accept that, remove it by hand")
    kind = write.ref.kind
    storable = (secrets.can_be_stored(kind, edit, cluster.redactor) for edit in write.edits)
    if kind == "Secret" or not all(storable):
        raise CannotRewrite("what differs is secret. Edit the code by hand")


class RenderSearch:
    """Tries candidates. One is kept if the field gets its live value, and nothing else moves."""

    def __init__(
        self,
        cluster: Cluster,
        render: Callable[[Drafts], Awaitable[list[Json]]],
        drifted: Mapping[str, Write],
    ) -> None:
        self._cluster, self._render = cluster, render
        self._live = {address: write.live for address, write in drifted.items() if write.live}
        self._random: dict[str, list[Edit]] = {}
        self.state = State(Drafts(), {})

    async def start(self, *, has_random_values: bool = False) -> None:
        first = await self._objects(Drafts())
        self.state = State(Drafts(), first)
        if has_random_values:
            again = await self._objects(Drafts())
            self._random = {
                address: _differences(item, again.get(address, {}))
                for address, item in first.items()
            }

    async def _objects(self, drafts: Drafts) -> Objects:
        declared = await resolve(self._cluster, await self._render(drafts))
        return {self._cluster.address(ref): item for ref, item in declared.objects.items()}

    async def rendered(self, drafts: Drafts) -> State:
        objects, known = await self._objects(drafts), self.state.objects
        gone = {NAME_HASH.sub("", each): known[each] for each in known.keys() - objects.keys()}
        renamed = {
            name_of(gone[stem]): name_of(objects[address])
            for address in objects.keys() - known.keys()
            if (stem := NAME_HASH.sub("", address)) in gone
        }
        for old, new in renamed.items():
            objects = json.loads(json.dumps(objects).replace(new, old))
        return State(drafts, objects, renamed)

    def moved(self, old: Objects, new: Objects) -> Iterator[tuple[str, Edit | None]]:
        """Yield each field that differs, random ones aside. None stands for a whole object."""
        for address in sorted(old.keys() | new.keys()):
            if address not in old or address not in new:
                yield address, None
                continue
            for edit in _differences(old[address], new[address]):
                if not any(_overlap(edit, each) for each in self._random.get(address, ())):
                    yield address, edit

    def _is_harmless(self, address: str, edit: Edit | None, cause: Edit) -> bool:
        if edit is None:
            return False
        follows = _is_checksum(edit) or (_is_version_label(edit) and cause.path[-1] == "image")
        return follows or self._is_live(address, edit)

    def _is_live(self, address: str, edit: Edit) -> bool:
        live = self._live.get(address)
        return bool(live and _plain(edits.value_at(live, edit.path)) == _plain(edit.after))

    async def solve(self, address: str, write: Write, find: Candidates, no_place: str) -> Solution:
        """Find an edit for each field that differs, and keep them all or none."""
        _require_acceptable(write, self._cluster)
        start, kept = self.state, []
        if address not in start.objects:
            raise CannotRewrite("the code doesn't render it. To accept that, add it by hand")
        try:
            in_order = _in_order(write.edits)
            for index, edit in enumerate(in_order):
                later = list(filter(_is_filled_in, in_order[index + 1 :]))
                if candidate := await self._solve_field(address, edit, later, find, no_place):
                    kept.append(candidate)
        except CannotRewrite:
            self.state = start
            raise
        if not kept:
            raise CannotRewrite("it needs no edit of its own. Accept the rest of the drift too")
        item = self.state.objects[address]
        taken = [edit for edit in write.edits if _has(item, edits.undone(item, [edit]), edit)]
        fields = some([edit.short_field for edit in taken or write.edits], 3)
        return self._with_effects(Solution(kept, f"the live {fields}"), start)

    async def _solve_field(
        self, address: str, edit: Edit, later: Sequence[Edit], find: Candidates, no_place: str
    ) -> Candidate | None:
        """`later` are fields that may move, since they get their live values afterwards."""
        state, why = self.state, ""
        item = state.objects[address]
        goal = edits.undone(item, [edit])
        if _has(item, goal, edit):
            return None
        tried = [state.drafts]
        for candidate in await in_thread(_listed, find, state.drafts, item, edit):
            if len(tried) > _MOST_RENDERS_FOR_A_FIELD:
                break
            try:
                if (drafts := await in_thread(candidate.change, state.drafts)) in tried:
                    continue
                tried.append(drafts)
                after = await self.rendered(drafts)
            except CannotRewrite as error:
                why = why or f"{edit.short_field} can't be written: {error}"
                continue
            except Killed:
                raise
            except (BackendError, *SHAPE_ERRORS):
                continue
            if not _has(after.objects.get(address, {}), goal, edit):
                continue
            others = [
                f"{where} {moved.short_field}" if moved else where
                for where, moved in self.moved({**state.objects, address: goal}, after.objects)
                if not self._is_harmless(where, moved, edit)
                if not (where == address and any(moved and _overlap(moved, it) for it in later))
            ]
            if not others:
                self.state = after
                return candidate
            why = why or f"the edit that sets {edit.short_field} also changes {some(others, 3)}"
        if _is_filled_in(edit):
            # The comparison with the cluster tells whether it is still drift.
            return None
        raise CannotRewrite(why or no_place.format(field=edit.short_field))

    def _with_effects(self, solution: Solution, start: State) -> Solution:
        """Add what follows from the edits: a hashed name, a checksum or a version label."""
        now, expected, notes = self.state, dict[str, Action](), []
        following = [
            (address, edit)
            for address, edit in self.moved(start.objects, now.objects)
            if edit and (_is_checksum(edit) or _is_version_label(edit))
            if not self._is_live(address, edit)
        ]
        restarted = [address for address, edit in following if "template" in edit.keys]
        if labelled := sorted({address for address, edit in following if _is_version_label(edit)}):
            expected |= dict.fromkeys(labelled, Action.UPDATE)
            notes.append(f"The version label of {some(labelled, 3)} follows the image.")
        for old, new in now.renamed.items() - start.renamed.items():
            notes.append(f"Its name has a hash of its content, so the next fix creates {new}.")
            for address, item in now.objects.items():
                if name_of(item) == old:
                    successor = self._cluster.address(replace(Ref.of(item), name=new))
                    expected |= {address: Action.DELETE, successor: Action.CREATE}
                elif old in json.dumps(item):
                    restarted.append(address)
        if restarted:
            expected |= dict.fromkeys(restarted, Action.UPDATE)
            notes.append(f"The next fix restarts the pods of {some(sorted(set(restarted)), 3)}.")
        return replace(solution, expected=expected, note=" ".join(notes) or solution.note)


async def rewrite_with(
    solve: Callable[[str], Awaitable[Solution]],
    addresses: Sequence[str],
    top: Path,
    cluster: Cluster,
) -> Rewrite:
    """Return the rewrite of all that can be solved. Its `redraft` makes it for a part of that."""
    solutions, left = {}, {}
    for address in addresses:
        try:
            solutions[address] = await solve(address)
        except CannotRewrite as why:
            left[address] = one_line(cluster.redactor.text(str(why)))
    empty = Rewrite({}, {}, left, cluster.redactor)
    return _draft(empty, solutions, top, dict.fromkeys(solutions, 0))


def _replayed(drafts: Drafts, solution: Solution, skipped: int) -> Drafts:
    has_fallback = any(candidate.fallback for candidate in solution.candidates)
    if skipped > (1 if has_fallback else 0):
        raise CannotRewrite("no other edit gives it these values")
    try:
        for candidate in solution.candidates:
            change = candidate.fallback if skipped and candidate.fallback else candidate.change
            drafts = change(drafts)
    except SHAPE_ERRORS:
        raise CannotRewrite("its edit builds on another one, which was left out") from None
    return drafts


def _draft(
    empty: Rewrite, solutions: Mapping[str, Solution], top: Path, choices: Mapping[str, int]
) -> Rewrite:
    drafts, done, places = Drafts(), {}, {}
    left, expected = dict(empty.left), dict[str, Action]()
    for address, skipped in choices.items():
        solution, before = solutions[address], drafts
        try:
            drafts = _replayed(drafts, solution, skipped)
            if drafts == before:
                raise CannotRewrite("the edit for another object already covers it")
        except CannotRewrite as why:
            left[address] = one_line(empty.redactor.text(str(why)))
            continue
        places[address] = some(drafts.places_since(before, top), 3)
        summary = f"takes {solution.what}, in {places[address]}. {solution.note}"
        done[address] = one_line(empty.redactor.text(summary))
        expected |= solution.expected
    return replace(
        empty,
        files=drafts.edited,
        done=done,
        left=left,
        expected=expected,
        places=places,
        redraft=partial(_draft, empty, solutions, top),
        next_fix=tuple(expected),
    )
