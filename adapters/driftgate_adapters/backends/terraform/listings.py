"""The parts of a resource that it doesn't list itself, such as the policies of an IAM user.

The provider has an `_exclusive` resource for the list of them. Refreshing one reads the list, which
is then treated as one more attribute of its parent.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from driftgate_adapters.backends.terraform.resources import Resource
from driftgate_adapters.backends.terraform.schema import Schema
from driftgate_adapters.backends.terraform.scratch import (
    ProxyResource,
    ScratchPlanError,
    ScratchRoot,
    literal,
)


@dataclass(frozen=True)
class Listing:
    # The type of the exclusive resource, its attribute for the parent's name, and its list.
    type: str
    owner: str
    attribute: str
    schema_version: int

    def proxy(self, parent: Resource, number: int, items: list[str]) -> ProxyResource:
        values = {self.owner: parent.live["name"], self.attribute: items}
        return ProxyResource(
            parent, self.type, number, self.schema_version, values, literal(values)
        )


def _of_type(parent_type: str, schemas: Mapping[str, Schema]) -> Iterator[Listing]:
    parent, owner = schemas[parent_type], parent_type.rpartition("_")[2] + "_name"
    collections = filter(parent.is_collection, [*parent.attributes, *parent.blocks])
    mirrored = {word for name in collections for word in name.split("_")}
    for kind, schema in schemas.items():
        if kind.startswith(f"{parent_type}_") and kind.endswith("_exclusive"):
            lists = [name for name in schema.attributes if name != owner]
            is_plain = owner in schema.attributes and len(lists) == 1
            if is_plain and lists[0].partition("_")[0] not in mirrored:
                yield Listing(kind, owner, lists[0], schema.version)


def by_type(
    resources: Sequence[Resource], schemas: Mapping[str, Schema]
) -> dict[str, list[Listing]]:
    types = {each.type for each in resources if each.live and each.type in schemas}
    return {kind: found for kind in types if (found := list(_of_type(kind, schemas)))}


def schema_with(schema: Schema, listings: Sequence[Listing]) -> Schema:
    attribute = {"type": ["set", "string"], "optional": True, "computed": True}
    attributes = schema.attributes | {each.attribute: attribute for each in listings}
    return replace(schema, block=schema.block | {"attributes": attributes})


async def read(
    scratch: ScratchRoot, resources: Sequence[Resource], listings: Mapping[str, Sequence[Listing]]
) -> dict[str, Resource]:
    """Return these resources with their lists, by address, or raise `ScratchPlanError`."""
    pairs = [(each, listing) for each in resources for listing in listings[each.type]]
    proxies = [listing.proxy(each, number, []) for number, (each, listing) in enumerate(pairs)]
    changes = await scratch.plan_proxies(proxies)
    found = {each.address: each for each in resources}
    for (resource, listing), proxy in zip(pairs, proxies, strict=True):
        before = changes.get(proxy.address, {}).get("before")
        if before is None:
            raise ScratchPlanError("the provider didn't find them", {})
        old, more = found[resource.address], {listing.attribute: before[listing.attribute] or []}
        found[resource.address] = replace(
            old, recorded=old.recorded | more, live=old.live | more, wanted=old.wanted | more
        )
    return found
