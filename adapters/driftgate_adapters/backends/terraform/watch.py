"""Looking over a whole root for changes that its plan doesn't show, and remembering them."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends.terraform import children, listings, unplanned
from driftgate_adapters.backends.terraform.baseline import Baseline
from driftgate_adapters.backends.terraform.children import Child, Relations
from driftgate_adapters.backends.terraform.document import Json
from driftgate_adapters.backends.terraform.resources import Resource
from driftgate_adapters.backends.terraform.schema import Schema
from driftgate_adapters.backends.terraform.scratch import Refused, ScratchRoot
from driftgate_adapters.backends.terraform.source import Declaration, Source
from driftgate_adapters.backends.terraform.unplanned import NOT_KEPT, Comparison, Unplanned
from driftgate_adapters.backends.terraform.values import Hasher, alike
from driftgate_adapters.files import off_the_loop
from driftgate_adapters.stored_keys import from_stored, to_stored
from driftgate_core.model.memo import Memo
from driftgate_core.model.survey import Gap, Survey
from driftgate_core.redaction import Redactor

# How the address of a memo starts, if it is for other targets to read.
_CHILDREN = "(children of) "


@dataclass(frozen=True)
class Root:
    """What a live root has, and a captured plan lacks."""

    schemas: Mapping[str, Schema]
    listings: Mapping[str, Sequence[listings.Listing]]
    source: Source
    scratch: ScratchRoot


@dataclass
class Watched:
    changes: list[Unplanned] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    # The earlier addresses of resources that have moved.
    moved: set[str] = field(default_factory=set)

    def added_to(self, survey: Survey) -> Survey:
        """The survey with what this look covered and didn't."""
        return replace(survey, seen=survey.seen | self.moved, gaps=(*survey.gaps, *self.gaps))


class Watch:
    """For one look."""

    def __init__(self, provisions: Provisions, redactor: Redactor, root: Root | None) -> None:
        self._provisions, self._redactor, self._root = provisions, redactor, root
        self._hashed = Hasher(provisions.digest.for_any_target())
        self._found = Watched()
        # The resources whose memos stay as they are, since this look can't judge them.
        self._unjudged: set[str] = set()

    async def over(self, resources: Sequence[Resource]) -> Watched:
        memory = self._provisions.memory
        # A runbook's playbook keeps memos of its own on the same target.
        recalled = (await memory.recall()).items()
        memos = {key: it for key, it in recalled if _is_baseline(it) or key.startswith(_CHILDREN)}
        resources = await self._with_listings(resources, memos)
        schemas = self._schemas()
        elsewhere = await self._declared_elsewhere(resources)
        relations = await asyncio.to_thread(Relations, resources, schemas, self._hashed, elsewhere)
        comparisons = await off_the_loop(self._compare, resources, schemas, memos, relations)
        suspects = await asyncio.to_thread(_changes, comparisons)
        if self._root:
            self._found.changes = await self._against_the_code(suspects, self._root)
        else:
            self._found.changes = self._without_the_code(suspects)
        await memory.remember(await asyncio.to_thread(self._news, comparisons, memos, relations))
        return self._found

    def _schemas(self) -> dict[str, Schema]:
        if self._root is None:
            return {}
        schemas, lists = self._root.schemas, self._root.listings
        return {**schemas, **{it: listings.schema_with(schemas[it], lists[it]) for it in lists}}

    async def _with_listings(
        self, resources: Sequence[Resource], memos: Mapping[str, Memo]
    ) -> list[Resource]:
        root = self._root
        asked = [it for it in resources if it.live and root and it.type in root.listings]
        # The state has no record to go by until the import is applied.
        importing = [it for it in asked if it.entry["change"].get("importing") is not None]
        self._pass_over(importing, "it isn't imported yet", memos)
        asked = [each for each in asked if each.address not in self._unjudged]
        if not (root and asked):
            return list(resources)
        try:
            listed = await listings.read(root.scratch, asked, root.listings)
        except Refused as why:
            self._pass_over(asked, str(why), memos)
            return list(resources)
        return [listed.get(each.address, each) for each in resources]

    def _pass_over(
        self, resources: Sequence[Resource], why: str, memos: Mapping[str, Memo]
    ) -> None:
        for each in resources:
            self._unjudged.add(each.address)
            is_open = each.address in memos and memos[each.address].data["reported"]
            words = f"what is attached to {each.address}, since {why}"
            self._found.gaps.append(Gap(words, each.address if is_open else None))

    def _compare(
        self,
        resources: Sequence[Resource],
        schemas: Mapping[str, Schema],
        memos: Mapping[str, Memo],
        relations: Relations,
    ) -> list[Comparison]:
        tools = unplanned.Tools(relations, self._provisions.security, self._redactor, self._hashed)
        baselines = {key: Baseline.of(it) for key, it in memos.items() if _is_baseline(it)}
        addresses = {each.address for each in resources}
        left = {it.identity: key for key, it in baselines.items() if key not in addresses}
        comparisons = []
        for resource in (each for each in resources if each.live):
            identity, old = (
                unplanned.identity(resource, self._hashed),
                baselines.get(resource.address),
            )
            if identity in left:
                self._found.moved.add(left[identity])
                old = baselines[left[identity]]
            elif old and old.identity != identity:
                old = None
            declared = self._root.source.declaration(resource) if self._root else Declaration()
            schema = schemas.get(resource.type)
            comparisons.append(Comparison(resource, schema, old, declared, tools))
        return comparisons

    async def _declared_elsewhere(self, resources: Sequence[Resource]) -> dict[str, list[Child]]:
        every = {name for resource in resources for name in children.names_of(resource)}
        names = await asyncio.to_thread(lambda: [self._hashed(name) for name in every])
        shared = await self._provisions.memory.recall_from_others([_CHILDREN + it for it in names])
        found = defaultdict[str, list[Child]](list)
        for address, memo in shared:
            declared = [from_stored(Child, each) for each in memo.data["children"]]
            found[address.removeprefix(_CHILDREN)] += declared
        return dict(found)

    def _without_the_code(self, suspects: Sequence[Unplanned]) -> list[Unplanned]:
        """A captured plan doesn't say what the provider fills in, or what the code ignores."""
        standing = []
        for change in (it for it in suspects if it.attribute not in it.resource.expressions):
            if change.weakens or unplanned.is_document(change.live):
                standing.append(replace(change, obstacle="this is a captured plan"))
            else:
                what = f"{change.attribute} of {change.resource.address}"
                self._found.gaps.append(Gap(f"{what}, which the provider or a person changed"))
        return standing

    async def _against_the_code(self, suspects: Sequence[Unplanned], root: Root) -> list[Unplanned]:
        standing, doubtful = [], []
        for change in suspects:
            resource, name = change.resource, change.attribute
            declared = root.source.declaration(resource)
            expression, schema = resource.expressions.get(name), self._schemas().get(resource.type)
            if declared.ignores(name):
                if change.weakens:
                    standing.append(replace(change, obstacle="the code ignores changes to it"))
            elif schema is None or not schema.follows_reality(name):
                # The plan would show a difference, so the code agrees with what is live.
                continue
            elif expression is None and name not in declared.dynamic:
                standing.append(change)
            elif not _is_spelled_out(expression, schema, name):
                doubtful.append(change)
        return standing + await self._not_set_by_the_code(doubtful, root.scratch)

    async def _not_set_by_the_code(
        self, doubtful: Sequence[Unplanned], scratch: ScratchRoot
    ) -> list[Unplanned]:
        """An expression may be null. If it isn't, a plan from the earlier value leads back here."""
        if not doubtful:
            return []
        pretended: dict[str, tuple[Resource, Json]] = {}
        for change in doubtful:
            resource = change.resource
            _, values = pretended.setdefault(resource.address, (resource, dict(resource.live)))
            values[change.attribute] = None if change.expected == NOT_KEPT else change.expected
        try:
            planned = await scratch.plan_as_if(list(pretended.values()))
        except Refused as why:
            obstacle = f"it isn't known whether the code sets it, since {why}"
            return [replace(change, obstacle=obstacle) for change in doubtful]

        def is_set(change: Unplanned) -> bool:
            plan, name = planned.get(change.resource.entry["address"], {}), change.attribute
            before, after = plan.get("before") or {}, plan.get("after") or {}
            return name in after and not alike(before.get(name), after[name])

        return [change for change in doubtful if not is_set(change)]

    def _news(
        self, comparisons: Sequence[Comparison], memos: Mapping[str, Memo], relations: Relations
    ) -> dict[str, Json | None]:
        """The memos to write. An open change outlasts its resource's place in the state."""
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
        for each in comparisons:
            baseline = each.baseline(changes[each.resource.address])
            wanted[each.resource.address] = baseline.stored() if each.is_watched else None
        return {
            address: data
            for address, data in wanted.items()
            if address not in self._unjudged and memos.get(address) != (data and Memo(data))
        }


def _is_baseline(memo: Memo) -> bool:
    return "identity" in memo.data


def _changes(comparisons: Sequence[Comparison]) -> list[Unplanned]:
    return [change for each in comparisons for change in each.changes()]


def _is_spelled_out(expression: object, schema: Schema, name: str) -> bool:
    """Whether the code surely sets all of it, as a constant or as a collection's blocks."""
    if isinstance(expression, dict) and expression.get("constant_value") is not None:
        return True
    return isinstance(expression, list) and schema.is_collection(name)
