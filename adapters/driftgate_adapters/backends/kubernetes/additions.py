"""Finding the fields that an object has beyond its manifest, and the unsafe ones among them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

from driftgate_adapters.backends.kubernetes import edits, fields
from driftgate_adapters.backends.kubernetes.edits import Edit
from driftgate_adapters.backends.kubernetes.objects import Json, Ref, dig, pod_template

# Whether the second state of an object is less safe than the first.
Weakens = Callable[[Json, Json], bool]
_Test = Callable[[Any], bool]


def _other_than(*harmless: object) -> _Test:
    return lambda value: value not in harmless


def _among(*harmful: object) -> _Test:
    return lambda value: value in harmful


_ANY = _other_than()
# These widen access, lift a protection or stop the workload. A pattern is matched against the keys
# that lead to a value.
_UNSAFE_IN_PODS: dict[str, _Test] = {
    "*.securityContext.privileged": _among(True),
    "*.securityContext.allowPrivilegeEscalation": _among(True),
    "*.securityContext.runAsUser": _among(0),
    "*[cC]ontainers.securityContext.runAsNonRoot": _among(False),
    "*.securityContext.procMount": _among("Unmasked"),
    "*.securityContext.capabilities.add": _other_than("NET_BIND_SERVICE"),
    "*.securityContext.*Profile.type": _among("Unconfined"),
    "*.securityContext.windowsOptions.hostProcess": _among(True),
    "*.ports.hostPort": _other_than(0),
    "*spec.hostPID": _among(True),
    "*spec.hostIPC": _among(True),
    "*spec.shareProcessNamespace": _among(True),
    "*spec.automountServiceAccountToken": _among(True),
    "*spec.serviceAccount": _other_than("default"),
    "*spec.serviceAccountName": _other_than("default"),
}
_UNSAFE_IN_WEBHOOKS = {"webhooks.failurePolicy": _among("Ignore")}
_UNSAFE_BY_KIND: dict[str, dict[str, _Test]] = {
    "Deployment": {"spec.paused": _among(True)},
    "CronJob": {"spec.suspend": _among(True)},
    "Service": {
        "spec.type": _other_than("ClusterIP"),
        "spec.externalIPs": _ANY,
        "spec.ports.port": _ANY,
    },
    "NetworkPolicy": {"spec.ingress*": _ANY, "spec.egress*": _ANY, "spec.podSelector.*": _ANY},
    "ClusterRole": {"aggregationRule*": _ANY, "metadata.labels.*/aggregate-to-*": _ANY},
    "Namespace": {"metadata.labels.pod-security.kubernetes.io/enforce": _among("privileged")},
    "APIService": {"spec.insecureSkipTLSVerify": _among(True)},
    "ValidatingWebhookConfiguration": _UNSAFE_IN_WEBHOOKS,
    "MutatingWebhookConfiguration": _UNSAFE_IN_WEBHOOKS,
}
_CONTAINER_LISTS = ("containers", "initContainers")
# Several writers share these, so each entry is judged by itself.
_SHARED = ("securityContext", "capabilities", "volumes", "volumeMounts", "initContainers", "ports")


def of(live: Json, wanted: Json, declared: Json) -> list[Edit]:
    """Return the edits that remove every undeclared field from `wanted`, including defaults."""
    return [
        part
        for edit in edits.between(wanted, declared)
        if _removes(edit) and not fields.is_kept_if_undeclared(edit.keys, edit.before)
        for part in _parts(live, edit)
    ]


def _removes(edit: Edit) -> bool:
    lists = isinstance(edit.before, list) and isinstance(edit.after, list)
    return edit.after is None or (lists and len(edit.before) > len(edit.after))


def _parts(live: Json, edit: Edit) -> Iterator[Edit]:
    last = edit.path[-1]
    if edit.after is None and last in _SHARED and (entries := edits.entries_of(edit)):
        yield from (part for entry in entries for part in _parts(live, entry))
    elif isinstance(last, dict) and edit.keys[-1] in _CONTAINER_LISTS:
        yield from _container_and_later_edits(live, edit)
    else:
        yield edit


def _container_and_later_edits(live: Json, edit: Edit) -> Iterator[Edit]:
    """Split an injected container's removal from the changes that others made to it.

    Someone else's change to an injected container is no reason to remove the container.
    """
    injectors = fields.managers(live, (*edit.path, "name"))
    context = Edit((*edit.path, "securityContext"), edit.before.get("securityContext"), None)
    later = [
        part
        for part in (_parts(live, context) if context.before else ())
        if (writers := fields.managers(live, part.path)) and not writers & injectors
    ]
    inside = (replace(part, path=part.path[len(edit.path) :]) for part in later)
    yield replace(edit, before=edits.applied(edit.before, inside))
    yield from later


def _leaves(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict) and value:
        yield from (
            leaf for key, inner in value.items() for leaf in _leaves(f"{path}.{key}", inner)
        )
    elif isinstance(value, list):
        yield from (leaf for inner in value for leaf in _leaves(path, inner))
    else:
        yield path, value


def _is_listed_as_unsafe(item: Json, edit: Edit) -> bool:
    tests = {} if Ref.of(item).is_custom else _UNSAFE_BY_KIND.get(item["kind"], {})
    if item["kind"] == "Pod" or pod_template(item):
        # Another command in a declared container runs other code with that container's access.
        if edit.keys[-1] in ("command", "args") and edit.keys[-2] in _CONTAINER_LISTS:
            return True
        tests = {**tests, **_UNSAFE_IN_PODS}
    return any(
        test(value)
        for path, value in _leaves(".".join(edit.keys), edit.before)
        for pattern, test in tests.items()
        if fnmatchcase(path, pattern)
    )


def unsafe(wanted: Json, added: Sequence[Edit], weakens: Weakens) -> list[Edit]:
    """Return the additions that are listed here as unsafe, or that a security rule flags."""
    found = [edit for edit in added if _is_listed_as_unsafe(wanted, edit)]
    bare = safe = edits.applied(wanted, added)
    if weakens(bare, wanted):
        # One at a time, since a rule matches only once for two fields that each set it off.
        for edit in (each for each in added if each not in found):
            if weakens(bare, with_it := edits.undone(safe, [edit])):
                found.append(edit)
            else:
                safe = with_it
    return found


def removed(wanted: Json, added: Sequence[Edit]) -> Json:
    """Return a copy without the additions, the mounts of removed volumes, or emptied parents."""
    result = edits.applied(wanted, added)
    for edit in added:
        for depth in range(len(edit.path) - 1, 0, -1):
            parent = edit.path[:depth]
            if parent[-1] in _SHARED and edits.value_at(result, parent) in ({}, []):
                result = edits.applied(result, [Edit(parent, {}, None)])
    volumes = [dig(edit.before, "name") for edit in added if edit.keys[-1] == "volumes"]
    pod = (pod_template(result) or result).get("spec") or {}
    for container in (each for key in _CONTAINER_LISTS if volumes for each in pod.get(key) or ()):
        mounts = container.pop("volumeMounts", ())
        if staying := [mount for mount in mounts if mount["name"] not in volumes]:
            container["volumeMounts"] = staying
    return result
