"""Planning to undo changes to what the root's code doesn't set, without editing that code.

The provider does the work, through a proxy resource in a copy of the root. Each proxy's plan is
checked to do what the card will say, and nothing else.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from driftgate_adapters.backends.terraform import children, entries
from driftgate_adapters.backends.terraform.document import Json
from driftgate_adapters.backends.terraform.listings import Listing
from driftgate_adapters.backends.terraform.resources import Resource
from driftgate_adapters.backends.terraform.schema import Schema
from driftgate_adapters.backends.terraform.scratch import (
    ProxyResource,
    ScratchPlanError,
    ScratchRoot,
    literal,
)
from driftgate_adapters.backends.terraform.unplanned import UnplannedChange
from driftgate_adapters.backends.terraform.values import equivalent, normalized

_NO_EXACT_UNDO = "the provider has no way to undo just that"


@dataclass(frozen=True)
class Undo:
    proxy: ProxyResource
    changes: tuple[UnplannedChange, ...]
    # The proxy's values as its plan found them.
    found: Json = field(default_factory=dict, repr=False)


def _argument(schema: Schema, name: str, value: Any) -> Any:
    """Return a value as code would give it.

    A provider validates "" as a value, and takes null as unset.
    """
    if schema.is_block(name):
        inner = schema.inside(name)
        items = [value] if isinstance(value, dict) else value or []
        blocks = [
            {
                key: _argument(inner, key, value)
                for key, value in item.items()
                if inner.can_be_set(key)
                and (normalized(value) is not None or inner.is_required(key))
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

    def _attribute_proxy(self, change: UnplannedChange, number: int) -> ProxyResource | None:
        """Return a proxy for only this attribute, if the provider has a resource type for it."""
        parent, name = change.resource, change.attribute
        for listing in self._listings.get(parent.type, ()):
            if listing.attribute == name:
                return listing.proxy(parent, number, change.expected)
        if normalized(change.expected) is not None:
            return None
        for kind, schema in self._schemas.items():
            required = filter(schema.is_required, schema.attributes)
            owner = next(iter(children.owner_attributes(parent.type, required)), None)
            if owner and children.is_named_for(kind, parent.type, name):
                state = {"id": parent.live["id"], owner: parent.live.get(owner, parent.live["id"])}
                if "region" in schema.attributes:
                    state["region"] = parent.live.get("region")
                return ProxyResource(parent, kind, number, schema.version, state, None)
        return None

    def _update_proxy(
        self, parent: Resource, changes: Sequence[UnplannedChange], number: int
    ) -> ProxyResource:
        schema = self._schemas[parent.type]
        values = {name: value for name, value in parent.live.items() if schema.is_required(name)}
        # Without it, the provider would move the resource to its default region.
        if parent.live.get("region") and schema.can_be_set("region"):
            values["region"] = parent.live["region"]
        undone = {change.attribute: change.expected for change in changes}
        # Timeouts are the tool's own, and can't be ignored.
        left_out = {"timeouts", *(each.attribute for each in self._listings.get(parent.type, ()))}
        state = {name: value for name, value in parent.live.items() if name not in left_out}
        arguments = {
            name: _argument(schema, name, value) for name, value in (values | undone).items()
        }
        kept = [name for name in state if schema.can_be_set(name) and name not in undone]
        arguments["lifecycle"] = {"ignore_changes": kept}
        return ProxyResource(parent, parent.type, number, parent.schema_version, state, arguments)

    def _drafts(self, changes: Sequence[UnplannedChange]) -> list[Undo]:
        drafts: list[Undo] = []
        updates = defaultdict(list)
        for change in changes:
            if proxy := self._attribute_proxy(change, len(drafts)):
                drafts.append(Undo(proxy, (change,)))
            else:
                updates[change.resource.address].append(change)
        for group in updates.values():
            drafts.append(
                Undo(self._update_proxy(group[0].resource, group, len(drafts)), tuple(group))
            )
        return drafts

    async def plan(
        self, changes: Sequence[UnplannedChange]
    ) -> tuple[list[Undo], list[UnplannedChange]]:
        """Plan the undo in the scratch root.

        Return what the saved plan undoes, and the other changes, each with its obstacle.
        """
        drafts, unfixable = self._drafts(changes), list[UnplannedChange]()
        while drafts:
            try:
                planned = await self._scratch.plan_proxies([each.proxy for each in drafts])
                obstacles = _obstacles(drafts, planned)
            except ScratchPlanError as error:
                every = {each.proxy.address: str(error) for each in drafts}
                obstacles = dict(error.errors_by_address) or every
            if not obstacles:
                found = (planned[each.proxy.address]["before"] for each in drafts)
                pairs = zip(drafts, found, strict=True)
                return [replace(draft, found=values) for draft, values in pairs], unfixable
            for draft in drafts:
                if obstacle := obstacles.get(draft.proxy.address):
                    unfixable += [replace(change, obstacle=obstacle) for change in draft.changes]
            drafts = [each for each in drafts if each.proxy.address not in obstacles]
        return [], unfixable


def _obstacles(drafts: Sequence[Undo], planned: Mapping[str, Json]) -> dict[str, str]:
    """Return why each draft can't be used, by its proxy's address."""
    ours = {each.proxy.address: each for each in drafts}
    if any(change["actions"] != ["no-op"] for key, change in planned.items() if key not in ours):
        return dict.fromkeys(ours, "its provider waits for another change")
    return {
        key: _NO_EXACT_UNDO for key, undo in ours.items() if not _is_exact(undo, planned.get(key))
    }


def _same(one: Any, other: Any) -> bool:
    if isinstance(one, list) and isinstance(other, list):
        return equivalent(
            *([entry.identity for entry in entries.of(side)] for side in (one, other))
        )
    return equivalent(one, other)


def _is_exact(undo: Undo, planned: Json | None) -> bool:
    if planned is None:
        return False
    before, after = planned.get("before") or {}, planned.get("after") or {}
    if undo.proxy.arguments is None:
        (change,) = undo.changes
        is_same_value = not isinstance(change.live, str) or _same(
            before.get(change.attribute), change.live
        )
        return planned["actions"] == ["delete"] and is_same_value
    undone = {change.attribute: change for change in undo.changes}
    return (
        planned["actions"] == ["update"]
        and all(_same(before.get(name), change.live) for name, change in undone.items())
        and all(
            name in after and _same(after[name], change.expected) for name, change in undone.items()
        )
        and all(
            equivalent(before.get(name), value)
            for name, value in after.items()
            if name not in undone
        )
    )
