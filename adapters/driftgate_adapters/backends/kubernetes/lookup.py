"""Finding the object of an earlier finding, of which only the address is known."""

import asyncio
from enum import Enum, auto

from driftgate_adapters.backends.kubernetes.cluster import Cluster
from driftgate_adapters.backends.kubernetes.objects import Json, Ref
from driftgate_core.errors import BackendError


class Presence(Enum):
    THERE = auto()
    GONE = auto()
    UNKNOWN = auto()


async def _candidates(cluster: Cluster, address: str) -> tuple[list[Ref], bool]:
    """Return the objects that would have this address, and whether every API group answered."""
    *namespace, kind, name = address.split("/")
    group = kind.partition(".")[2]
    versions = [
        version
        for version in await cluster.api_versions()
        if (ref := Ref(version, "", "", "")).group == group or not (group or ref.is_custom)
    ]
    answers = await asyncio.gather(*map(cluster.resources, versions), return_exceptions=True)
    found: dict[str, Ref] = {}
    for version, resources in zip(versions, answers, strict=True):
        for resource in resources if isinstance(resources, list) else ():
            within = (namespace or [cluster.default_namespace])[0] if resource["namespaced"] else ""
            ref = Ref(version, resource["kind"], within, name)
            if ref.address(cluster.default_namespace).rsplit("/", 2)[-2] == kind:
                found.setdefault(ref.group, ref)
    return list(found.values()), all(isinstance(each, list) for each in answers)


async def find(cluster: Cluster, address: str) -> tuple[Presence, Json | None]:
    try:
        refs, all_answered = await _candidates(cluster, address)
        for ref in refs:
            if item := await cluster.get(ref):
                return Presence.THERE, item
    except (BackendError, ValueError):
        return Presence.UNKNOWN, None
    # If its kind no longer exists, the object was deleted along with the CRD.
    return Presence.GONE if refs or all_answered else Presence.UNKNOWN, None
