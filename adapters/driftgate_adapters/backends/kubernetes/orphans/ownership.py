"""Telling from an object itself that it isn't this target's to delete."""

from driftgate_adapters.backends.kubernetes import fields
from driftgate_adapters.backends.kubernetes.objects import Json, Ref, dig
from driftgate_adapters.backends.kubernetes.orphans.inventory import Entry, appliers_of

# The labels and annotations that other deployers, and the cluster itself, put on their objects.
_MARKS = (
    "meta.helm.sh/release-name", "argocd.argoproj.io/tracking-id", "argocd.argoproj.io/instance",
    "kustomize.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/name", "kapp.k14s.io/app",
    "objectset.rio.cattle.io/hash", "addonmanager.kubernetes.io/mode",
    "kubernetes.io/bootstrapping",
)  # fmt: skip
_OTHER_DEPLOYERS = (
    "helm", "argocd*", "kustomize-controller", "helm-controller", "kubeadm", "kube-apiserver",
)  # fmt: skip
# For each label or annotation, the value or option that asks for the object to be kept.
_KEEP = {
    "helm.sh/resource-policy": {"keep"},
    "argocd.argoproj.io/sync-options": {"prune=false", "delete=false"},
    "kustomize.toolkit.fluxcd.io/prune": {"disabled"},
    "cli-utils.sigs.k8s.io/on-remove": {"keep"},
    "client.lifecycle.config.k8s.io/deletion": {"detach"},
}
_SYSTEM_NAMESPACES = ("default", "kube-system", "kube-public", "kube-node-lease")
_IN_EVERY_NAMESPACE = (
    ("ServiceAccount", "default"),
    ("ConfigMap", "kube-root-ca.crt"),
    ("ConfigMap", "istio-ca-root-cert"),
    ("ConfigMap", "openshift-service-ca.crt"),
)


def comes_with_namespace(ref: Ref) -> bool:
    return (ref.kind, ref.name) in _IN_EVERY_NAMESPACE


def _is_the_clusters(ref: Ref) -> bool:
    is_system = ref.kind == "Namespace" and ref.name in _SYSTEM_NAMESPACES
    return is_system or ref.kind == "Node" or comes_with_namespace(ref)


def _marks(live: Json) -> Json:
    return {
        **(dig(live, "metadata", "labels") or {}),
        **(dig(live, "metadata", "annotations") or {}),
    }


def asks_to_be_kept(live: Json) -> bool:
    marks = _marks(live)
    return any(
        values.intersection(marks.get(key, "").lower().replace(" ", "").split(","))
        for key, values in _KEEP.items()
    )


def _is_adopted(entry: Entry, live: Json) -> bool:
    if dig(live, "metadata", "ownerReferences") or _marks(live).keys() & set(_MARKS):
        return True
    if any(fields.is_among(each["manager"], _OTHER_DEPLOYERS) for each in fields.entries(live)):
        return True
    newcomers = set(appliers_of(live)) - set(entry.appliers)
    return not all(fields.is_among(each, fields.CONTROLLERS) for each in newcomers)


def is_ours(entry: Entry, live: Json) -> bool:
    """Whether this is the very object that was declared, and nothing else has a claim on it."""
    return live["metadata"]["uid"] == entry.uid and not (
        _is_the_clusters(entry.ref) or asks_to_be_kept(live) or _is_adopted(entry, live)
    )
