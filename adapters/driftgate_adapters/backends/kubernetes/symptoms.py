"""Pods, rollouts and nodes that are unwell: one symptom for each workload or node."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime, timedelta

from driftgate_adapters.backends.kubernetes import rollout
from driftgate_adapters.backends.kubernetes.objects import (
    Json,
    Ref,
    condition,
    dig,
    moment,
    name_of,
    workload_of,
)
from driftgate_core.model.catalog import Order
from driftgate_core.model.symptom import Symptom
from driftgate_core.redaction import Redactor
from driftgate_core.text import clip, count, one_line

PULL, OOM, CRASH, CONFIG, STUCK, EVICTED = _WORST_FIRST = (
    "image can't be pulled", "out of memory", "crash loop", "container can't start",
    "stuck rollout", "evicted pods",
)  # fmt: skip
_WAITING = {
    **dict.fromkeys(
        ("ImagePullBackOff", "ErrImagePull", "InvalidImageName", "ErrImageNeverPull"), PULL
    ),
    **dict.fromkeys(("CreateContainerConfigError", "CreateContainerError"), CONFIG),
    "CrashLoopBackOff": CRASH,
}
# A container that has come back is still worth a word for this long after it ran out of memory.
_RECENT = timedelta(hours=1)
# Between its tries, a crashing container isn't marked as waiting.
_MANY_RESTARTS = 3
_MOST_EVIDENCE = 10


def is_evicted(pod: Json) -> bool:
    return bool(
        dig(pod, "status", "phase") == "Failed" and dig(pod, "status", "reason") == "Evicted"
    )


def troubles(pod: Json) -> Iterator[tuple[str, str]]:
    """Each thing that is wrong with a pod, and the evidence."""
    status, name = pod.get("status") or {}, name_of(pod)
    if dig(pod, "metadata", "deletionTimestamp") or status.get("phase") == "Succeeded":
        return
    if is_evicted(pod):
        yield EVICTED, f"{name}: {status.get('message') or 'evicted'}"
        return
    for each in [*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())]:
        waiting, ended = dig(each, "state", "waiting") or {}, dig(each, "state", "terminated")
        last, restarts = (
            ended or dig(each, "lastState", "terminated") or {},
            each.get("restartCount", 0),
        )
        if ended and not ended.get("exitCode"):
            continue
        kind, where = _WAITING.get(waiting.get("reason", "")), f"{name} [{each['name']}]"
        lately = datetime.now(UTC) - (moment(last.get("finishedAt")) or datetime.now(UTC)) < _RECENT
        if kind in (PULL, CONFIG):
            yield kind, f"{where}: {waiting.get('message') or each.get('image')}"
        elif last.get("reason") == "OOMKilled" and (lately or kind):
            yield OOM, f"{where}: OOMKilled, {count(restarts, 'restart')}"
        elif kind or (lately and last and restarts >= _MANY_RESTARTS and not each.get("ready")):
            code = f"exit code {last['exitCode']}, " if "exitCode" in last else ""
            yield CRASH, f"{where}: {code}{count(restarts, 'restart')}"


def _offer(ref: Ref, kinds: set[str], workload: Json | None) -> Order | None:
    where = {"namespace": ref.namespace}
    which = {"workload": f"{ref.kind.lower()}/{ref.name}", **where}
    if workload and kinds - {EVICTED}:
        status = workload.get("status") or {}
        revision = dig(workload, "metadata", "annotations", "deployment.kubernetes.io/revision")
        unfinished = condition(workload, "Progressing").get("reason") != "NewReplicaSetAvailable"
        two_revisions = status.get("currentRevision") != status.get("updateRevision")
        if two_revisions or (revision not in (None, "1") and unfinished):
            return Order("undo-rollout", which)
        # New pods can cure a crash. They can't find an image or more memory.
        if kinds - {EVICTED, STUCK} == {CRASH}:
            return Order("restart", which)
    return Order("clear-evicted", where) if kinds == {EVICTED} else None


def of_workloads(
    pods: Iterable[Json],
    workloads: Iterable[Json],
    ours: Callable[[Ref], bool],
    home: str,
    redactor: Redactor,
) -> Iterator[tuple[Ref, Symptom]]:
    by_ref = {Ref.of(each): each for each in workloads}
    found: defaultdict[Ref, list[tuple[str, str]]] = defaultdict(list)
    for pod in pods:
        for trouble in troubles(pod):
            found[workload_of(pod)].append(trouble)
    for ref, item in by_ref.items():
        if why := rollout.stuck(item):
            found[ref].append((STUCK, why))
    for ref, seen in sorted(found.items(), key=lambda it: it[0].address(home)):
        if ours(ref):
            seen.sort(key=lambda it: (_WORST_FIRST.index(it[0]), it[1]))
            kinds = dict.fromkeys(kind for kind, _ in seen)
            evidence = _evidence((said for _, said in seen), redactor)
            labels = {
                "workload": f"{ref.kind.lower()}/{ref.name}",
                "name": ref.name,
                "namespace": ref.namespace,
            }
            offer = _offer(ref, set(kinds), by_ref.get(ref))
            yield ref, Symptom(ref.address(home), ", ".join(kinds), evidence, offer, labels=labels)


def of_node(node: Json, redactor: Redactor) -> Iterator[Symptom]:
    ready = condition(node, "Ready")
    if ready and ready.get("status") != "True":
        since = moment(ready.get("lastTransitionTime"))
        said = [f"{ready.get('reason')}: {ready.get('message')}"]
        said += [f"since {since:%-d %b %H:%M} UTC"] if since else []
        offer = (
            None if dig(node, "spec", "unschedulable") else Order("cordon", {"node": name_of(node)})
        )
        yield Symptom(
            Ref.of(node).address(""),
            "node not ready",
            _evidence(said, redactor),
            offer,
            labels={"node": name_of(node)},
        )


def _evidence(lines: Iterable[str], redactor: Redactor) -> tuple[str, ...]:
    return tuple(clip(one_line(redactor.text(it)), 400) for it in lines)[:_MOST_EVIDENCE]
