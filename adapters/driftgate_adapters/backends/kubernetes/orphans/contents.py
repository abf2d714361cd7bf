"""What would be deleted along with a namespace or a CRD."""

import asyncio
from collections.abc import Collection

from driftgate_adapters.backends.kubernetes.cluster import Cluster
from driftgate_adapters.backends.kubernetes.objects import Json, Ref, dig, name_of
from driftgate_adapters.backends.kubernetes.orphans import ownership
from driftgate_core.errors import BackendError


async def _in_namespace(cluster: Cluster, namespace: str) -> list[Json]:
    versions: dict[tuple[str, str], str] = {}
    for version in await cluster.api_versions():
        for resource in await cluster.resources(version):
            is_stored = {"list", "delete"} <= set(resource["verbs"])
            if resource["namespaced"] and is_stored and resource["kind"] != "Event":
                versions.setdefault((version.rpartition("/")[0], resource["kind"]), version)
    lists = await asyncio.gather(
        *(cluster.list(version, kind, namespace) for (_, kind), version in versions.items()),
        return_exceptions=True,
    )
    items: list[Json] = []
    for listed in lists:
        if isinstance(listed, BaseException):
            raise listed
        items += listed
    return items


async def _of_definition(cluster: Cluster, definition: Json) -> list[Json]:
    spec = definition["spec"]
    version = next((each["name"] for each in spec["versions"] if each["served"]), None)
    if version is None:
        raise BackendError("It serves no version.")
    return await cluster.list(f"{spec['group']}/{version}", spec["names"]["kind"])


async def of(cluster: Cluster, parent: Json) -> list[Json]:
    """Return the objects in a namespace or of a CRD, or raise if any may be missing.

    In a namespace, what the cluster made for the namespace or for another object is left out.
    """
    if parent["kind"] != "Namespace":
        return await _of_definition(cluster, parent)
    items = await _in_namespace(cluster, name_of(parent))
    uids = {item["metadata"]["uid"] for item in items}
    services = {name_of(item) for item in items if item["kind"] == "Service"}

    def is_derived(item: Json) -> bool:
        owners = dig(item, "metadata", "ownerReferences") or ()
        return (
            ownership.comes_with_namespace(Ref.of(item))
            or (item["kind"] == "Endpoints" and name_of(item) in services)
            or (bool(owners) and all(owner["uid"] in uids for owner in owners))
        )

    return [
        item
        for item in items
        if item["kind"] == "PersistentVolumeClaim"
        or ownership.asks_to_be_kept(item)
        or not is_derived(item)
    ]


def staying(cluster: Cluster, items: list[Json], going: Collection[str | None]) -> list[str]:
    """Return the addresses of the items that neither have one of these UIDs nor are going."""
    return sorted(
        cluster.address(Ref.of(item))
        for item in items
        if item["metadata"]["uid"] not in going
        and not dig(item, "metadata", "deletionTimestamp")
        and not any(each["uid"] in going for each in item["metadata"].get("ownerReferences") or ())
    )
