"""Choosing the catalog action that would help, or saying what to do where none would."""

from driftgate_adapters.backends.kubernetes import rollout
from driftgate_adapters.backends.kubernetes.catalog import HELM_ROLLBACK
from driftgate_adapters.backends.kubernetes.objects import Json, Ref, dig, is_workload, wanted_pods
from driftgate_adapters.backends.kubernetes.scope import Scope
from driftgate_adapters.backends.kubernetes.symptoms import CONFIG, CRASH, EVICTED, OOM, PULL, STUCK
from driftgate_adapters.backends.kubernetes.why import changes, problems
from driftgate_adapters.backends.kubernetes.why.changes import Rollout
from driftgate_adapters.backends.kubernetes.why.problems import (
    NOT_READY,
    PROBE,
    UNSCHEDULABLE,
    VOLUME,
)
from driftgate_adapters.backends.kubernetes.why.state import NO_ENDPOINTS, State
from driftgate_core.model.catalog import Order

ROLLBACKS = ("undo-rollout", HELM_ROLLBACK.name)
# Only a change to one of these fields can cause the problem. Any change can cause the others.
_CAUSED_BY = {
    PULL: {"image", "imagePullSecrets", "imagePullPolicy", "serviceAccountName"},
    CONFIG: {"env", "envFrom", "image", "securityContext", "volumeMounts", "command"},
    VOLUME: {"volumes", "volumeMounts"},
    UNSCHEDULABLE: {
        "resources", "nodeSelector", "affinity", "tolerations", "topologySpreadConstraints",
        "volumes", "ports", "priorityClassName", "schedulerName", "runtimeClassName",
    },
}  # fmt: skip
_BY_HAND = {
    PULL: "Check the image's name and tag, and the registry's credentials.",
    CONFIG: "Create or correct what it names. The pod then starts by itself.",
    VOLUME: "Create or free the volume. The pod then starts by itself.",
    OOM: "Raise its memory limit in the code, or find what uses the memory.",
    CRASH: "It is being restarted already, so new pods would probably crash too.",
    UNSCHEDULABLE: "Add room to the cluster, or change what the pod asks for.",
    PROBE: "Check the probe, and whatever the container depends on.",
    STUCK: "Remove what holds its pods back. The rollout then goes on by itself.",
    NO_ENDPOINTS: "Check the Service's selector and ports against its pods.",
}


def _is_to_blame(latest: Rollout, state: State, workload: Json) -> bool:
    kind = state.problems[0].kind
    failing = [each.pod for each in state.problems if each.pod and each.kind == kind]
    if kind in (EVICTED, NO_ENDPOINTS) or not all(map(latest.current.made, failing)):
        return False
    old_pods_serve = any(latest.previous.made(pod) and problems.is_ready(pod) for pod in state.pods)
    if not (changes.is_recent(latest.at) or old_pods_serve or rollout.stuck(workload)):
        return False
    # An edit to a container as a whole adds or removes it, with all its fields.
    return any(
        kind not in _CAUSED_BY
        or _CAUSED_BY[kind] & set(edit.keys)
        or edit.keys[-1] in ("containers", "initContainers")
        for edit in latest.edits
    )


def _only_some_fail(state: State) -> bool:
    """Whether a pod with the very same template works, so that a new one may work too."""
    worst = state.problems[0]
    if worst.kind not in (CRASH, PROBE, NOT_READY) or worst.pod is None:
        return False
    return any(
        problems.is_ready(pod) and not problems.of_pod(pod, ()) and _made_alike(pod, worst.pod)
        for pod in state.pods
    )


def _made_alike(one: Json, other: Json) -> bool:
    return all(
        dig(one, "metadata", "labels", name) == dig(other, "metadata", "labels", name)
        for name in ("pod-template-hash", "controller-revision-hash")
    )


def _belongs_to(workload: Json, release: Ref) -> bool:
    return all(
        dig(workload, "metadata", "annotations", f"meta.helm.sh/release-{key}") == value
        for key, value in (("name", release.name), ("namespace", release.namespace))
    )


def choose(
    state: State,
    latest: Rollout | None,
    scope: Scope,
    release: Ref | None,
    *,
    settings_changed: bool,
) -> tuple[Order | None, str]:
    """Return the action that fits an unhealthy object, if one does, and a sentence of advice."""
    kind, workload, namespace = state.problems[0].kind, state.workload, Ref.of(state.item).namespace
    where = {} if scope.names == (namespace,) else {"namespace": namespace}
    by_hand = _BY_HAND.get(kind, "")
    if kind == EVICTED:
        return Order("clear-evicted", where), "Evicted pods stay listed until they are deleted."
    if workload is None or not is_workload(workload):
        is_job = workload is not None and kind not in _BY_HAND
        return None, "Mend the cause, and then run the Job again." if is_job else by_hand
    ref = Ref.of(workload)
    which = {"workload": f"{ref.kind.lower()}/{ref.name}"}
    if kind == NO_ENDPOINTS and not wanted_pods(workload) and ref.kind != "DaemonSet":
        return Order("scale", {**which, "replicas": "1", **where}), "One pod would serve it again."
    if (
        dig(workload, "spec", "paused")
        or dig(workload, "spec", "updateStrategy", "type") == "OnDelete"
    ):
        return None, f"Its pods aren't replaced while it is paused or updates OnDelete. {by_hand}"
    if latest and _is_to_blame(latest, state, workload):
        advice = f"It is revision {latest.current.number} that fails, so going back may help."
        # Helm's previous revision is the right one only if Helm made this one.
        if release and _belongs_to(workload, release) and latest.by == "helm":
            return Order(HELM_ROLLBACK.name), advice
        return Order("undo-rollout", which | where), advice
    if settings_changed and kind in (CRASH, PROBE, NOT_READY):
        # The pods that still work may do so only because they haven't read the new values.
        return None, "Check the changed settings first. A restart would give them to every pod."
    if _only_some_fail(state):
        return Order("restart", which | where), "Other pods like it work, so a new one may too."
    return None, by_hand
