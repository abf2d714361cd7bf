"""Checking whether an object's rollout has finished."""

from driftgate_adapters.backends.kubernetes.objects import (
    Json,
    condition,
    dig,
    is_workload,
    wanted_pods,
)


def stuck(item: Json) -> str | None:
    """Return the Deployment's own message that its rollout is stuck, if it has one."""
    progressing, failure = condition(item, "Progressing"), condition(item, "ReplicaFailure")
    if progressing.get("reason") == "ProgressDeadlineExceeded":
        return str(progressing.get("message") or "it has passed its deadline")
    return str(failure.get("message")) if failure.get("status") == "True" else None


def _pods_not_updated(item: Json) -> int:
    """Return how many pods the update strategy keeps on their old template."""
    strategy = dig(item, "spec", "updateStrategy") or {}
    if strategy.get("type") == "OnDelete":
        return wanted_pods(item)
    return dig(strategy, "rollingUpdate", "partition") or 0


def _counts(item: Json) -> list[int]:
    """Return the numbers of updated pods, ready pods and all pods."""
    if item["kind"] == "DaemonSet":
        names = ("updatedNumberScheduled", "numberAvailable", "currentNumberScheduled")
    else:
        names = ("updatedReplicas", "availableReplicas", "replicas")
    return [dig(item, "status", name) or 0 for name in names]


def outdated_pods(item: Json) -> int:
    """Return how many pods run an earlier template, with no rollout to replace them."""
    if not is_workload(item) or not (_pods_not_updated(item) or dig(item, "spec", "paused")):
        return 0
    updated, _, running = _counts(item)
    return max(0, running - updated)


def why_not_ready(item: Json) -> str | None:
    if item["kind"] == "CustomResourceDefinition":
        return None if condition(item, "Established").get("status") == "True" else "not established"
    if not is_workload(item):
        return None
    status, wanted = item.get("status") or {}, wanted_pods(item)
    if status.get("observedGeneration", 0) < item["metadata"]["generation"]:
        return "its controller hasn't seen the change"
    updated, ready, running = _counts(item)
    if updated < wanted - _pods_not_updated(item):
        return f"{updated} of {wanted} pods are updated"
    if running > wanted:
        return f"{running - wanted} of the old pods still run, and {ready} in all are ready"
    return f"{ready} of {wanted} pods are ready" if ready < wanted else None
