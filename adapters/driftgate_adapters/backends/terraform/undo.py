"""Planning to take back changes that the root's code has no word on, without editing that code.

The provider does the work, through a stand-in in a copy of the root. Each stand-in's plan is
checked to do what the card will say, and nothing else.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from driftgate_adapters.backends.terraform import children, entries
from driftgate_adapters.backends.terraform.document import Json
from driftgate_adapters.backends.terraform.listings import Listing
from driftgate_adapters.backends.terraform.resources import Resource
from driftgate_adapters.backends.terraform.schema import Schema
from driftgate_adapters.backends.terraform.scratch import Refused, ScratchRoot, StandIn, literal
from driftgate_adapters.backends.terraform.unplanned import Unplanned
from driftgate_adapters.backends.terraform.values import alike, meaning

_NO_WAY = "the provider has no way to undo just that"


@dataclass(frozen=True)
class Undo:
    stand_in: StandIn
    changes: tuple[Unplanned, ...]


def _argument(schema: Schema, name: str, value: Any) -> Any:
    """A value as code would give it. A provider checks "" as a value, and takes null for none."""
    if schema.is_block(name):
        inner = schema.inside(name)
        items = [value] if isinstance(value, dict) else value or []
        blocks = [
            {
                key: _argument(inner, key, it)
                for key, it in item.items()
                if inner.can_be_set(key) and (meaning(it) is not None or inner.is_required(key))
            }
            for item in items
        ]
        # No block at all would leave it as it is.
        return blocks or [{}]
    if isinstance(value, list):
        return literal([_without_blanks(item) for item in value])
    return literal("" if value is None else value)


def _without_blanks(item: Any) -> Any:
    if not isinstance(item, dict):
        return item
    return {key: None if value == "" else value for key, value in item.items()}


class Undoer:
    def __init__(
        self,
        scratch: ScratchRoot,
        schemas: Mapping[str, Schema],
        listings: Mapping[str, Sequence[Listing]],
    ) -> None:
        self._scratch, self._schemas, self._listings = scratch, schemas, listings

    def _own_resource(self, change: Unplanned, number: int) -> StandIn | None:
        """A stand-in for just this attribute, where the provider has a resource for it."""
        parent, name = change.resource, change.attribute
        for listing in self._listings.get(parent.type, ()):
            if listing.attribute == name:
                return listing.stand_in(parent, number, change.expected)
        if meaning(change.expected) is not None:
            return None
        for kind, schema in self._schemas.items():
            required = filter(schema.is_required, schema.attributes)
            owner = next(iter(children.owner_attributes(parent.type, required)), None)
            if owner and children.is_named_for(kind, parent.type, name):
                state = {"id": parent.live["id"], owner: parent.live.get(owner, parent.live["id"])}
                if "region" in schema.attributes:
                    state["region"] = parent.live.get("region")
                return StandIn(parent, kind, number, schema.version, state, None)
        return None

    def _update(self, parent: Resource, changes: Sequence[Unplanned], number: int) -> StandIn:
        schema = self._schemas[parent.type]
        values = {name: it for name, it in parent.live.items() if schema.is_required(name)}
        # Without it, the provider would move the resource to its default region.
        if parent.live.get("region") and schema.can_be_set("region"):
            values["region"] = parent.live["region"]
        undone = {change.attribute: change.expected for change in changes}
        # Timeouts are the tool's own, and can't be ignored.
        left_out = {"timeouts", *(each.attribute for each in self._listings.get(parent.type, ()))}
        state = {name: it for name, it in parent.live.items() if name not in left_out}
        arguments = {name: _argument(schema, name, it) for name, it in (values | undone).items()}
        kept = [name for name in state if schema.can_be_set(name) and name not in undone]
        arguments["lifecycle"] = {"ignore_changes": kept}
        return StandIn(parent, parent.type, number, parent.schema_version, state, arguments)

    def _drafts(self, changes: Sequence[Unplanned]) -> list[Undo]:
        drafts: list[Undo] = []
        updates = defaultdict(list)
        for change in changes:
            if stand_in := self._own_resource(change, len(drafts)):
                drafts.append(Undo(stand_in, (change,)))
            else:
                updates[change.resource.address].append(change)
        for group in updates.values():
            drafts.append(Undo(self._update(group[0].resource, group, len(drafts)), tuple(group)))
        return drafts

    async def plan(self, changes: Sequence[Unplanned]) -> tuple[list[Undo], list[Unplanned]]:
        """What the scratch root's saved plan now undoes, and the rest, each with its obstacle."""
        drafts, left = self._drafts(changes), list[Unplanned]()
        while drafts:
            try:
                planned = await self._scratch.plan_stand_ins([each.stand_in for each in drafts])
                obstacles = _obstacles(drafts, planned)
            except Refused as refusal:
                every = {each.stand_in.address: str(refusal) for each in drafts}
                obstacles = dict(refusal.blamed) or every
            if not obstacles:
                break
            for draft in drafts:
                if why := obstacles.get(draft.stand_in.address):
                    left += [replace(change, obstacle=why) for change in draft.changes]
            drafts = [each for each in drafts if each.stand_in.address not in obstacles]
        return drafts, left


def _obstacles(drafts: Sequence[Undo], planned: Mapping[str, Json]) -> dict[str, str]:
    """By the stand-in's address."""
    ours = {each.stand_in.address: each for each in drafts}
    if any(it["actions"] != ["no-op"] for key, it in planned.items() if key not in ours):
        return dict.fromkeys(ours, "its provider waits for another change")
    return {key: _NO_WAY for key, it in ours.items() if not _is_exact(it, planned.get(key))}


def _same(one: Any, other: Any) -> bool:
    if isinstance(one, list) and isinstance(other, list):
        return alike(*([entry.identity for entry in entries.of(it)] for it in (one, other)))
    return alike(one, other)


def _is_exact(undo: Undo, planned: Json | None) -> bool:
    if planned is None:
        return False
    before, after = planned.get("before") or {}, planned.get("after") or {}
    if undo.stand_in.arguments is None:
        (change,) = undo.changes
        is_it = not isinstance(change.live, str) or _same(before.get(change.attribute), change.live)
        return planned["actions"] == ["delete"] and is_it
    undone = {change.attribute: change for change in undo.changes}
    return (
        planned["actions"] == ["update"]
        and all(_same(before.get(name), it.live) for name, it in undone.items())
        and all(name in after and _same(after[name], it.expected) for name, it in undone.items())
        and all(alike(before.get(name), it) for name, it in after.items() if name not in undone)
    )
