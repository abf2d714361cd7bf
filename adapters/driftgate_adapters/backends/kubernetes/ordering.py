"""The lists whose order matters, and those whose order doesn't."""

import json
from typing import Any

from driftgate_adapters.backends.kubernetes.objects import Json, Ref

# A variable can use the ones before it, and init containers run one after another.
SEQUENCES = ("env", "initContainers")
# A custom resource may mean something by the order of any other list.
_SETS_ANYWHERE = frozenset({"tolerations", "accessModes", "matchExpressions"})
_SETS_IF_BUILT_IN = _SETS_ANYWHERE | {
    # Autoscalers
    "metrics", "policies",
    # Roles, bindings and webhooks
    "verbs", "resources", "resourceNames", "nonResourceURLs", "apiGroups", "apiVersions",
    "operations", "subjects", "clusterRoleSelectors",
    # Services and network policies
    "ports", "loadBalancerSourceRanges", "ingress", "egress", "from", "to", "except", "policyTypes",
    # Pods
    "values", "nodeSelectorTerms", "topologySpreadConstraints", "add", "drop", "imagePullSecrets",
}  # fmt: skip
_RULES_ARE_A_SET = (
    "Role", "ClusterRole", "ValidatingWebhookConfiguration", "MutatingWebhookConfiguration",
)  # fmt: skip


def sets_in(item: Json) -> frozenset[str]:
    """Return the names of the lists in this object whose order means nothing."""
    ref = Ref(item.get("apiVersion") or "", item.get("kind") or "", "", "")
    if ref.is_custom:
        return _SETS_ANYWHERE
    return _SETS_IF_BUILT_IN | {"rules"} if ref.kind in _RULES_ARE_A_SET else _SETS_IF_BUILT_IN


def with_sets_sorted(value: Any, name: object, sets: frozenset[str]) -> Any:
    """Return the value with its unordered lists sorted. `name` is the key that it is under."""
    if isinstance(value, dict):
        return {key: with_sets_sorted(inner, key, sets) for key, inner in value.items()}
    if not isinstance(value, list):
        return value
    items = [with_sets_sorted(inner, None, sets) for inner in value]
    is_set = isinstance(name, str) and name in sets
    return sorted(items, key=lambda item: json.dumps(item, sort_keys=True)) if is_set else items


def put_in_order(items: list[Any], names: list[Any]) -> None:
    """Sort the items that have these names among their own positions. The others don't move."""
    positions = [position for position, item in enumerate(items) if item.get("name") in names]
    ordered = sorted(
        (items[position] for position in positions), key=lambda item: names.index(item["name"])
    )
    for position, item in zip(positions, ordered, strict=True):
        items[position] = item
