"""The vetted actions on a cluster. Their envelopes are fixed here."""

from driftgate_core.model.catalog import CatalogAction, Parameter
from driftgate_core.model.envelope import Envelope, Impact, Reversibility

LABEL = r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"
NAME = r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?"
# What people call each kind of workload.
KIND_ALIASES = {
    alias: kind
    for kind, short in {"Deployment": "deploy", "StatefulSet": "sts", "DaemonSet": "ds"}.items()
    for alias in (short, kind.lower(), f"{kind.lower()}s", f"{kind.lower()}.apps")
}

_WORKLOAD = Parameter(
    "workload",
    "one deployment, statefulset or daemonset, as in deployment/web",
    "deployment/web",
    f"({'|'.join(alias.replace('.', '[.]') for alias in KIND_ALIASES)})/{NAME}",
)
_NAMESPACE = Parameter("namespace", "one namespace's name", "NAME", LABEL, required=False)
_NODE = Parameter("node", "one node's name", "worker-1", f"(node/)?{NAME}")
_REPLICAS = Parameter("replicas", "a whole number from 0 to 1,000", "3", range(1001))
_REVISION = Parameter("revision", "a revision's number", "N", range(1, 10**9), required=False)

_LOSSLESS = Envelope(Reversibility.LOSSLESS, Impact.TENANT)
_SELF_HEALING = Envelope(Reversibility.SELF_HEALING, Impact.SERVICE)
_RECOVERABLE = Envelope(Reversibility.RECOVERABLE, Impact.SERVICE)
_ON_NODE = Envelope(Reversibility.SELF_HEALING, Impact.NODE)

ON_PODS = (
    CatalogAction("clear-evicted", "Delete evicted pods.", _LOSSLESS, (_NAMESPACE,)),
    CatalogAction("clear-completed", "Delete pods that have succeeded.", _LOSSLESS, (_NAMESPACE,)),
    CatalogAction("restart", "Replace a workload's pods.", _SELF_HEALING, (_WORKLOAD, _NAMESPACE)),
    CatalogAction(
        "scale", "Set how many pods it has.", _RECOVERABLE, (_WORKLOAD, _REPLICAS, _NAMESPACE)
    ),
    CatalogAction(
        "undo-rollout",
        "Go back to a workload's previous pods.",
        _RECOVERABLE,
        (_WORKLOAD, _REVISION, _NAMESPACE),
    ),
)
ON_NODES = (
    CatalogAction("cordon", "Keep new pods off a node.", _ON_NODE, (_NODE,)),
    CatalogAction("uncordon", "Let a node take pods again.", _ON_NODE, (_NODE,)),
    CatalogAction("drain", "Cordon a node and evict its pods.", _ON_NODE, (_NODE,)),
    CatalogAction(
        "delete-node",
        "Remove a node from the cluster.",
        Envelope(Reversibility.IRREVERSIBLE, Impact.NODE),
        (_NODE,),
    ),
)
HELM_ROLLBACK = CatalogAction(
    "helm-rollback", "Go back to the release's previous revision.", _RECOVERABLE, (_REVISION,)
)
ENVELOPES = {each.name: each.envelope for each in (*ON_PODS, *ON_NODES, HELM_ROLLBACK)}
