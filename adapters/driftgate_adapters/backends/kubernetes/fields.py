"""Who owns which field, and what an object would be with only the declared and the machines' ones.

An apply can't remove what another client added. `managedFields` tells what that is, and also which
lists are merged by key, so the wanted object is worked out here and then put to the server.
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

# The names that tools for people give the server. Any other may be a person's or a machine's.
HANDS = (
    "kubectl*", "oc", "k9s", "node-fetch", "lens*", "headlamp*", "dashboard*", "rancher",
    "mozilla", "curl", "driftgate",
)  # fmt: skip
# A field that one of these has taken over is theirs, whatever the manifest says.
CONTROLLERS = (
    "kube-controller-manager", "kube-scheduler", "clusterrole-aggregation-controller",
    "*cainjector*", "keda*", "pilot-discovery", "admissionsenforcer", "flagger",
    "rollouts-controller",
)  # fmt: skip
_TOOLS_NOTES = (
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
    """The part of a field set for one key or item. `value` is that item."""
    if fields is None or isinstance(step, str):
        return (fields or {}).get(f"f:{step}")
    found = (
        it for key, it in fields.items() if key[0] == "k" and matches(value, json.loads(key[2:]))
    )
    return next(found, None)


def owners(item: Json, path: tuple[Step, ...]) -> list[Json]:
    """The entries of `managedFields` that own something at this path, or else a whole around it."""
    value, found = item, [(entry, entry["fieldsV1"]) for entry in entries(item)]
    for step in path:
        if (value := child(value, step)) is None:
            return []
        if not any(fields for _, fields in found):
            break
        found = [
            (entry, it)
            for entry, fields in found
            if (it := _below(fields, step, value)) is not None
        ]
    return [entry for entry, _ in found]


def managers(item: Json, path: tuple[Step, ...]) -> set[str]:
    return {entry["manager"] for entry in owners(item, path)}


def main_writer(item: Json) -> str | None:
    """The manager that owns the most of it, which is the one that deploys it."""
    main = max(entries(item), key=lambda it: len(str(it["fieldsV1"])), default=None)
    return main["manager"] if main else None


def stays(path: tuple[str, ...], value: Any) -> bool:
    """Left out of a manifest, these aren't a wish to have them removed."""
    if path[-2:] == ("containers", "imagePullPolicy") or path[-2:] == (
        "initContainers",
        "imagePullPolicy",
    ):
        # Its default depends on the tag that the container was first made with.
        return bool(value != "Never")
    return path == ("spec", "replicas") or (
        path[-2:-1] == ("annotations",) and is_among(path[-1], _TOOLS_NOTES)
    )


def wanted(live: Json, declared: Json, hands: Collection[str], *, replicas: bool = False) -> Json:
    """The live object with the declared fields set, and the other fields of `hands` removed.

    With `replicas`, those go too where `hands` set them and nothing declares them.
    """
    ours = union(it["fieldsV1"] for it in entries(live) if is_among(it["manager"], hands))
    theirs = union(it["fieldsV1"] for it in entries(live) if not is_among(it["manager"], hands))

    def part(item: Json) -> Json:
        notes = {key: dig(item, "metadata", key) or {} for key in ("labels", "annotations")}
        return {**item, "metadata": notes, "status": None}

    merged = _merge(part(live), part(declared), _Owned(ours, theirs))
    only_ours = (
        dig(ours, "f:spec", "f:replicas") == {} and dig(theirs, "f:spec", "f:replicas") is None
    )
    if replicas and only_ours and dig(declared, "spec", "replicas") is None:
        merged["spec"].pop("replicas", None)
    metadata = {**live["metadata"], "labels": None, "annotations": None, **merged["metadata"]}
    return {**merged, "metadata": {key: it for key, it in metadata.items() if it}}


@dataclass(frozen=True)
class _Owned:
    """What people own at one place in an object, and what others do. None is nothing."""

    ours: Json | None
    theirs: Json | None
    path: tuple[str, ...] = ()

    def below(self, step: Step, item: Any = None) -> "_Owned":
        path = (*self.path, step) if isinstance(step, str) else self.path
        return _Owned(_below(self.ours, step, item), _below(self.theirs, step, item), path)


def _merge(live: Any, declared: Any, owned: _Owned) -> Any:
    """None for a value that should go."""
    ours, theirs = owned.ours, owned.theirs
    if declared is None and owned.path and stays(owned.path, live):
        return live
    known = union(filter(None, [ours, theirs]))
    # A field set with nothing inside it stands for a value that is only ever written whole.
    whole = not known and (ours is not None or theirs is not None) and bool(owned.path)
    if isinstance(live, dict) and isinstance(declared, dict | None) and not whole:
        both = {**live, **(declared or {})}
        pairs = ((key, _merge(live.get(key), dig(declared, key), owned.below(key))) for key in both)
        made = {key: value for key, value in pairs if value is not None}
        return made if made or declared is not None or ours is None else None
    keys = [json.loads(key[2:]) for key in known if key[0] == "k"]
    if isinstance(live, list) and isinstance(declared, list | None) and keys:
        return _merge_items(live, declared, list(keys[0]), owned)
    if declared is None:
        return None if ours is not None and theirs is None else live
    if isinstance(live, list) and any(key[0] == "v" for key in known):
        staying = [it for it in live if it in declared or f"v:{json.dumps(it)}" not in (ours or {})]
        return staying + [it for it in declared if it not in live]
    return declared


def _merge_items(
    live: list[Any], declared: list[Any] | None, names: list[str], owned: _Owned
) -> list[Any] | None:
    def is_twin(given: Any, item: Any) -> bool:
        """A part of the key that the manifest leaves out has been given its default."""
        key = {"protocol": "TCP", **given} if isinstance(given, dict) else {}
        return matches(item, {name: key[name] for name in names if name in key})

    def clashes(given: Any, item: Any) -> bool:
        """A second entry overrides the declared one, and two ports can't share a name."""
        same_port = owned.path[-1] == "ports" and item.get("name", "") == given.get("name")
        return is_twin(given, item) or same_port

    left, made = list(declared or ()), []
    for item in live:
        inside = owned.below({}, item)
        twin = next((it for it in left if is_twin(it, item)), None)
        if twin is not None:
            left.remove(twin)
            made.append(_merge(item, twin, inside))
        elif any(clashes(given, item) for given in declared or ()):
            continue
        elif "." not in (inside.ours or {}) or "." in (inside.theirs or {}):
            made.append(item)
    # A variable can use the ones before it, so a missing item goes back after its neighbour.
    for item in left:
        earlier = (declared or [])[: (declared or []).index(item)]
        places = [
            at + 1 for at, each in enumerate(made) if any(is_twin(it, each) for it in earlier)
        ]
        made.insert(max(places, default=0), item)
    if declared and owned.path[-1] in ordering.SEQUENCES:
        order = [given.get("name") for given in declared]
        # With a name twice, a patch may have moved the entries without anyone asking for it.
        if len(set(order)) == len(order):
            ordering.put_in_order(made, order)
    return made if made or declared is not None else None
