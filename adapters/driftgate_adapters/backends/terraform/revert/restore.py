"""Writing a fix's earlier values into the code, if the resources are still as it left them."""

from collections.abc import Collection, Iterator
from functools import partial
from typing import Any

from driftgate_adapters.backends._shared.diff import Differ
from driftgate_adapters.backends.terraform import entries, secrets
from driftgate_adapters.backends.terraform.added import Addition
from driftgate_adapters.backends.terraform.additions import accepting, parts
from driftgate_adapters.backends.terraform.additions.drafting import Declarer
from driftgate_adapters.backends.terraform.additions.lookups import References
from driftgate_adapters.backends.terraform.document import Json
from driftgate_adapters.backends.terraform.hand_edits import HandEdits
from driftgate_adapters.backends.terraform.program import Program
from driftgate_adapters.backends.terraform.resources import Resource
from driftgate_adapters.backends.terraform.revert import earlier
from driftgate_adapters.backends.terraform.revert.earlier import Earlier
from driftgate_adapters.backends.terraform.tracing import drafts, inputs
from driftgate_adapters.backends.terraform.tracing import resources as traced
from driftgate_adapters.backends.terraform.tracing.code import Code
from driftgate_adapters.backends.terraform.tracing.drafts import Candidate, Drafter
from driftgate_adapters.backends.terraform.values import Hasher, equivalent, normalized
from driftgate_adapters.editing.text import CannotRewrite
from driftgate_adapters.files import in_thread
from driftgate_core.digest import Digester
from driftgate_core.model.plan import Action, Diff
from driftgate_core.model.restoration import Restoration
from driftgate_core.model.survey import Survey
from driftgate_core.text import some


def _at(value: Any, path: list[str]) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _with(value: Any, path: list[str], new: Any) -> Any:
    if not path:
        return new
    changed = dict(value) if isinstance(value, dict) else {}
    changed[path[0]] = _with(changed.get(path[0]), path[1:], new)
    return changed


def _without_dropped_keys(value: Any, current: Any) -> Any:
    """Leave out the keys of a map that the earlier value didn't have."""
    if not (isinstance(value, dict) and isinstance(current, dict)):
        return value
    return {
        key: _without_dropped_keys(item, current.get(key))
        for key, item in value.items()
        if item is not None or current.get(key) is None
    }


def _sides(resource: Resource, kept: Earlier) -> tuple[Json, Json]:
    """Return the attributes to restore, masked: as they are, and as they were."""
    live, _ = secrets.sides(resource.entry["change"])
    current = {each.path[0]: live.get(each.path[0]) for each in kept.values}
    restored = current
    for each in kept.values:
        restored = _with(restored, each.path, each.value)
    return current, {
        name: _without_dropped_keys(value, current[name]) for name, value in restored.items()
    }


def _with_inline(resource: Resource, kept: Earlier) -> tuple[Json, Json]:
    """Return `_sides`, with the additions that only the resource's own block can declare."""
    current, restored = _sides(resource, kept)
    for addition in kept.additions:
        if not (addition.child_type or parts.of(resource, addition, None)):
            current[addition.attribute] = live = resource.live.get(addition.attribute)
            restored[addition.attribute] = addition.added_to(live)
    return current, restored


def _is_back(resource: Resource, addition: Addition) -> bool:
    live = resource.live.get(addition.attribute)
    if addition.is_entries:
        return any(entry in entries.of(live) for entry in entries.of(addition.value))
    return equivalent(live, addition.value)


class _Restorer:
    def __init__(
        self,
        hand_edits: HandEdits,
        survey: Survey,
        hasher: Hasher,
        references: References,
        reverted: Collection[str],
    ) -> None:
        self._root, self._hasher = hand_edits.root, hasher
        self._drifted = {change.address for change in (*survey.changes, *survey.unmanaged)}
        self.resources = {each.address: each for each in hand_edits.whole.resources if each.live}
        # One variable may feed several of them.
        self._along = {
            each.entry["address"] for key, each in self.resources.items() if key in reverted
        }
        every = hand_edits.whole.resources
        self._declarer = Declarer(every, self._root.schemas, references, exist=False)

    def require_unchanged(self, address: str, kept: Earlier) -> Resource:
        """Return the resource, if it and its code are as the fix left them."""
        if address in self._drifted:
            raise CannotRewrite(
                "it differs from its code now, so one of them has changed since the fix. "
                "Fix, apply or accept that first"
            )
        if (resource := self.resources.get(address)) is None:
            raise CannotRewrite("it is no longer there, or has moved since the fix")
        if kept.identity and kept.identity != self._hasher(resource.live.get("id")):
            raise CannotRewrite("it has been replaced since the fix")
        for each in kept.values:
            now = _at(resource.live, each.path)
            if now == each.value or (normalized(now) is None and normalized(each.value) is None):
                raise CannotRewrite(f"its {each.path[0]} already has the earlier value")
            if each.applied and self._hasher(now) != each.applied:
                raise CannotRewrite(f"its {each.path[0]} has changed since the fix")
        for addition in kept.additions:
            found = accepting.declarable(self._root, resource, addition)
            if _is_back(resource, addition) or self._declarer.is_declared(found):
                raise CannotRewrite(f"what the fix took from its {addition.attribute} is back")
        return resource

    def candidates(self, resource: Resource, kept: Earlier, code: Code) -> Iterator[Candidate]:
        if kept.was_missing:
            summary = "is removed from the code, as it was missing. The next apply DESTROYS it."
            try:
                for edited in traced.without(code, resource.entry["address"]):
                    yield Candidate(edited, summary, {resource.address: Action.DELETE})
            except CannotRewrite as error:
                raise CannotRewrite(
                    f"the fix created it. To destroy it, take it out of the code by hand: {error}"
                ) from None
            return
        declarables = [accepting.declarable(self._root, resource, each) for each in kept.additions]
        values = partial(self._with_values, resource, kept)
        additions = partial(self._declarer.candidates, resource, declarables)
        if kept.values and kept.additions:
            yield from drafts.both(values, additions)(code)
        else:
            yield from (values if kept.values else additions)(code)

    def _with_values(self, resource: Resource, kept: Earlier, code: Code) -> Iterator[Candidate]:
        current, restored = _sides(resource, kept)
        block = self._root.schemas[resource.type].block
        action = Action.UPDATE if kept.identity else Action.REPLACE
        summary = f"gets its earlier {some(list(restored))} back, in {{}}."
        if action is Action.REPLACE:
            summary += " The next apply REPLACES it."
        address = resource.entry["address"]
        for edited in traced.with_values(code, address, restored, current, block, self._along):
            yield Candidate(
                edited,
                summary.format(drafts.where_edited(code, edited)),
                {resource.address: action},
            )


async def restore(
    program: Program, hand_edits: HandEdits, survey: Survey, digest: Digester, saved: str
) -> Restoration:
    """`survey` and `hand_edits` come from a new plan of the whole root."""
    by_address, resources = earlier.loaded(saved), hand_edits.whole.resources
    references = References(resources, {})
    if any(kept.additions for kept in by_address.values()):
        references = await References.find(hand_edits.root.scratch, resources)
    hasher = Hasher(digest.for_any_target())
    restorer = _Restorer(hand_edits, survey, hasher, references, by_address)
    drafters: dict[str, Drafter] = {}
    diffs: dict[str, tuple[Diff, ...]] = {}
    left = {}
    for address, kept in by_address.items():
        try:
            if not kept.can_be_restored:
                raise CannotRewrite("; ".join(kept.lost))
            resource = restorer.require_unchanged(address, kept)
        except CannotRewrite as error:
            left[address] = str(error)
            continue
        drafters[address] = partial(restorer.candidates, resource, kept)
        diffs[address] = tuple(Differ(program.redactor).between(*_with_inline(resource, kept)))
        if kept.lost:
            left[f"part of {address}"] = "; ".join(kept.lost)
    code = await in_thread(inputs.code_of, program)
    rewrite = await in_thread(drafts.rewrite, code, drafters, program.redactor, left)
    weakens = {address: tuple(kept.weakens) for address, kept in by_address.items()}
    return Restoration(rewrite, survey, diffs, weakens)
