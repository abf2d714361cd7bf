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

from driftgate_adapters.backends.kubernetes import alternatives, ordering
from driftgate_adapters.backends.kubernetes.edits import Step, child, matches
from driftgate_adapters.backends.kubernetes.lists import Pairing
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
    "rollouts-controller", "kube-webhook-certgen", "pod_nanny",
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

    @property
    def is_manual_item(self) -> bool:
        """Whether only people added this item of a list.

        An item that is written whole, or whose key is repeated, has an empty field set.
        """
        by_people, by_others = (
            fields is not None and (not fields or "." in fields)
            for fields in (self.manual, self.others)
        )
        return by_people and not by_others


def _merge(live: Any, declared: Any, owned: _Owned) -> Any:
    """Merge a declared value into a live one. Return None for a value that should be removed."""
    manual, others = owned.manual, owned.others
    if declared is None and owned.path and is_kept_if_undeclared(owned.path, live):
        return live
    known = union(filter(None, [manual, others]))
    # A field set with nothing inside it stands for a value that is only ever written whole.
    atomic = not known and (manual is not None or others is not None) and bool(owned.path)
    if isinstance(live, dict) and isinstance(declared, dict | None) and not atomic:
        merged = _merge_keys(live, declared or {}, owned)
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


def _merge_keys(live: Json, declared: Json, owned: _Owned) -> Json:
    ruled_out = alternatives.ruled_out(owned.path[-1], live, declared) if owned.path else set()
    merged = {}
    for key in {**live, **declared}:
        # In a mapping of strings, such as a Secret's data, the server stores a null as "".
        if key in declared and declared[key] is None and live.get(key) == "":
            merged[key] = ""
        elif key not in ruled_out:
            merged[key] = _merge(live.get(key), declared.get(key), owned.below(key))
    return {key: value for key, value in merged.items() if value is not None}


def _merge_items(
    live: list[Any], declared: list[Any] | None, key_names: list[str], owned: _Owned
) -> list[Any] | None:
    name, given = owned.path[-1], declared or []
    pairing = Pairing(name, key_names, live, given)
    # Each item comes with its position in the manifest, or -1.
    placed: list[tuple[int, Any]] = []
    for position, item in enumerate(live):
        inside = owned.below({}, item)
        if (index := pairing.same.get(position)) is not None:
            placed.append((index, _merge(item, given[index], inside)))
        elif (index := pairing.rekeyed.get(position)) is not None:
            placed.append((index, given[index]))
        elif not pairing.clashes(position) and not inside.is_manual_item:
            placed.append((-1, item))
    # A variable can use the ones before it, so a missing item goes back after its neighbour.
    for index in pairing.missing():
        after = [at + 1 for at, (other, _) in enumerate(placed) if 0 <= other < index]
        placed.insert(max(after, default=0), (index, given[index]))
    merged = [item for _, item in placed]
    if name in ordering.SEQUENCES:
        merged = ordering.in_declared_order(merged, [item.get("name") for item in given])
    return merged if merged or declared is not None else None
