"""The deletion of one orphan: what it costs, its turn, and the last checks before it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from driftgate_adapters.backends.kubernetes import plans, secrets
from driftgate_adapters.backends.kubernetes.cluster import Cluster
from driftgate_adapters.backends.kubernetes.edits import Edit
from driftgate_adapters.backends.kubernetes.objects import PARENT_KINDS, Json, Ref, content, dig
from driftgate_adapters.backends.kubernetes.orphans import contents, ownership, usage
from driftgate_adapters.backends.kubernetes.orphans.inventory import Entry
from driftgate_adapters.backends.kubernetes.writes import Write
from driftgate_core.errors import BackendError
from driftgate_core.redaction import Redactor
from driftgate_core.text import some

# The built-in kinds in the order to delete them, so that nothing goes before what uses it.
# Custom resources go before all of them, while their operators still run.
_ORDER = (
    "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration",
    "ValidatingAdmissionPolicyBinding", "ValidatingAdmissionPolicy", "APIService", "Ingress",
    "HorizontalPodAutoscaler", "PodDisruptionBudget", "CronJob", "Job", "Deployment", "StatefulSet",
    "DaemonSet", "ReplicaSet", "Pod", "Service", "Endpoints", "EndpointSlice", "NetworkPolicy",
    "RoleBinding", "ClusterRoleBinding", "Role", "ClusterRole", "ConfigMap", "Secret",
    "ServiceAccount", "ResourceQuota", "LimitRange", "PersistentVolumeClaim", "PersistentVolume",
    "StorageClass", "IngressClass", "PriorityClass", "RuntimeClass", "CustomResourceDefinition",
    "Namespace",
)  # fmt: skip
_LOSSES = {
    "PersistentVolumeClaim": "its volume's data may be deleted with it",
    "PersistentVolume": "its data may be deleted with it",
    "Namespace": "all that is in it goes with it",
    "CustomResourceDefinition": "all objects of its kind go with it",
}
# Creating one of these again would run it again.
_RUN_ONCE = ("Job", "Pod")


@dataclass(kw_only=True)
class Removal(Write):
    entry: Entry
    # The addresses of the orphans that it holds or is mounted by. It never goes without them.
    only_with: frozenset[str] = frozenset()
    # What a revert would create. None if it can't.
    copy: Json | None = None


def _is_built_in(ref: Ref) -> bool:
    return ref.kind in _ORDER and not ref.is_custom


def rank(write: Write) -> int:
    return _ORDER.index(write.ref.kind) if _is_built_in(write.ref) else -1


def must_be_gone_before(earlier: Write, later: Removal) -> bool:
    """A custom resource's finalizer needs its operator, which may be among the later ones."""
    is_custom = isinstance(earlier, Removal) and not _is_built_in(earlier.ref)
    return is_custom and _is_built_in(later.ref)


def loss(write: Write) -> str:
    """Return what applying the old manifest wouldn't bring back, if anything."""
    ref = write.ref
    if not _is_built_in(ref):
        return "it may hold data, or stand for something that its operator then deletes"
    if ref.kind == "Secret" and not usage.is_generated(ref):
        return "its values aren't kept"
    if ref.kind == "Service" and dig(write.live, "spec", "type") == "LoadBalancer":
        return "its external address is released"
    return "its claims go with it" if plans.loses_volumes(write) else _LOSSES.get(ref.kind, "")


def storable_copy(ref: Ref, live: Json, redactor: Redactor) -> Json | None:
    """Return the object as it would be created again, unless that is unsafe to store or to do."""
    item = content(live)
    if ref.kind in (*_RUN_ONCE, "Secret") or "binaryData" in item:
        return None
    parts = (Edit((key,), value, None) for key, value in item.items())
    if not all(secrets.can_be_stored(ref.kind, part, redactor) for part in parts):
        return None
    if ref.kind == "Service" and item["spec"].get("clusterIP") != "None":
        # Another Service may have the address by then.
        item["spec"] = {k: v for k, v in item["spec"].items() if not k.startswith("clusterIP")}
    metadata = {**item["metadata"], "name": ref.name, "namespace": ref.namespace}
    return {**item, "apiVersion": ref.api_version, "kind": ref.kind, "metadata": metadata}


def caution(cluster: Cluster, removals: Sequence[Removal]) -> str:
    """Return the card's warning. A plan that has one never runs unattended."""
    if not removals:
        return ""
    names = [cluster.address(each.ref) for each in removals]
    sentences = [f"This deletes what was removed from the manifests: {some(names)}."]
    sentences += (
        f"{address} holds {some(sorted(each.only_with), 8) or 'nothing else'}."
        for address, each in zip(names, removals, strict=True)
        if each.ref.kind in PARENT_KINDS
    )
    return " ".join([*sentences, "To keep one, dismiss its finding."])


def revert_notes(cluster: Cluster, removals: Sequence[Removal]) -> list[str]:
    copied = [cluster.address(each.ref) for each in removals if each.copy]
    rest = [cluster.address(each.ref) for each in removals if each.is_recreatable and not each.copy]
    notes = [f"A revert creates {some(copied, 3)} again."] if copied else []
    if rest:
        notes.append(f"No copy of {some(rest, 3)} is kept. To go back, restore the manifest.")
    return notes


async def check_again(cluster: Cluster, removal: Removal, going: Collection[str | None]) -> None:
    """Raise if, since the plan, the object got an owner or something was put in it."""
    live = await cluster.get(removal.ref)
    if live and not ownership.is_ours(removal.entry, live):
        raise BackendError("Something else has taken it over, so it has been left alone.")
    if live and removal.ref.kind in PARENT_KINDS:
        items = await contents.of(cluster, live)
        # An owner that has just gone leaves its dependents behind for a moment.
        unowned = [item for item in items if not dig(item, "metadata", "ownerReferences")]
        if others := contents.staying(cluster, unowned, going):
            raise BackendError(f"It now holds {some(others, 3)}, so it has been left alone.")
