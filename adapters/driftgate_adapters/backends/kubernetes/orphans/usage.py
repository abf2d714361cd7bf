"""Finding what still uses a generated ConfigMap or Secret, or a volume."""

import json
import re
from collections.abc import Iterable

from driftgate_adapters.backends.kubernetes.blast_radius import uses
from driftgate_adapters.backends.kubernetes.list_cache import ListCache
from driftgate_adapters.backends.kubernetes.objects import (
    WORKLOAD_KINDS,
    Json,
    Ref,
    content,
    dig,
    workload_of,
)
from driftgate_core.errors import BackendError

# Kustomize's suffix has ten characters of this alphabet.
_HASH_SUFFIX = re.compile(r"-[245-9bcdfghkmt]{10}$")
_RUN_PODS = (*WORKLOAD_KINDS, "CronJob", "Pod")
# A rollback starts pods from the templates in these.
_KEEP_TEMPLATES = ("ReplicaSet", "ControllerRevision")


def is_generated(ref: Ref) -> bool:
    return ref.kind in ("ConfigMap", "Secret") and bool(_HASH_SUFFIX.search(ref.name))


async def _all(lists: ListCache, kinds: Iterable[str], namespace: str) -> list[Json]:
    found = []
    for kind in kinds:
        if not await lists.may_list(kind, namespace):
            raise BackendError(f"The account needs “list” on {kind}s to see what uses it.")
        found += await lists.all(kind, namespace)
    return found


async def is_named_anywhere(lists: ListCache, ref: Ref, own: Iterable[Json]) -> bool:
    """Whether a workload, an earlier revision of one, or one of the target's objects names it.

    A generated name is unique, so any mention counts.
    """
    others = await _all(lists, (*_RUN_PODS, *_KEEP_TEMPLATES), ref.namespace)
    return any(ref.name in json.dumps(content(item)) for item in (*own, *others))


async def volume_users(
    lists: ListCache, ref: Ref, live: Json, declared: Iterable[Json]
) -> set[Ref]:
    """Return what mounts a claim, or a volume's claim. Other kinds have no such users.

    What is only declared counts too, since the same fix may create it.
    """
    if ref.kind == "PersistentVolume" and dig(live, "status", "phase") == "Bound":
        claim = live["spec"]["claimRef"]
        return {Ref("v1", "PersistentVolumeClaim", claim["namespace"], claim["name"])}
    if ref.kind == "PersistentVolume":
        return {Ref.of(item) for item in declared if dig(item, "spec", "volumeName") == ref.name}
    if ref.kind != "PersistentVolumeClaim":
        return set()
    nearby = (item for item in declared if Ref.of(item).namespace == ref.namespace)
    return {
        workload_of(item) if item["kind"] == "Pod" else Ref.of(item)
        for item in (*nearby, *await _all(lists, _RUN_PODS, ref.namespace))
        if uses(item, ref) or _is_from_template(item, ref)
    }


def _is_from_template(item: Json, claim: Ref) -> bool:
    """Whether a StatefulSet would mount the claim, even if it has no such pod now."""
    templates = dig(item, "spec", "volumeClaimTemplates") or ()
    stem = claim.name.rpartition("-")[0]
    return any(f"{dig(each, 'metadata', 'name')}-{Ref.of(item).name}" == stem for each in templates)
