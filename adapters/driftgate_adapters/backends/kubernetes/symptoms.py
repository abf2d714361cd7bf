"""Finding unhealthy pods, rollouts and nodes: one symptom for each workload or node."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime, timedelta

from driftgate_adapters.backends.kubernetes import rollout
from driftgate_adapters.backends.kubernetes.objects import (
    Json,
    Ref,
    condition,
    dig,
    name_of,
    parse_time,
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
# A container that ran out of memory is still reported for this long, even if it runs again.
_RECENT = timedelta(hours=1)
# Between its tries, a crashing container isn't marked as waiting.
_MANY_RESTARTS = 3
_MAX_EVIDENCE = 10


def is_evicted(pod: Json) -> bool:
    return bool(
        dig(pod, "status", "phase") == "Failed" and dig(pod, "status", "reason") == "Evicted"
    )


def container_statuses(pod: Json) -> list[Json]:
    status = pod.get("status") or {}
    return [*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())]


def last_exit(container: Json) -> Json:
    return dig(container, "state", "terminated") or dig(container, "lastState", "terminated") or {}


def container_problem(container: Json) -> str | None:
    """Return the problem that a container's status shows, if it shows one."""
    last, now = last_exit(container), datetime.now(UTC)
    if dig(container, "state", "terminated") and not last.get("exitCode"):
        return None
    kind = _WAITING.get(dig(container, "state", "waiting", "reason") or "")
    lately = now - (parse_time(last.get("finishedAt")) or now) < _RECENT
    if kind in (PULL, CONFIG):
        return kind
    if last.get("reason") == "OOMKilled" and (lately or kind):
        return OOM
    keeps_failing = container.get("restartCount", 0) >= _MANY_RESTARTS and not container.get(
        "ready"
    )
    return CRASH if kind or (lately and last and keeps_failing) else None


def pod_problems(pod: Json) -> Iterator[tuple[str, str]]:
    """Yield each problem of a pod, with its evidence."""
    status, name = pod.get("status") or {}, name_of(pod)
    if dig(pod, "metadata", "deletionTimestamp") or status.get("phase") == "Succeeded":
        return
    if is_evicted(pod):
        yield EVICTED, f"{name}: {status.get('message') or 'evicted'}"
        return
    for container in container_statuses(pod):
        kind, where = container_problem(container), f"{name} [{container['name']}]"
        restarts, last = count(container.get("restartCount", 0), "restart"), last_exit(container)
        if kind == OOM:
            yield kind, f"{where}: OOMKilled, {restarts}"
        elif kind == CRASH:
            code = f"exit code {last['exitCode']}, " if "exitCode" in last else ""
            yield kind, f"{where}: {code}{restarts}"
        elif kind:
            message = dig(container, "state", "waiting", "message")
            yield kind, f"{where}: {message or container.get('image')}"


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
    is_watched: Callable[[Ref], bool],
    default_namespace: str,
    redactor: Redactor,
) -> Iterator[tuple[Ref, Symptom]]:
    by_ref = {Ref.of(each): each for each in workloads}
    found: defaultdict[Ref, list[tuple[str, str]]] = defaultdict(list)
    for pod in pods:
        for problem in pod_problems(pod):
            found[workload_of(pod)].append(problem)
    for ref, item in by_ref.items():
        if why := rollout.stuck(item):
            found[ref].append((STUCK, why))
    for ref, seen in sorted(found.items(), key=lambda pair: pair[0].address(default_namespace)):
        if is_watched(ref):
            seen.sort(key=lambda problem: (_WORST_FIRST.index(problem[0]), problem[1]))
            kinds = dict.fromkeys(kind for kind, _ in seen)
            evidence = _evidence((message for _, message in seen), redactor)
            labels = {
                "workload": f"{ref.kind.lower()}/{ref.name}",
                "name": ref.name,
                "namespace": ref.namespace,
            }
            offer = _offer(ref, set(kinds), by_ref.get(ref))
            yield (
                ref,
                Symptom(
                    ref.address(default_namespace), ", ".join(kinds), evidence, offer, labels=labels
                ),
            )


def of_node(node: Json, redactor: Redactor) -> Iterator[Symptom]:
    ready = condition(node, "Ready")
    if ready and ready.get("status") != "True":
        since = parse_time(ready.get("lastTransitionTime"))
        details = [f"{ready.get('reason')}: {ready.get('message')}"]
        details += [f"since {since:%-d %b %H:%M} UTC"] if since else []
        offer = (
            None if dig(node, "spec", "unschedulable") else Order("cordon", {"node": name_of(node)})
        )
        yield Symptom(
            Ref.of(node).address(""),
            "node not ready",
            _evidence(details, redactor),
            offer,
            labels={"node": name_of(node)},
        )


def _evidence(lines: Iterable[str], redactor: Redactor) -> tuple[str, ...]:
    return tuple(clip(one_line(redactor.text(line)), 400) for line in lines)[:_MAX_EVIDENCE]
