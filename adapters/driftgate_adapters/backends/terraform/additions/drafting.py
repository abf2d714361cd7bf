"""The edits that declare a resource's additions, in the order that a person would try them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum, auto

from driftgate_adapters.backends.terraform import hcl
from driftgate_adapters.backends.terraform.added import Addition
from driftgate_adapters.backends.terraform.additions import own_resource
from driftgate_adapters.backends.terraform.additions.lookups import References
from driftgate_adapters.backends.terraform.additions.parts import Forms, Part
from driftgate_adapters.backends.terraform.document import Json
from driftgate_adapters.backends.terraform.resources import Resource
from driftgate_adapters.backends.terraform.schema import Schema
from driftgate_adapters.backends.terraform.tracing import resources as traced
from driftgate_adapters.backends.terraform.tracing.code import Code
from driftgate_adapters.backends.terraform.tracing.drafts import Candidate
from driftgate_adapters.backends.terraform.values import equivalent
from driftgate_adapters.editing.text import CannotRewrite
from driftgate_core.model.plan import Action
from driftgate_core.text import some

_LAST_KEY = re.compile(r'\[(?:\d+|"(?:[^"\\]|\\.)*")\]$')
# These arguments say which of a parent's lists a child belongs to.
_DIRECTIONS = ("type", "egress")


class _Style(Enum):
    # In a collection that the code has for such entries, where there is one.
    ENTRY = auto()
    OWN_RESOURCE = auto()
    # For a parent that isn't in its provider's region.
    WITH_REGION = auto()


@dataclass(frozen=True)
class Declarable:
    addition: Addition
    # The forms of each of its entries. Empty if only the parent can declare it.
    entries: Sequence[Forms]
    # The parent's own block has an argument or a `dynamic` block for it.
    is_inline: bool


@dataclass(frozen=True)
class Declarer:
    resources: Sequence[Resource]
    schemas: Mapping[str, Schema]
    references: References
    # Whether the additions are there, to be imported. If not, the next apply makes them.
    exist: bool

    def candidates(
        self, parent: Resource, declarables: Sequence[Declarable], code: Code
    ) -> Iterator[Candidate]:
        tried = []
        for style in _Style:
            draft = Candidate(code, "", {})
            for declarable in declarables:
                draft = self._declared(draft, parent, declarable, style)
            if draft.code.edited not in tried:
                tried.append(draft.code.edited)
                yield replace(draft, summary=self._summary(draft, parent, declarables))

    def is_declared(self, declarable: Declarable) -> bool:
        """Whether the code already has a resource for one of the entries."""
        return any(
            all(
                equivalent(sibling.wanted.get(name), value)
                for name, value in part.arguments.items()
            )
            for forms in declarable.entries
            for part in forms
            for sibling in self._siblings(part)
        )

    def _summary(
        self, draft: Candidate, parent: Resource, declarables: Sequence[Declarable]
    ) -> str:
        names = some([each.addition.attribute for each in declarables])
        new = [address for address in draft.expected if address != parent.address]
        if not new:
            return f"has its {names} declared in the code."
        verb = "imports" if self.exist else "creates"
        return f"has what was added to its {names} declared. The next apply {verb} {some(new, 3)}."

    def _declared(
        self, draft: Candidate, parent: Resource, declarable: Declarable, style: _Style
    ) -> Candidate:
        if not declarable.entries:
            return self._in_parent(draft, parent, declarable.addition)
        # A provider takes inline entries as the whole list, so they can't stand beside children.
        has_children = any(self._siblings(part) for part in declarable.entries[0])
        if style is _Style.ENTRY and self.exist and declarable.is_inline and not has_children:
            with suppress(CannotRewrite):
                return self._in_parent(draft, parent, declarable.addition)
        for forms in declarable.entries:
            usable = [part for part in forms if part.import_id or not self.exist]
            usable.sort(key=lambda part: not self._siblings(part))
            part = usable[0]
            if style is _Style.WITH_REGION and (region := parent.live.get("region")):
                part = replace(part, arguments={"region": region, **part.arguments})
            in_loop = self._in_a_loop(draft, part) if style is _Style.ENTRY else None
            draft = in_loop or self._as_resource(draft, parent, part)
        return draft

    def _in_parent(self, draft: Candidate, parent: Resource, addition: Addition) -> Candidate:
        name, live = addition.attribute, parent.live.get(addition.attribute)
        value = live if self.exist else addition.added_to(live)
        schema = self.schemas[parent.type]
        # No argument is ever added for what a provider may fill in, but a person did set this.
        block = schema.block | {"attributes": schema.attributes | _not_computed(schema, name)}
        # The code leaves the attribute out, whatever the plan carries along for it.
        edits = traced.with_values(
            draft.code, parent.entry["address"], {name: value}, {name: None}, block
        )
        expected = {} if self.exist else {parent.address: Action.UPDATE}
        return Candidate(next(edits), "", {**draft.expected, **expected})

    def _siblings(self, part: Part) -> list[Resource]:
        """Return the resources of this type that the code has for the same parent."""
        return [
            each
            for each in self.resources
            if each.type == part.type and each.wanted.get(part.owner) == part.arguments[part.owner]
        ]

    def _in_a_loop(self, draft: Candidate, part: Part) -> Candidate | None:
        """Add an instance to a loop that makes others like this part, if there is one."""
        loops = {
            _LAST_KEY.sub("", sibling.entry["address"]): sibling
            for sibling in self._siblings(part)
            if "index" in sibling.entry and _is_alike(sibling, part)
        }
        for address, sibling in loops.items():
            with suppress(CannotRewrite):
                return self._as_instance(draft, address, sibling, part)
        return None

    def _as_instance(
        self, draft: Candidate, address: str, sibling: Resource, part: Part
    ) -> Candidate:
        there = (each.entry["address"] for each in self.resources if each.wanted)
        taken = [each for each in (*there, *draft.expected) if each.startswith(f"{address}[")]
        key = _new_key(sibling, part, [each[len(address) :].strip('["]') for each in taken])
        arguments = {name: value for name, value in part.arguments.items() if name != part.owner}
        code = next(traced.with_instance(draft.code, address, key, arguments))
        instance = f"{address}[{hcl.written(key)}]"
        if (usual := sibling.wanted.get("description")) and "description" not in arguments:
            # A module may fill in a description of its own.
            code = next(
                traced.with_values(code, instance, {"description": ""}, {"description": usual}, {})
            )
        return self._with_import(draft, code, instance, part)

    def _as_resource(self, draft: Candidate, parent: Resource, part: Part) -> Candidate:
        root = draft.code.root
        blocks = (block for file in root.files for block in file.blocks("resource", part.type))
        taken = {block.labels[-1] for block in blocks}
        name = own_resource.unused(own_resource.name_for(parent, part), taken)
        schema = self.schemas.get(part.type)
        block = own_resource.resource_block(parent, part, name, schema, self.references)
        code = draft.code.appended(root.main_file, block)
        return self._with_import(draft, code, f"{part.type}.{name}", part)

    def _with_import(self, draft: Candidate, code: Code, address: str, part: Part) -> Candidate:
        if self.exist:
            code = code.appended(code.root.main_file, own_resource.import_block(address, part))
        action = Action.IMPORT if self.exist else Action.CREATE
        return Candidate(code, "", {**draft.expected, address: action})


def _not_computed(schema: Schema, name: str) -> Json:
    found = schema.attributes.get(name)
    return {name: found | {"computed": False}} if found else {}


def _is_alike(sibling: Resource, part: Part) -> bool:
    """Whether a resource is for the same list as a part, and sets the same kinds of argument."""
    return all(
        sibling.wanted.get(name) == value
        if name in _DIRECTIONS
        else name == "description" or sibling.wanted.get(name) not in (None, "", [])
        for name, value in part.arguments.items()
    )


def _new_key(sibling: Resource, part: Part, taken: Sequence[str]) -> str | int:
    index = sibling.entry["index"]
    if isinstance(index, int):
        return len(taken)
    # In a loop over a set, the key is one of the arguments.
    for name, value in part.arguments.items():
        if name != part.owner and str(sibling.wanted.get(name)) == index:
            return str(value)
    return own_resource.unused(own_resource.identifier(part.label), taken)
