"""Finding the object that somebody named, as people type such names."""

import re
from collections.abc import Sequence

from driftgate_adapters.backends.kubernetes.catalog import KIND_ALIASES
from driftgate_adapters.backends.kubernetes.objects import (
    WORKLOAD_KINDS,
    Json,
    Ref,
    name_of,
    workload_of,
)
from driftgate_adapters.backends.kubernetes.scope import Scope
from driftgate_adapters.backends.kubernetes.why import problems
from driftgate_adapters.backends.kubernetes.why.reader import Reader
from driftgate_core.errors import Code, Refusal
from driftgate_core.model.diagnosis import Inquiry
from driftgate_core.text import clip, some, suggestion

# A bare name means the first of these that has it.
KINDS = (*WORKLOAD_KINDS, "CronJob", "Job", "Pod", "Service")
_ALIASES = {
    **KIND_ALIASES,
    **{
        f"{kind.lower()}{ending}": kind
        for kind in KINDS
        for ending in ("", "s", ".apps", "s.apps", ".batch", "s.batch")
    },
    "cj": "CronJob",
    "po": "Pod",
    "svc": "Service",
}
# What each kind's controller adds to its name to name a pod.
_RANDOM = "[b-df-hj-np-tv-xz24-9]"
_POD_SUFFIXES = {
    "Deployment": f"-{_RANDOM}{{6,10}}-{_RANDOM}{{5}}",
    "StatefulSet": r"-\d+",
    "DaemonSet": f"-{_RANDOM}{{5}}",
    "Job": f"-{_RANDOM}{{5}}",
}


def namespaces_for(scope: Scope, asked: str) -> list[str]:
    if asked and asked not in scope:
        raise Refusal(
            Code.FORBIDDEN,
            f"This target covers only {scope.describe()}. To look into {clip(asked, 80)}, "
            "add it to the target's namespaces.",
        )
    return scope.chosen(asked or None)


def _parse(inquiry: Inquiry) -> tuple[str, Sequence[str], str]:
    """Return the namespace, the kinds that it may be, and the name."""
    *before, name = re.split(r"[/\s]+", inquiry.name.lower().strip(" /.,?"))
    namespace = inquiry.namespace.lower()
    kinds = [_ALIASES[before.pop()]] if before and before[-1] in _ALIASES else KINDS
    if len(before) > 1 or (before and namespace not in ("", before[0])):
        raise _not_a_kind(inquiry.name)
    return before[0] if before else namespace, kinds, name


def _not_a_kind(typed: str) -> Refusal:
    return Refusal(
        Code.NOT_FOUND,
        f"I can't look into “{clip(typed, 80)}”. Name a deployment, statefulset, daemonset, job, "
        "cronjob, pod or service in the target's namespaces, as in deployment/web.",
    )


async def everything(reader: Reader, kinds: Sequence[str], namespaces: Sequence[str]) -> list[Json]:
    return [
        item
        for kind in kinds
        for namespace in namespaces
        for item in await reader.listed(kind, namespace) or ()
    ]


async def find(reader: Reader, scope: Scope, inquiry: Inquiry) -> Json:
    """Return the object. For a pod that is gone, return the workload that it was named after."""
    if pod := await _pod_of_another_kind(reader, scope, inquiry):
        return pod
    namespace, kinds, name = _parse(inquiry)
    # In “configmap/web”, the first word could be a kind as well as a namespace.
    if namespace and namespace not in scope and kinds is KINDS and not inquiry.namespace:
        raise _not_a_kind(inquiry.name)
    namespaces = namespaces_for(scope, namespace)
    for kind in kinds:
        listed = await everything(reader, [kind], namespaces)
        if found := [item for item in listed if name_of(item) == name]:
            return _only(found)
    if reader.gaps:
        raise Refusal(Code.BACKEND, f"I can't look for “{clip(name, 80)}”. {reader.gaps[0]}")
    if "Pod" in kinds and (owners := await _owners_by_name(reader, namespaces, name)):
        reader.gaps.append(f"The pod {name}: it is gone, so this is about its workload.")
        return _only(owners)
    known = await everything(reader, kinds, namespaces)
    what = kinds[0].lower() if len(kinds) == 1 else "workload, pod or service"
    raise Refusal(
        Code.NOT_FOUND,
        f"There is no {what} “{clip(name, 80)}” in {scope.describe(namespace or None)}."
        f"{suggestion(name, map(name_of, known))}",
    )


async def _pod_of_another_kind(reader: Reader, scope: Scope, inquiry: Inquiry) -> Json | None:
    """Return a pod to stand for an owner that only its pods tell of, such as an operator's."""
    kind, _, name = inquiry.name.lower().partition("/")
    if not name or "/" in name or kind in _ALIASES:
        return None
    pods = await everything(reader, ["Pod"], namespaces_for(scope, inquiry.namespace.lower()))
    owned = [
        pod
        for pod in pods
        if ((owner := workload_of(pod)).kind.lower(), owner.name) == (kind.partition(".")[0], name)
    ]
    return min(
        owned, key=lambda pod: (not problems.of_pod(pod, ()), problems.is_ready(pod)), default=None
    )


async def _owners_by_name(reader: Reader, namespaces: Sequence[str], pod: str) -> list[Json]:
    return [
        item
        for item in await everything(reader, list(_POD_SUFFIXES), namespaces)
        if re.fullmatch(re.escape(name_of(item)) + _POD_SUFFIXES[item["kind"]], pod)
    ]


def _only(found: Sequence[Json]) -> Json:
    if len(found) > 1:
        full = [Ref.of(item).address("") for item in found]
        raise Refusal(Code.AMBIGUOUS, f"That could be several things. Say which: {some(full)}.")
    return found[0]
