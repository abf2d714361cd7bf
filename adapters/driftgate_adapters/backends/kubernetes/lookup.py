"""Finding an object that is no longer declared, and asking what may be done with it."""

import asyncio
from enum import Enum, auto

from driftgate_adapters.backends.kubernetes.cluster import Cluster
from driftgate_adapters.backends.kubernetes.objects import Json, Ref, dig
from driftgate_core.errors import BackendError
from driftgate_core.text import one_line, some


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


async def in_any_version(cluster: Cluster, ref: Ref) -> Json | None:
    """Return the object, even if the server has stopped serving this version of its kind."""
    if await cluster.resource(ref.api_version, ref.kind):
        return await cluster.get(ref)
    presence, item = await find(cluster, cluster.address(ref))
    if presence is Presence.UNKNOWN:
        raise BackendError(f"The cluster doesn't say whether it still has the kind {ref.kind}.")
    return item


async def may_delete(cluster: Cluster, ref: Ref) -> bool:
    asked = {
        "verb": "delete",
        "group": ref.group,
        "resource": dig(await cluster.resource(ref.api_version, ref.kind), "name"),
        # The server takes a namespace to be inside itself.
        "namespace": ref.name if ref.kind == "Namespace" else ref.namespace,
        "name": ref.name,
    }
    path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
    answer = await cluster.call("POST", path, {"spec": {"resourceAttributes": asked}})
    return bool(answer["status"]["allowed"])


def waits_for(item: Json) -> str:
    """Return the end of a sentence that names what holds up an object's deletion, if anything."""
    finalizers = dig(item, "metadata", "finalizers")
    return one_line(f", and waits for the finalizer {some(finalizers, 3)}") if finalizers else ""
