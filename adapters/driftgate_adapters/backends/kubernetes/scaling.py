"""Whether an autoscaler decides a workload's replicas.

A write of 0 to the `scale` subresource leaves no entry in `managedFields`, whoever makes it. So
only the autoscalers' own objects tell their zero from a person's.
"""

from dataclasses import dataclass

from driftgate_adapters.backends.kubernetes.list_cache import ListCache
from driftgate_adapters.backends.kubernetes.objects import Json, Ref, controller_of, dig

REPLICAS = ("spec", "replicas")
_SCALED_KINDS = ("Deployment", "StatefulSet", "ReplicaSet", "ReplicationController")
# Tools that stop idle workloads leave one of these annotations while it is stopped.
_IDLED = ("downscaler/original-replicas", "idling.alpha.openshift.io/idled-at")
_KEDA_PAUSED_AT = "autoscaling.keda.sh/paused-replicas"


@dataclass(frozen=True)
class Autoscaling:
    active: bool
    goes_to_zero: bool
    # KEDA is installed, but its objects may not be listed.
    uncertain: bool
    # The fewest replicas, other than none, that it would run.
    min_replicas: int


def defaults_to_one(ref: Ref) -> bool:
    return ref.kind in _SCALED_KINDS and not ref.is_custom


def _targets(scaler: Json, ref: Ref) -> bool:
    target = dig(scaler, "spec", "scaleTargetRef") or {}
    return (target.get("kind") or "Deployment", target.get("name")) == (ref.kind, ref.name)


def _keda_goes_to_zero(scaled: Json) -> bool:
    spec = scaled["spec"]
    paused_at = dig(scaled, "metadata", "annotations", _KEDA_PAUSED_AT)
    return not spec.get("minReplicaCount") or spec.get("idleReplicaCount") == 0 or paused_at == "0"


async def autoscaling(lists: ListCache, workload: Json) -> Autoscaling:
    ref = Ref.of(workload)

    async def scalers_of(kind: str) -> list[Json]:
        return [each for each in await lists.all(kind, ref.namespace) if _targets(each, ref)]

    horizontal, keda = await scalers_of("HorizontalPodAutoscaler"), await scalers_of("ScaledObject")
    minimums = [each["spec"].get("minReplicas", 1) for each in horizontal]
    made_by_keda = any(controller_of(each).get("kind") == "ScaledObject" for each in horizontal)
    idled = any(dig(workload, "metadata", "annotations", key) for key in _IDLED)
    return Autoscaling(
        active=bool(horizontal or keda),
        goes_to_zero=idled
        or 0 in minimums
        or (any(map(_keda_goes_to_zero, keda)) if keda else made_by_keda),
        uncertain=not await lists.may_list("ScaledObject", ref.namespace),
        min_replicas=max([1, *minimums]),
    )
