"""Who owns which field, and what an object would be with only the declared and the machines' ones.

An apply can't remove what another client added. `managedFields` tells what that is, and also which
lists are merged by key, so the wanted object is worked out here and then put to the server.
"""

import json
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase
from functools import reduce
from typing import Any

from driftgate_adapters.infra.kubernetes.edits import Step, child, matches
from driftgate_adapters.infra.kubernetes.objects import Json, dig

# The names that tools for people give the server. Any other is taken for a machine's.
HANDS = (
    "kubectl*", "oc", "k9s", "node-fetch", "lens*", "headlamp*", "dashboard*", "rancher",
    "mozilla", "curl", "driftgate",
)  # fmt: skip
# A field that one of these has taken over is theirs, whatever the manifest says.
CONTROLLERS = (
    "kube-controller-manager",
    "clusterrole-aggregation-controller",
    "*cainjector*",
    "keda*",
)
# Left out of a manifest, these aren't a wish for the default. The rest are tools' own notes.
_NEVER_REMOVED = (
    "replicas", "imagePullPolicy", "kubectl.kubernetes.io/*", "kubernetes.io/change-cause",
    "deployment.kubernetes.io/*", "deprecated.daemonset.*",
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


def wanted(live: Json, declared: Json, hands: Collection[str]) -> Json:
    """The live object with the declared fields set, and the other fields of `hands` removed."""
    ours = union(it["fieldsV1"] for it in entries(live) if is_among(it["manager"], hands))
    theirs = union(it["fieldsV1"] for it in entries(live) if not is_among(it["manager"], hands))

    def part(item: Json) -> Json:
        notes = {key: dig(item, "metadata", key) or {} for key in ("labels", "annotations")}
        return {**item, "metadata": notes, "status": None}

    merged = _merge(part(live), part(declared), ours, theirs)
    metadata = {**live["metadata"], "labels": None, "annotations": None, **merged["metadata"]}
    return {**merged, "metadata": {key: it for key, it in metadata.items() if it}}


def _merge(live: Any, declared: Any, ours: Json | None, theirs: Json | None) -> Any:
    """None for a value that should go."""
    known = union(filter(None, [ours, theirs]))
    # A field set with nothing inside it stands for a value that is only ever written whole.
    whole = not known and (ours is not None or theirs is not None)
    if isinstance(live, dict) and isinstance(declared, dict | None) and not whole:
        return _merge_mapping(live, declared, ours, theirs)
    keys = [json.loads(key[2:]) for key in known if key[0] == "k"]
    if isinstance(live, list) and isinstance(declared, list | None) and keys:
        return _merge_items(live, declared, list(keys[0]), ours, theirs)
    if declared is not None:
        if isinstance(live, list) and any(key[0] == "v" for key in known):
            staying = [
                it for it in live if it in declared or f"v:{json.dumps(it)}" not in (ours or {})
            ]
            return staying + [it for it in declared if it not in live]
        return declared
    return None if ours is not None and theirs is None else live


def _merge_mapping(
    live: Json, declared: Json | None, ours: Json | None, theirs: Json | None
) -> Json | None:
    made = {}
    for key in {**live, **(declared or {})}:
        if dig(declared, key) is None and is_among(key, _NEVER_REMOVED):
            value = live.get(key)
        else:
            below = (_below(each, key, None) for each in (ours, theirs))
            value = _merge(live.get(key), dig(declared, key), *below)
        if value is not None:
            made[key] = value
    return made if made or declared is not None or ours is None else None


def _merge_items(
    live: list[Any],
    declared: list[Any] | None,
    names: list[str],
    ours: Json | None,
    theirs: Json | None,
) -> list[Any] | None:
    def key_of(item: Any) -> Json:
        return {name: dig(item, name) or ("TCP" if name == "protocol" else None) for name in names}

    left, made = list(declared or ()), []
    for item in live:
        mine, others = (_below(each, {}, item) for each in (ours, theirs))
        twin = next((it for it in left if key_of(it) == key_of(item)), None)
        if twin is not None:
            left.remove(twin)
            made.append(_merge(item, twin, mine, others))
        elif "." not in (mine or {}) or "." in (others or {}):
            made.append(item)
    # A variable can use the ones before it, so a missing item goes back after its neighbour.
    order = [key_of(each) for each in declared or ()]
    for item in left:
        earlier = order[: order.index(key_of(item))]
        places = [place + 1 for place, each in enumerate(made) if key_of(each) in earlier]
        made.insert(max(places, default=0), item)
    return made if made or declared is not None else None
