"""Helpers for reading and naming Kubernetes objects."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from driftgate_core.text import one_line

Json = dict[str, Any]

# The kinds that keep pods running and can roll them.
WORKLOAD_KINDS = ("Deployment", "StatefulSet", "DaemonSet")
# Deleting one of these deletes everything that is in it.
PARENT_KINDS = ("Namespace", "CustomResourceDefinition")
KINDS_WITH_DATA = (*PARENT_KINDS, "PersistentVolumeClaim", "PersistentVolume")
# What reading an object raises when a field doesn't have the usual shape.
SHAPE_ERRORS = (KeyError, TypeError, ValueError, AttributeError, IndexError)
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_BOOKKEEPING = (
    LAST_APPLIED,
    "deployment.kubernetes.io/revision",
    "deprecated.daemonset.template.generation",
)


def dig(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def name_of(item: Json) -> str:
    return str(dig(item, "metadata", "name"))


def parse_time(text: object) -> datetime | None:
    try:
        return datetime.fromisoformat(str(text))
    except ValueError:
        return None


@dataclass(frozen=True)
class Ref:
    api_version: str
    kind: str
    # Empty for an object that belongs to the whole cluster.
    namespace: str
    name: str

    @classmethod
    def of(cls, item: Json) -> "Ref":
        namespace = dig(item, "metadata", "namespace") or ""
        return cls(item["apiVersion"], item["kind"], namespace, name_of(item))

    def for_digest(self) -> str:
        """Return the text that stands for this object in a hash.

        Findings and declined plans store hashes of this text, so it must never change.
        """
        return (
            f"Ref(api_version='{self.api_version}', kind='{self.kind}', "
            f"namespace='{self.namespace}', name='{self.name}')"
        )

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def is_custom(self) -> bool:
        return "." in self.group and not self.group.endswith(".k8s.io")

    def address(self, default_namespace: str) -> str:
        """Return the name that kubectl uses, after the namespace if that isn't the target's own."""
        kind = self.kind.lower() + (f".{self.group}" if self.is_custom else "")
        prefix = f"{self.namespace}/" if self.namespace not in ("", default_namespace) else ""
        return one_line(f"{prefix}{kind}/{self.name}")


def copied(item: Json) -> Json:
    """Return a deep copy. `copy.deepcopy` takes several times as long."""
    return {key: _copied_value(value) for key, value in item.items()}


def _copied_value(value: Any) -> Any:
    if isinstance(value, dict):
        return copied(value)
    if isinstance(value, list):
        return [_copied_value(each) for each in value]
    return value


def content(item: Json) -> Json:
    """Return what people declare: the object without its status and the server's metadata."""
    annotations = dig(item, "metadata", "annotations") or {}
    metadata = {
        "labels": dig(item, "metadata", "labels"),
        "annotations": {
            key: value for key, value in annotations.items() if key not in _BOOKKEEPING
        },
    }
    rest = {
        key: value
        for key, value in item.items()
        if key not in ("apiVersion", "kind", "status", "metadata")
    }
    return {"metadata": {key: value for key, value in metadata.items() if value}, **rest}


def is_workload(item: Json) -> bool:
    return item["kind"] in WORKLOAD_KINDS and item["apiVersion"].startswith("apps/")


def pod_template(item: Json) -> Json:
    found = dig(item, "spec", "template") or dig(item, "spec", "jobTemplate", "spec", "template")
    return found if isinstance(found, dict) else {}


def wanted_pods(item: Json) -> int:
    if item["kind"] == "DaemonSet":
        return int(dig(item, "status", "desiredNumberScheduled") or 0)
    replicas = dig(item, "spec", "replicas")
    return replicas if isinstance(replicas, int) else 1


def condition(item: Json, kind: str) -> Json:
    conditions = dig(item, "status", "conditions") or ()
    return next((each for each in conditions if dig(each, "type") == kind), {})


def controller_of(item: Json) -> Json:
    owners = dig(item, "metadata", "ownerReferences") or ()
    return next((each for each in owners if each.get("controller")), {})


def workload_of(pod: Json) -> Ref:
    """Return the workload that keeps the pod running, or else the pod itself."""
    own, owner = Ref.of(pod), controller_of(pod)
    if not owner or owner["kind"] == "Node":
        return own
    suffix = f"-{dig(pod, 'metadata', 'labels', 'pod-template-hash')}"
    if owner["kind"] == "ReplicaSet" and owner["name"].endswith(suffix):
        return Ref("apps/v1", "Deployment", own.namespace, owner["name"].removesuffix(suffix))
    return Ref(owner["apiVersion"], owner["kind"], own.namespace, owner["name"])


def selects(selector: Json | None, labels: Json | None) -> bool:
    """Whether a label selector picks these labels. A missing one picks nothing."""
    labels = labels or {}

    def is_met(rule: Json) -> bool:
        operator = rule["operator"]
        if operator in ("Exists", "DoesNotExist"):
            return (rule["key"] in labels) == bool(operator == "Exists")
        return (labels.get(rule["key"]) in rule["values"]) == bool(operator == "In")

    return (
        selector is not None
        and (selector.get("matchLabels") or {}).items() <= labels.items()
        and all(map(is_met, selector.get("matchExpressions") or ()))
    )
