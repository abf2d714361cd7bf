"""Field ownership, and merging a manifest into a live object without people's additions.

An apply can't remove what another client added. `managedFields` tells what that is, and also which
lists are merged by key, so the wanted object is worked out here and then sent to the server.
"""

import json
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import reduce
from typing import Any

from driftgate_adapters.backends.kubernetes import ordering
from driftgate_adapters.backends.kubernetes.edits import Step, child, matches
from driftgate_adapters.backends.kubernetes.objects import Json, dig

COMMAND_LINES = ("kubectl*", "oc")
# A browser's user agent begins with "Mozilla".
CONSOLES = ("k9s", "lens*", "headlamp*", "dashboard*", "rancher", "mozilla")
# The field managers of tools that people use. Any other may be a person's or a controller's.
MANUAL_MANAGERS = (*COMMAND_LINES, *CONSOLES, "node-fetch", "curl", "driftgate")
# A field that one of these has taken over is theirs, whatever the manifest says.
CONTROLLERS = (
    "kube-controller-manager", "kube-scheduler", "clusterrole-aggregation-controller",
    "*cainjector*", "keda*", "pilot-discovery", "admissionsenforcer", "flagger",
    "rollouts-controller",
)  # fmt: skip
_TOOL_ANNOTATIONS = (
    "kubectl.kubernetes.io/*", "kubernetes.io/change-cause", "deployment.kubernetes.io/*",
    "deprecated.daemonset.*",
)  # fmt: skip


def is_among(manager: str, patterns: Collection[str]) -> bool:
    return any(fnmatchcase(manager.lower(), pattern.lower()) for pattern in patterns)


def entries(item: Json) -> list[Json]:
    found = dig(item, "metadata", "managedFields") or ()
    return [each for each in found if each.get("subresource") != "status" and "fieldsV1" in each]


def union(sets: Iterable[Json]) -> Json:
    def both(one: Json, other: Json) -> Json:
        return {key: both(one.get(key, {}), other.get(key, {})) for key in one | other}

    return reduce(both, sets, {})


def _below(fields: Json | None, step: Step, value: Any) -> Json | None:
    """Return the part of a field set for one key or list item. `value` is that item."""
    if fields is None or isinstance(step, str):
        return (fields or {}).get(f"f:{step}")
    found = (
        inner
        for key, inner in fields.items()
        if key[0] == "k" and matches(value, json.loads(key[2:]))
    )
    return next(found, None)


def owned_at(item: Json, path: tuple[Step, ...]) -> list[tuple[Json, Json]]:
    """Return the `managedFields` entries that own this path, or an atomic value around it.

    Each comes with the set of the fields that it owns below there.
    """
    value, found = item, [(entry, entry["fieldsV1"]) for entry in entries(item)]
    for step in path:
        if (value := child(value, step)) is None:
            return []
        if not any(fields for _, fields in found):
            break
        found = [
            (entry, inner)
            for entry, fields in found
            if (inner := _below(fields, step, value)) is not None
        ]
    return found


def owners(item: Json, path: tuple[Step, ...]) -> list[Json]:
    return [entry for entry, _ in owned_at(item, path)]


def managers(item: Json, path: tuple[Step, ...]) -> set[str]:
    return {entry["manager"] for entry in owners(item, path)}


def main_writer(item: Json) -> str | None:
    """Return the manager that owns the most of the object, which is the one that deploys it."""
    main = max(entries(item), key=lambda entry: len(str(entry["fieldsV1"])), default=None)
    return main["manager"] if main else None


def is_kept_if_undeclared(path: tuple[str, ...], value: Any) -> bool:
    """Whether a field should be kept even though the manifest leaves it out."""
    if path[-2:] in (("containers", "imagePullPolicy"), ("initContainers", "imagePullPolicy")):
        # Its default depends on the tag that the container was first made with.
        return bool(value != "Never")
    return path == ("spec", "replicas") or (
        path[-2:-1] == ("annotations",) and is_among(path[-1], _TOOL_ANNOTATIONS)
    )


def wanted(
    live: Json, declared: Json, manual_managers: Collection[str], *, replicas: bool = False
) -> Json:
    """Return the live object with declared fields set, and other manually set fields removed.

    With `replicas`, undeclared replicas are removed too if only `manual_managers` set them.
    """
    manual = union(
        entry["fieldsV1"] for entry in entries(live) if is_among(entry["manager"], manual_managers)
    )
    others = union(
        entry["fieldsV1"]
        for entry in entries(live)
        if not is_among(entry["manager"], manual_managers)
    )

    def part(item: Json) -> Json:
        metadata = {key: dig(item, "metadata", key) or {} for key in ("labels", "annotations")}
        return {**item, "metadata": metadata, "status": None}

    merged = _merge(part(live), part(declared), _Owned(manual, others))
    only_manual = (
        dig(manual, "f:spec", "f:replicas") == {} and dig(others, "f:spec", "f:replicas") is None
    )
    if replicas and only_manual and dig(declared, "spec", "replicas") is None:
        merged["spec"].pop("replicas", None)
    metadata = {**live["metadata"], "labels": None, "annotations": None, **merged["metadata"]}
    return {**merged, "metadata": {key: value for key, value in metadata.items() if value}}


@dataclass(frozen=True)
class _Owned:
    """The fields that people own at one path, and those that others own. None means none."""

    manual: Json | None
    others: Json | None
    path: tuple[str, ...] = ()

    def below(self, step: Step, item: Any = None) -> "_Owned":
        path = (*self.path, step) if isinstance(step, str) else self.path
        return _Owned(_below(self.manual, step, item), _below(self.others, step, item), path)


def _merge(live: Any, declared: Any, owned: _Owned) -> Any:
    """Merge a declared value into a live one. Return None for a value that should be removed."""
    manual, others = owned.manual, owned.others
    if declared is None and owned.path and is_kept_if_undeclared(owned.path, live):
        return live
    known = union(filter(None, [manual, others]))
    # A field set with nothing inside it stands for a value that is only ever written whole.
    atomic = not known and (manual is not None or others is not None) and bool(owned.path)
    if isinstance(live, dict) and isinstance(declared, dict | None) and not atomic:
        both = {**live, **(declared or {})}
        pairs = ((key, _merge(live.get(key), dig(declared, key), owned.below(key))) for key in both)
        merged = {key: value for key, value in pairs if value is not None}
        return merged if merged or declared is not None or manual is None else None
    keys = [json.loads(key[2:]) for key in known if key[0] == "k"]
    if isinstance(live, list) and isinstance(declared, list | None) and keys:
        return _merge_items(live, declared, list(keys[0]), owned)
    if declared is None:
        return None if manual is not None and others is None else live
    if isinstance(live, list) and any(key[0] == "v" for key in known):
        staying = [
            item
            for item in live
            if item in declared or f"v:{json.dumps(item)}" not in (manual or {})
        ]
        return staying + [item for item in declared if item not in live]
    return declared


def _merge_items(
    live: list[Any], declared: list[Any] | None, names: list[str], owned: _Owned
) -> list[Any] | None:
    def has_same_key(given: Any, item: Any) -> bool:
        """Whether a declared item and a live one have the same key.

        A part of the key that the manifest leaves out has been given its default.
        """
        key = {"protocol": "TCP", **given} if isinstance(given, dict) else {}
        return matches(item, {name: key[name] for name in names if name in key})

    def clashes(given: Any, item: Any) -> bool:
        """Whether a live item conflicts with a declared one.

        A second entry overrides the declared one, and two ports can't share a name.
        """
        same_port = owned.path[-1] == "ports" and item.get("name", "") == given.get("name")
        return has_same_key(given, item) or same_port

    unmatched, merged = list(declared or ()), []
    for item in live:
        inside = owned.below({}, item)
        match = next((given for given in unmatched if has_same_key(given, item)), None)
        if match is not None:
            unmatched.remove(match)
            merged.append(_merge(item, match, inside))
        elif any(clashes(given, item) for given in declared or ()):
            continue
        elif "." not in (inside.manual or {}) or "." in (inside.others or {}):
            merged.append(item)
    # A variable can use the ones before it, so a missing item goes back after its neighbour.
    for item in unmatched:
        earlier = (declared or [])[: (declared or []).index(item)]
        positions = [
            index + 1
            for index, merged_item in enumerate(merged)
            if any(has_same_key(given, merged_item) for given in earlier)
        ]
        merged.insert(max(positions, default=0), item)
    if declared and owned.path[-1] in ordering.SEQUENCES:
        order = [given.get("name") for given in declared]
        # With a name twice, a patch may have moved the entries without anyone asking for it.
        if len(set(order)) == len(order):
            ordering.put_in_order(merged, order)
    return merged if merged or declared is not None else None
