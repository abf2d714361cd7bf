"""How one workload, Job, pod or Service stands. It is healthy only if it was seen to be."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from driftgate_adapters.backends.kubernetes import rollout
from driftgate_adapters.backends.kubernetes.objects import (
    WORKLOAD_KINDS,
    Json,
    Ref,
    condition,
    controller_of,
    dig,
    name_of,
    pod_template,
    selects,
    wanted_pods,
    workload_of,
)
from driftgate_adapters.backends.kubernetes.symptoms import EVICTED, STUCK
from driftgate_adapters.backends.kubernetes.why import events, problems
from driftgate_adapters.backends.kubernetes.why.names import everything
from driftgate_adapters.backends.kubernetes.why.problems import Problem
from driftgate_adapters.backends.kubernetes.why.reader import Reader
from driftgate_core.model.diagnosis import Verdict
from driftgate_core.text import count, some

FAILED_JOB, NO_ENDPOINTS = "failed job", "no endpoints"


@dataclass(frozen=True)
class State:
    item: Json
    verdict: Verdict
    # A sentence about the object as a whole. It isn't redacted.
    condition: str
    # Worst first.
    problems: Sequence[Problem] = ()
    # What runs the pods: the object itself, a pod's workload, or the workload behind a Service.
    workload: Json | None = None
    pods: Sequence[Json] = ()
    # The name for the whole, where that isn't its worst problem's.
    label: str = ""


async def warnings_in(reader: Reader, item: Json) -> list[Json]:
    return events.warnings_among(await reader.listed("Event", Ref.of(item).namespace) or ())


async def state_of(reader: Reader, item: Json) -> State:
    readers = {"Service": _service, "CronJob": _cron_job, "Job": _job, "Pod": _pod}
    return await readers.get(item["kind"], _workload)(reader, item)


async def _problems(reader: Reader, pods: Sequence[Json]) -> list[Problem]:
    # Events only explain a pod that is unready or has a problem, so a healthy one needs none.
    suspects = [pod for pod in pods if not problems.is_ready(pod) or problems.of_pod(pod, ())]
    warnings = await warnings_in(reader, suspects[0]) if suspects else []
    suspects.sort(key=lambda pod: pod["metadata"]["creationTimestamp"], reverse=True)
    found = (problems.of_pod(pod, warnings) for pod in suspects)
    return sorted(filter(None, found), key=problems.rank)


async def _workload(reader: Reader, item: Json) -> State:
    pods = await reader.pods_of(Ref.of(item))
    running = [pod for pod in pods or () if not problems.has_ended(pod)]
    # A pod that has ended has been replaced. Only an eviction is still worth a word.
    evicted = [each for each in await _problems(reader, pods or ()) if each.kind == EVICTED]
    found, wanted = await _problems(reader, running), wanted_pods(item)
    ready = sum(map(problems.is_ready, running))
    unfinished = rollout.why_not_ready(item)
    summary = f"Pods ready: {ready} of {wanted}." if pods is not None else ""
    if found and len(running) > wanted:
        # Old pods that still serve would make it read as if all were well.
        summary = f"Pods ready: {ready} of {len(running)}, old ones included. It wants {wanted}."
    if stuck := rollout.stuck(item):
        # A refusal to create pods says more than the deadline that passed because of it.
        refusal = condition(item, "ReplicaFailure").get("message")
        summary += " The rollout is stuck." if found else ""
        found.append(Problem(STUCK, f"The rollout is stuck: {refusal or stuck}"))
    elif unfinished and len(running) < wanted and not found:
        own = events.about(await warnings_in(reader, item), [item])
        if refusal := events.latest(own, "FailedCreate"):
            found.append(Problem(STUCK, f"Its pods can't be created: {refusal}"))
    if unfinished and not stuck and (ready >= wanted or pods is None):
        summary += f" The rollout hasn't finished: {unfinished}."
    if dig(item, "spec", "paused"):
        summary += " It is paused."
    if found := found + evicted:
        verdict = Verdict.UNHEALTHY
    elif pods is None:
        verdict, summary = Verdict.UNKNOWN, f"Its pods can't be read.{summary}"
    elif unfinished or ready < wanted:
        verdict = Verdict.STARTING
    else:
        verdict = Verdict.HEALTHY if wanted else Verdict.IDLE
        summary = summary if wanted else "It is set to run no pods."
    return State(item, verdict, summary.strip(), found, item, pods or ())


async def _pod(reader: Reader, pod: Json) -> State:
    owner, found = workload_of(pod), await _problems(reader, [pod])
    kinds = [owner.kind] if owner.kind in (*WORKLOAD_KINDS, "Job") else []
    candidates = await everything(reader, kinds, [owner.namespace])
    workload = next((item for item in candidates if Ref.of(item) == owner), None)
    phase, is_ready = dig(pod, "status", "phase"), problems.is_ready(pod)
    summary = f"It is {str(phase).lower()}, and {'ready' if is_ready else 'not ready'}."
    if found:
        verdict = Verdict.UNHEALTHY
    elif dig(pod, "metadata", "deletionTimestamp"):
        verdict, summary = Verdict.IDLE, "It is being deleted."
    elif phase == "Succeeded":
        verdict, summary = Verdict.HEALTHY, "It ran to its end."
    else:
        verdict = Verdict.HEALTHY if is_ready else Verdict.STARTING
    return State(pod, verdict, summary, found, workload, [pod])


def _is_true(job: Json, kind: str) -> bool:
    return condition(job, kind).get("status") == "True"


async def _job(reader: Reader, job: Json) -> State:
    if _is_true(job, "Complete"):
        return State(job, Verdict.HEALTHY, "It ran to its end.")
    pods = await reader.pods_of(Ref.of(job)) or []
    found = await _problems(reader, pods)
    if _is_true(job, "Failed"):
        failure = condition(job, "Failed")
        why = f"The Job failed: {failure.get('message') or failure.get('reason')}"
        if not found:
            return State(job, Verdict.UNHEALTHY, "", [Problem(FAILED_JOB, why)], job, pods)
        return State(job, Verdict.UNHEALTHY, f"{why}.", found, job, pods, FAILED_JOB)
    if dig(job, "spec", "suspend"):
        return State(job, Verdict.IDLE, "It is suspended.")
    verdict = Verdict.UNHEALTHY if found else Verdict.STARTING
    return State(job, verdict, "It hasn't finished.", found, job, pods)


async def _cron_job(reader: Reader, item: Json) -> State:
    jobs = await reader.listed("Job", Ref.of(item).namespace)
    if jobs is None:
        return State(item, Verdict.UNKNOWN, "Its Jobs can't be read.")
    own = [job for job in jobs if controller_of(job).get("uid") == item["metadata"]["uid"]]
    if not own:
        return State(item, Verdict.IDLE, "It has no Job that could be looked at.")
    newest = max(own, key=lambda job: (job["metadata"]["creationTimestamp"], name_of(job)))
    state = await _job(reader, newest)
    summary = f"Its latest Job is {name_of(newest)}. {state.condition}"
    return replace(state, item=item, condition=summary.strip())


async def _service(reader: Reader, service: Json) -> State:
    if dig(service, "spec", "type") == "ExternalName":
        return State(service, Verdict.IDLE, "It is only a name for something outside the cluster.")
    ref = Ref.of(service)
    slices = await reader.listed("EndpointSlice", ref.namespace)
    ready = {
        dig(endpoint, "targetRef", "uid") or endpoint["addresses"][0]
        for each in slices or ()
        if dig(each, "metadata", "labels", "kubernetes.io/service-name") == ref.name
        # A slice with no ports is for pods that lack the port which the Service names.
        and (each.get("ports") or not dig(service, "spec", "ports"))
        for endpoint in each.get("endpoints") or ()
        if dig(endpoint, "conditions", "ready") is not False
    }
    if ready:
        return State(service, Verdict.HEALTHY, f"It has {count(len(ready), 'ready endpoint')}.")
    if explained := await _why_no_endpoints(reader, service):
        return explained
    if slices is None:
        return State(service, Verdict.UNKNOWN, "Its endpoints can't be read.")
    has_selector = dig(service, "spec", "selector")
    why = (
        "I can't tell why"
        if has_selector
        else "It has no selector, so something else must add them"
    )
    return _without_endpoints(service, f"It has no ready endpoint. {why}")


def _without_endpoints(service: Json, cause: str, workload: Json | None = None) -> State:
    return State(service, Verdict.UNHEALTHY, "", [Problem(NO_ENDPOINTS, cause)], workload)


async def _why_no_endpoints(reader: Reader, service: Json) -> State | None:
    namespace, wanted = Ref.of(service).namespace, dig(service, "spec", "selector")
    everyone = await reader.listed("Pod", namespace)
    if not wanted or everyone is None:
        return None

    def is_selected(item: Json) -> bool:
        return selects({"matchLabels": wanted}, dig(item, "metadata", "labels"))

    pods = [pod for pod in everyone if is_selected(pod) and not problems.has_ended(pod)]
    if any(map(problems.is_ready, pods)):
        cause = _missing_port(service, pods)
        return _without_endpoints(service, cause) if cause else None
    workloads = await everything(reader, WORKLOAD_KINDS, [namespace])
    selected = [item for item in workloads if is_selected(pod_template(item))]
    # One that runs no pods may have been retired for another.
    workload = max(selected, key=wanted_pods, default=None)
    if workload and not wanted_pods(workload):
        cause = f"It has no endpoints, as {reader.address(workload)} is set to run no pods"
        return _without_endpoints(service, cause, workload)
    if workload or pods:
        behind = await state_of(reader, workload or pods[0])
        lead = f"It has no endpoints, as no pod of {reader.address(behind.item)} is ready"
        if not behind.problems:
            return _without_endpoints(service, lead, workload)
        return replace(behind, item=service, condition=f"{lead}.", label=NO_ENDPOINTS)
    return _without_endpoints(service, _unmatched(wanted, everyone))


def _missing_port(service: Json, pods: Sequence[Json]) -> str:
    offered = {
        port.get("name")
        for pod in pods
        for container in problems.containers_of(pod["spec"])
        for port in container.get("ports", ())
    }
    targets = [port.get("targetPort") for port in dig(service, "spec", "ports") or ()]
    missing = [name for name in targets if isinstance(name, str) and name not in offered]
    return f"Its pods are ready, but have no port named {some(missing)}" if missing else ""


def _unmatched(selector: Json, pods: Sequence[Json]) -> str:
    labels = [dig(pod, "metadata", "labels") or {} for pod in pods]
    present = {(key, each[key]) for each in labels for key in selector if key in each}
    lacking = {key for key, value in selector.items() if (key, value) not in present}
    near = sorted(f"{key}={value}" for key, value in present if key in lacking)
    written = ",".join(f"{key}={value}" for key, value in selector.items())
    hint = f". The pods here have {some(near, 3)}" if near else ""
    return f"Its selector {written} matches no pod{hint}"
