"""What is wrong with one pod, from its status and its events."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from driftgate_adapters.backends.kubernetes import symptoms
from driftgate_adapters.backends.kubernetes.objects import Json, condition, dig, parse_time
from driftgate_adapters.backends.kubernetes.symptoms import CONFIG, CRASH, EVICTED, OOM, PULL
from driftgate_adapters.backends.kubernetes.why import events
from driftgate_core.model.diagnosis import LastExit
from driftgate_core.text import count, duration

UNSCHEDULABLE, VOLUME, PROBE = "can't be scheduled", "volume can't be mounted", "failing probe"
FAILED, NOT_READY = "failed", "not ready"
WORST_FIRST = (PULL, CONFIG, VOLUME, OOM, CRASH, UNSCHEDULABLE, PROBE, FAILED, NOT_READY, EVICTED)
# A pod that has been unready for longer is no longer just starting.
_STARTING = timedelta(minutes=10)
_EXIT_CODES = {
    0: "it finished, but is meant to keep running",
    126: "its command can't be run",
    127: "its command wasn't found",
    137: "killed",
    139: "a segmentation fault",
    143: "told to stop",
}


@dataclass(frozen=True)
class Problem:
    kind: str
    # Not redacted.
    cause: str
    pod: Json | None = None
    # The status of the container that it is about.
    container: Json | None = None

    @property
    def last_exit(self) -> LastExit | None:
        if not self.container or not (last := symptoms.last_exit(self.container)):
            return None
        return LastExit(
            self.container["name"],
            last.get("exitCode", 0),
            last.get("reason", ""),
            parse_time(last.get("finishedAt")),
            self.container.get("restartCount", 0),
        )


def is_ready(pod: Json) -> bool:
    return condition(pod, "Ready").get("status") == "True"


def has_ended(pod: Json) -> bool:
    return dig(pod, "status", "phase") in ("Succeeded", "Failed")


def containers_of(spec: Json) -> list[Json]:
    return [*spec.get("initContainers", ()), *spec.get("containers", ())]


def _named(pod: Json, status: Json) -> str:
    is_init = status in (dig(pod, "status", "initContainerStatuses") or ())
    return f"{'Init container' if is_init else 'Container'} {status['name']}"


def _exit(status: Json) -> str:
    last = symptoms.last_exit(status)
    if "exitCode" not in last:
        return ""
    meaning = _EXIT_CODES.get(last["exitCode"])
    # Any other message may be the end of the log, which not everybody may see.
    if last.get("reason") in ("StartError", "ContainerCannotRun"):
        meaning = last.get("message")
    return f" with exit code {last['exitCode']}" + (f" ({meaning})" if meaning else "")


def _of_container(kind: str, pod: Json, status: Json, warnings: Sequence[Json]) -> Problem:
    name, waiting = _named(pod, status), dig(status, "state", "waiting", "message")
    spec = next((each for each in containers_of(pod["spec"]) if each["name"] == status["name"]), {})
    if kind == PULL:
        # While it backs off, only an event still has the registry's answer.
        answer = events.latest(warnings, "Failed", "Failed to pull", status["name"]) or waiting
        cause = f"The image {spec.get('image')} can't be pulled" + (f": {answer}" if answer else "")
    elif kind == CONFIG:
        cause = f"{name} can't start: {waiting or 'its settings are refused'}"
    elif kind == OOM:
        limit = dig(spec, "resources", "limits", "memory")
        bound = f"Its limit is {limit}" if limit else "It has no limit, so its node ran short"
        cause = f"{name} was killed for running out of memory. {bound}"
    elif probe := _killing_probe(status, warnings):
        kind, cause = PROBE, f"{name} keeps being restarted by its probe. {probe}"
    else:
        cause = f"{name} keeps crashing{_exit(status)}"
    return Problem(kind, cause, pod, status)


def _killing_probe(status: Json, warnings: Sequence[Json]) -> str:
    # A program that exits with an error of its own fails its probes too, but not because of them.
    if symptoms.last_exit(status).get("exitCode") not in (0, 137, 143):
        return ""
    return events.latest(warnings, "Unhealthy", ("Liveness", "Startup"), status["name"])


def _of_unready(pod: Json, warnings: Sequence[Json]) -> Iterator[Problem]:
    statuses, scheduled = symptoms.container_statuses(pod), condition(pod, "PodScheduled")
    if scheduled.get("status") == "False":
        why = scheduled.get("message") or scheduled.get("reason")
        yield Problem(UNSCHEDULABLE, f"No node can take its pod: {why}", pod)
    for status in statuses:
        if dig(status, "state", "terminated", "exitCode"):
            is_oom = symptoms.last_exit(status).get("reason") == "OOMKilled"
            failed = Problem(FAILED, f"{_named(pod, status)} failed{_exit(status)}", pod, status)
            yield _of_container(OOM, pod, status, warnings) if is_oom else failed
    running = [each for each in statuses if "running" in each.get("state", {})]
    unready = [each for each in running if not each.get("ready")]
    for status in unready:
        if probe := events.latest(warnings, "Unhealthy", "", status["name"]):
            yield Problem(PROBE, f"{_named(pod, status)} isn't ready. {probe}", pod, status)
    mount = events.latest(warnings, "FailedMount") or events.latest(warnings, "FailedAttachVolume")
    if mount and not running and not has_ended(pod):
        yield Problem(VOLUME, f"A volume can't be mounted: {mount}", pod)
    since = parse_time(condition(pod, "Ready").get("lastTransitionTime"))
    since = since or parse_time(dig(pod, "metadata", "creationTimestamp"))
    if has_ended(pod):
        why = dig(pod, "status", "message") or dig(pod, "status", "reason") or "no reason is given"
        yield Problem(NOT_READY, f"Its pod has failed: {why}", pod)
    elif since and (waited := datetime.now(UTC) - since) > _STARTING:
        first = next(iter(unready), None)
        what = _named(pod, first) if first else "Its pod"
        restarts = f", after {count(first.get('restartCount', 0), 'restart')}" if first else ""
        yield Problem(
            NOT_READY, f"{what} has been unready for {duration(waited)}{restarts}", pod, first
        )


def of_pod(pod: Json, all_warnings: Sequence[Json]) -> Problem | None:
    """Return the pod's worst problem."""
    if dig(pod, "metadata", "deletionTimestamp") or dig(pod, "status", "phase") == "Succeeded":
        return None
    if symptoms.is_evicted(pod):
        why = dig(pod, "status", "message") or "no reason is given"
        return Problem(EVICTED, f"A pod was evicted: {why}", pod)
    warnings = events.about(all_warnings, [pod])
    found = [
        _of_container(kind, pod, status, warnings)
        for status in symptoms.container_statuses(pod)
        if (kind := symptoms.container_problem(status))
    ]
    if not is_ready(pod):
        found += _of_unready(pod, warnings)
    return min(found, key=rank, default=None)


def rank(problem: Problem) -> int:
    return WORST_FIRST.index(problem.kind)
