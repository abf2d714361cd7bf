"""The lists whose order matters, and those whose order doesn't."""

import json
import re
from collections import Counter
from collections.abc import Iterable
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
    "ports", "loadBalancerSourceRanges", "from", "to", "except", "policyTypes",
    # Endpoints
    "subsets", "addresses", "notReadyAddresses",
    # Pods
    "values", "nodeSelectorTerms", "topologySpreadConstraints", "add", "drop", "imagePullSecrets",
}  # fmt: skip
_RULES_ARE_A_SET = (
    "Role", "ClusterRole", "ValidatingWebhookConfiguration", "MutatingWebhookConfiguration",
)  # fmt: skip


def sets_in(ref: Ref) -> frozenset[str]:
    """Return the names of the lists in this object whose order means nothing."""
    if ref.is_custom:
        return _SETS_ANYWHERE
    # In an AdminNetworkPolicy, the first rule that matches wins.
    if ref.kind == "NetworkPolicy":
        return _SETS_IF_BUILT_IN | {"ingress", "egress"}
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


def numbered(names: Iterable[Any]) -> list[tuple[Any, int]]:
    """Return each name with the number of times that it has come so far, from 1."""
    seen, result = Counter[Any](), []
    for name in names:
        seen[name] += 1
        result.append((name, seen[name]))
    return result


def put_in_order(items: list[Any], names: list[Any]) -> None:
    """Sort the items that have these names among their own positions. The others don't move."""
    order, keys = numbered(names), numbered(item.get("name") for item in items)
    positions = [position for position, key in enumerate(keys) if key in order]
    ordered = [items[at] for at in sorted(positions, key=lambda at: order.index(keys[at]))]
    for position, item in zip(positions, ordered, strict=True):
        items[position] = item


def in_declared_order(items: list[Json], names: list[Any]) -> list[Json]:
    """Return variables or init containers in the order of these names.

    Any `kubectl patch` or `apply` moves the entries of a repeated variable next to each other.
    So the order of such a list counts only if it gives the container other values.
    """
    ordered = list(items)
    put_in_order(ordered, names)
    repeats = len(set(names)) < len(names)
    return items if repeats and _environment(items) == _environment(ordered) else ordered


def _environment(variables: list[Json]) -> dict[str, str]:
    """Return what a container gets: `$(NAME)` is an earlier variable, and the last entry wins."""
    values: dict[str, str] = {}
    for variable in variables:
        source = variable.get("valueFrom")
        text = json.dumps(source, sort_keys=True) if source else str(variable.get("value") or "")
        values[variable["name"]] = re.sub(
            r"\$\$|\$\(([^)]*)\)", lambda found: values.get(found[1], found[0]), text
        )
    return values
