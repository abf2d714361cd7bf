"""Whether an object has come to rest."""

from driftgate_adapters.infra.kubernetes.objects import Json, condition, dig, rolls, wanted_pods


def stuck(item: Json) -> str | None:
    """A Deployment's own word that its rollout has stopped moving."""
    progressing, failure = condition(item, "Progressing"), condition(item, "ReplicaFailure")
    if progressing.get("reason") == "ProgressDeadlineExceeded":
        return str(progressing.get("message") or "it has passed its deadline")
    return str(failure.get("message")) if failure.get("status") == "True" else None


def obstacle(item: Json) -> str | None:
    if item["kind"] == "CustomResourceDefinition":
        return None if condition(item, "Established").get("status") == "True" else "not established"
    if not rolls(item):
        return None
    status, wanted = item.get("status") or {}, wanted_pods(item)
    if status.get("observedGeneration", 0) < item["metadata"]["generation"]:
        return "its controller hasn't seen the change"
    if item["kind"] == "DaemonSet":
        names = ("updatedNumberScheduled", "numberAvailable", "currentNumberScheduled")
    else:
        names = ("updatedReplicas", "availableReplicas", "replicas")
    updated, ready, running = (status.get(name, 0) for name in names)
    # Its owner has chosen to keep some pods as they are.
    strategy = dig(item, "spec", "updateStrategy") or {}
    held = (
        wanted
        if strategy.get("type") == "OnDelete"
        else dig(strategy, "rollingUpdate", "partition")
    )
    if updated < wanted - (held or 0):
        return f"{updated} of {wanted} pods are updated"
    if running > wanted:
        return f"{running - wanted} of the old pods still run, and {ready} in all are ready"
    return f"{ready} of {wanted} pods are ready" if ready < wanted else None
