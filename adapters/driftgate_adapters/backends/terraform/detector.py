"""Detecting the changes in a root that its plan doesn't show, and remembering them."""

import asyncio
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends.terraform import children, listings, unplanned
from driftgate_adapters.backends.terraform.baseline import Baseline
from driftgate_adapters.backends.terraform.children import Child, Relations
from driftgate_adapters.backends.terraform.document import Json
from driftgate_adapters.backends.terraform.resources import Resource
from driftgate_adapters.backends.terraform.schema import Schema
from driftgate_adapters.backends.terraform.scratch import ScratchPlanError, ScratchRoot
from driftgate_adapters.backends.terraform.source import Declaration, Source
from driftgate_adapters.backends.terraform.unplanned import NOT_KEPT, Comparison, UnplannedChange
from driftgate_adapters.backends.terraform.values import Hasher, equivalent
from driftgate_adapters.files import in_thread
from driftgate_adapters.stored_keys import from_stored, to_stored
from driftgate_core.model.memo import Memo
from driftgate_core.model.survey import Gap, Survey
from driftgate_core.redaction import Redactor
from driftgate_core.steps import giving_way

# How the address of a memo starts, if it is for other targets to read.
_CHILDREN = "(children of) "


@dataclass(frozen=True)
class Root:
    """The schemas, code and scratch copy of a live root. A captured plan has none of them."""

    schemas: Mapping[str, Schema]
    listings: Mapping[str, Sequence[listings.Listing]]
    source: Source
    scratch: ScratchRoot


@dataclass
class Detection:
    changes: list[UnplannedChange] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    # The earlier addresses of resources that have moved.
    moved: set[str] = field(default_factory=set)

    def added_to(self, survey: Survey) -> Survey:
        """Add the moved addresses and the gaps to the survey."""
        return replace(survey, seen=survey.seen | self.moved, gaps=(*survey.gaps, *self.gaps))


class Detector:
    """Detects unplanned changes during one scan."""

    def __init__(
        self,
        provisions: Provisions,
        redactor: Redactor,
        root: Root | None,
        only: Collection[str] | None = None,
    ) -> None:
        """With `only`, no other resource is compared, and no other memo is touched."""
        self._only = only
        self._provisions, self._redactor, self._root = provisions, redactor, root
        self._hasher = Hasher(provisions.digest.for_any_target())
        self._found = Detection()
        # The resources whose memos stay as they are, since this scan can't check them.
        self._skipped: set[str] = set()

    async def detect(
        self, resources: Sequence[Resource], remembered: Mapping[str, Memo]
    ) -> Detection:
        memory = self._provisions.memory
        # A runbook's playbook keeps memos of its own on the same target.
        memos = {
            key: memo
            for key, memo in remembered.items()
            if self._covers(key) and (_is_baseline(memo) or key.startswith(_CHILDREN))
        }
        resources = await self._with_listings(resources, memos)
        schemas = self._schemas()
        external = await self._external_children(resources)
        relations = await asyncio.to_thread(Relations, resources, schemas, self._hasher, external)
        comparisons = await in_thread(self._compare, resources, schemas, memos, relations)
        candidates = await asyncio.to_thread(_changes, comparisons)
        if self._root:
            self._found.changes = await self._confirm_with_code(candidates, self._root)
        else:
            self._found.changes = self._confirm_without_code(candidates)
        await memory.remember(
            await asyncio.to_thread(self._memo_updates, comparisons, memos, relations)
        )
        return self._found

    def _covers(self, address: str) -> bool:
        return self._only is None or address in self._only

    def _schemas(self) -> dict[str, Schema]:
        if self._root is None:
            return {}
        schemas, lists = self._root.schemas, self._root.listings
        return {
            **schemas,
            **{kind: listings.schema_with(schemas[kind], lists[kind]) for kind in lists},
        }

    async def _with_listings(
        self, resources: Sequence[Resource], memos: Mapping[str, Memo]
    ) -> list[Resource]:
        root = self._root
        asked = [
            resource
            for resource in resources
            if resource.live and root and resource.type in root.listings
            if self._covers(resource.address)
        ]
        # The state has no record to go by until the import is applied.
        importing = [
            resource for resource in asked if resource.entry["change"].get("importing") is not None
        ]
        self._skip(importing, "it isn't imported yet", memos)
        asked = [each for each in asked if each.address not in self._skipped]
        if not (root and asked):
            return list(resources)
        try:
            listed = await listings.read(root.scratch, asked, root.listings)
        except ScratchPlanError as error:
            self._skip(asked, str(error), memos)
            return list(resources)
        return [listed.get(each.address, each) for each in resources]

    def _skip(self, resources: Sequence[Resource], reason: str, memos: Mapping[str, Memo]) -> None:
        for resource in resources:
            self._skipped.add(resource.address)
            is_open = resource.address in memos and memos[resource.address].data["reported"]
            description = f"what is attached to {resource.address}, since {reason}"
            self._found.gaps.append(Gap(description, resource.address if is_open else None))

    def _compare(
        self,
        resources: Sequence[Resource],
        schemas: Mapping[str, Schema],
        memos: Mapping[str, Memo],
        relations: Relations,
    ) -> list[Comparison]:
        context = unplanned.ComparisonContext(
            relations, self._provisions.security, self._redactor, self._hasher
        )
        baselines = {
            key: Baseline.of(memo) for key, memo in giving_way(memos.items()) if _is_baseline(memo)
        }
        addresses = {each.address for each in resources}
        orphaned = {
            baseline.identity: key for key, baseline in baselines.items() if key not in addresses
        }
        comparisons = []
        compared = (each for each in resources if each.live and self._covers(each.address))
        for resource in giving_way(compared):
            identity = unplanned.identity(resource, self._hasher)
            old = baselines.get(resource.address)
            if identity in orphaned:
                self._found.moved.add(orphaned[identity])
                old = baselines[orphaned[identity]]
            elif old and old.identity != identity:
                old = None
            declared = self._root.source.declaration(resource) if self._root else Declaration()
            schema = schemas.get(resource.type)
            comparisons.append(Comparison(resource, schema, old, declared, context))
        return comparisons

    async def _external_children(self, resources: Sequence[Resource]) -> dict[str, list[Child]]:
        def addresses() -> list[str]:
            names = {name for resource in resources for name in children.names_of(resource)}
            return [_CHILDREN + self._hasher(name) for name in names]

        memory = self._provisions.memory
        shared = await memory.recall_from_others(await asyncio.to_thread(addresses))
        found = defaultdict[str, list[Child]](list)
        for address, memo in shared:
            declared = [from_stored(Child, each) for each in memo.data["children"]]
            found[address.removeprefix(_CHILDREN)] += declared
        return dict(found)

    def _confirm_without_code(self, candidates: Sequence[UnplannedChange]) -> list[UnplannedChange]:
        """Filter the candidates of a captured plan.

        It doesn't say what the provider fills in, or what the code ignores.
        """
        confirmed = []
        for change in candidates:
            if change.attribute in change.resource.expressions:
                continue
            if change.weakens or unplanned.is_document(change.live):
                confirmed.append(replace(change, obstacle="this is a captured plan"))
            else:
                what = f"{change.attribute} of {change.resource.address}"
                self._found.gaps.append(Gap(f"{what}, which the provider or a person changed"))
        return confirmed

    async def _confirm_with_code(
        self, candidates: Sequence[UnplannedChange], root: Root
    ) -> list[UnplannedChange]:
        confirmed, doubtful = [], []
        for change in candidates:
            resource, name = change.resource, change.attribute
            declared = root.source.declaration(resource)
            expression, schema = resource.expressions.get(name), self._schemas().get(resource.type)
            if declared.ignores(name):
                if change.weakens:
                    confirmed.append(replace(change, obstacle="the code ignores changes to it"))
            elif schema is None or not schema.is_optional_computed(name):
                # The plan would show a difference, so the code agrees with what is live.
                continue
            elif expression is None and name not in declared.dynamic:
                confirmed.append(change)
            elif not _is_fully_set(expression, schema, name):
                doubtful.append(change)
        return confirmed + await self._not_set_by_the_code(doubtful, root.scratch)

    async def _not_set_by_the_code(
        self, doubtful: Sequence[UnplannedChange], scratch: ScratchRoot
    ) -> list[UnplannedChange]:
        """Return the changes to attributes that the code doesn't really set.

        An expression may be null. If it isn't, a plan from the earlier value changes the attribute.
        """
        if not doubtful:
            return []
        overrides: dict[str, tuple[Resource, Json]] = {}
        for change in doubtful:
            resource = change.resource
            _, values = overrides.setdefault(resource.address, (resource, dict(resource.live)))
            values[change.attribute] = None if change.expected == NOT_KEPT else change.expected
        try:
            planned = await scratch.plan_as_if(list(overrides.values()))
        except ScratchPlanError as error:
            obstacle = f"it isn't known whether the code sets it, since {error}"
            return [replace(change, obstacle=obstacle) for change in doubtful]

        def is_set(change: UnplannedChange) -> bool:
            plan, name = planned.get(change.resource.entry["address"], {}), change.attribute
            before, after = plan.get("before") or {}, plan.get("after") or {}
            return name in after and not equivalent(before.get(name), after[name])

        return [change for change in doubtful if not is_set(change)]

    def _memo_updates(
        self, comparisons: Sequence[Comparison], memos: Mapping[str, Memo], relations: Relations
    ) -> dict[str, Json | None]:
        """Return the memos to write. An open change is kept after its resource leaves the state."""
        changes = defaultdict(list)
        for change in self._found.changes:
            changes[change.resource.address].append(change)
        wanted: dict[str, Json | None] = {
            address: None
            for address, memo in memos.items()
            if address in self._found.moved or memo.dismissed or not memo.data.get("reported")
        }
        for name, declared in relations.for_others().items():
            wanted[_CHILDREN + name] = {"children": [to_stored(child) for child in declared]}
        for comparison in giving_way(comparisons):
            baseline = comparison.baseline(changes[comparison.resource.address])
            wanted[comparison.resource.address] = (
                baseline.stored() if comparison.is_watched else None
            )
        return {
            address: data
            for address, data in wanted.items()
            if self._covers(address)
            and address not in self._skipped
            and memos.get(address) != (data and Memo(data))
        }


def _is_baseline(memo: Memo) -> bool:
    return "identity" in memo.data


def _changes(comparisons: Sequence[Comparison]) -> list[UnplannedChange]:
    return [change for each in giving_way(comparisons) for change in each.changes()]


def _is_fully_set(expression: object, schema: Schema, name: str) -> bool:
    """Whether the code surely sets all of it, as a constant or as a collection's blocks."""
    if isinstance(expression, dict) and expression.get("constant_value") is not None:
        return True
    return isinstance(expression, list) and schema.is_collection(name)
