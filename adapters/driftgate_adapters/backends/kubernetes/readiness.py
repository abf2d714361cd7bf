"""What an object's status says about whether it works, for each kind."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

from driftgate_adapters.backends.kubernetes import rollout
from driftgate_adapters.backends.kubernetes.objects import (
    Json,
    Ref,
    condition,
    dig,
    is_workload,
    wanted_pods,
)
from driftgate_core.text import clip, one_line


class State(Enum):
    READY = auto()
    # A controller is at work on it, or will try again.
    PROGRESSING = auto()
    # Waiting won't help.
    FAILED = auto()
    # Nothing shows that it works or fails, and that may never change.
    UNKNOWN = auto()


@dataclass(frozen=True)
class Readiness:
    state: State
    why: str = ""


_READY = Readiness(State.READY)
_UNREPORTED = Readiness(State.UNKNOWN, "no controller has reported on it")
_UNSEEN = Readiness(State.PROGRESSING, "its controller hasn't seen the change")
_PAUSED = Readiness(State.UNKNOWN, "it is paused")
# The conditions that operators use for "it works". The first that an object has decides.
_SUMMARIES = ("Ready", "Healthy", "Available", "Programmed", "Accepted")
_PROVISIONER = "volume.kubernetes.io/storage-provisioner"


def after_write(before: Json | None, now: Json) -> Readiness:
    """Return the readiness of an object that was written. `before` is None if it is new.

    Other than a workload, what was unwell before may be so for a reason that the write left alone.
    """
    found = _of(now)
    if before is None or is_workload(now):
        return found
    # Many kinds, such as a PrometheusRule, are only ever read.
    if found is _UNREPORTED and Ref.of(now).is_custom and not before.get("status"):
        return _READY
    is_unwell = found.state in (State.PROGRESSING, State.FAILED)
    if is_unwell and _of(before).state in (found.state, State.FAILED):
        return Readiness(State.UNKNOWN, f"it wasn't ready before either, and {found.why}")
    return found


def _of(item: Json) -> Readiness:
    ref = Ref.of(item)
    if ref.is_custom or ref.group == "gateway.networking.k8s.io":
        return _custom_resource(item)
    return _BY_KIND[ref.kind](item) if ref.kind in _BY_KIND else _READY


def _is_true(item: Json, kind: str) -> bool:
    return condition(item, kind).get("status") == "True"


def _saying(state: State, found: Json) -> Readiness:
    reason = clip(one_line(str(found.get("message") or found.get("reason") or "")), 300)
    text = f"{found['type']} is {found.get('status')}"
    return Readiness(state, f"{text}: {reason}" if reason else text)


def _is_behind(item: Json, reported: object) -> bool:
    """Argo Rollouts reports the generation as text."""
    seen = str(dig(reported, "observedGeneration"))
    return seen.isdecimal() and int(seen) < item["metadata"].get("generation", 0)


def _workload(item: Json) -> Readiness:
    if not (why := rollout.why_not_ready(item)):
        return _READY
    if dig(item, "spec", "paused") and rollout.outdated_pods(item):
        return _PAUSED
    return Readiness(State.PROGRESSING, why)


def _replica_set(item: Json) -> Readiness:
    if _is_behind(item, item.get("status")):
        return _UNSEEN
    ready, wanted = dig(item, "status", "availableReplicas") or 0, wanted_pods(item)
    if ready < wanted:
        return Readiness(State.PROGRESSING, f"{ready} of {wanted} pods are ready")
    return _READY


def _job(item: Json) -> Readiness:
    if _is_true(item, "Complete"):
        return _READY
    if _is_true(item, "Failed"):
        return _saying(State.FAILED, condition(item, "Failed"))
    if dig(item, "spec", "suspend"):
        return _PAUSED
    if not dig(item, "status", "startTime"):
        return _UNREPORTED
    return Readiness(State.PROGRESSING, "it hasn't finished")


def _pod(item: Json) -> Readiness:
    phase = dig(item, "status", "phase")
    if phase == "Failed":
        return Readiness(State.FAILED, "it has failed")
    if phase == "Succeeded" or _is_true(item, "Ready"):
        return _READY
    return Readiness(State.PROGRESSING, "it isn't ready")


def _claim(item: Json) -> Readiness:
    phase = dig(item, "status", "phase")
    if phase == "Lost":
        return Readiness(State.FAILED, "its volume is lost")
    if phase == "Bound":
        resizing = _is_true(item, "Resizing") or _is_true(item, "FileSystemResizePending")
        return Readiness(State.UNKNOWN, "its volume is still being resized") if resizing else _READY
    if dig(item, "metadata", "annotations", _PROVISIONER):
        return Readiness(State.PROGRESSING, "its volume hasn't been made")
    return Readiness(State.UNKNOWN, "it isn't bound, and may be waiting for its first pod")


def _service(item: Json) -> Readiness:
    if dig(item, "spec", "type") != "LoadBalancer" or _has_address(item):
        return _READY
    # Whatever makes load balancers adds a finalizer first. A cluster may have no such thing.
    state = State.PROGRESSING if dig(item, "metadata", "finalizers") else State.UNKNOWN
    return Readiness(state, "its load balancer has no address")


def _ingress(item: Json) -> Readiness:
    """Some ingress controllers never publish an address."""
    return _READY if _has_address(item) else Readiness(State.UNKNOWN, "it has no address")


def _has_address(item: Json) -> bool:
    return bool(dig(item, "status", "loadBalancer", "ingress"))


def _autoscaler(item: Json) -> Readiness:
    for kind in ("AbleToScale", "ScalingActive"):
        found = condition(item, kind)
        # Scaling is disabled while the workload is at zero.
        if found.get("status") == "False" and found.get("reason") != "ScalingDisabled":
            return _saying(State.PROGRESSING, found)
    return _READY if condition(item, "AbleToScale") else _UNREPORTED


def _api_service(item: Json) -> Readiness:
    if not (found := condition(item, "Available")):
        return _UNSEEN
    return _READY if found.get("status") == "True" else _saying(State.PROGRESSING, found)


def _definition(item: Json) -> Readiness:
    if (names := condition(item, "NamesAccepted")).get("status") == "False":
        return _saying(State.PROGRESSING, names)
    return _workload(item)


def _custom_resource(item: Json) -> Readiness:
    status = item.get("status")
    summary = next(filter(None, (condition(item, kind) for kind in _SUMMARIES)), {})
    if dig(item, "spec", "suspend") is True or dig(item, "spec", "paused") is True:
        return _PAUSED
    if not status:
        return _UNREPORTED
    if _is_behind(item, status) or _is_behind(item, summary):
        return _UNSEEN
    if dig(status, "phase") == "Paused":
        return _PAUSED
    for kind, state in (("Stalled", State.FAILED), ("Reconciling", State.PROGRESSING)):
        if _is_true(item, kind):
            return _saying(state, condition(item, kind))
    if not summary:
        return Readiness(State.UNKNOWN, "its status has no Ready condition")
    if summary.get("status") != "True":
        return _saying(State.PROGRESSING, summary)
    if not any(dig(each, "observedGeneration") for each in (status, summary)):
        why = f"it says {summary['type']}, but not whether that is since the change"
        return Readiness(State.UNKNOWN, why)
    return _READY


_BY_KIND: dict[str, Callable[[Json], Readiness]] = {
    "Deployment": _workload,
    "StatefulSet": _workload,
    "DaemonSet": _workload,
    "ReplicaSet": _replica_set,
    "ReplicationController": _replica_set,
    "Job": _job,
    "Pod": _pod,
    "PersistentVolumeClaim": _claim,
    "Service": _service,
    "Ingress": _ingress,
    "HorizontalPodAutoscaler": _autoscaler,
    "APIService": _api_service,
    "CustomResourceDefinition": _definition,
}
