"""Putting a diagnosis together: the state, what changed, the log, and what would help."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from driftgate_adapters.backends._shared.env_command import fetch
from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends.kubernetes import secrets
from driftgate_adapters.backends.kubernetes.cluster import connect
from driftgate_adapters.backends.kubernetes.kubectl import Kubectl
from driftgate_adapters.backends.kubernetes.objects import (
    Json,
    Ref,
    controller_of,
    pod_template,
    workload_of,
)
from driftgate_adapters.backends.kubernetes.scope import Scope
from driftgate_adapters.backends.kubernetes.settings import DeployedSettings
from driftgate_adapters.backends.kubernetes.symptoms import CRASH, EVICTED, OOM
from driftgate_adapters.backends.kubernetes.why import changes, events, logs, names, remedies
from driftgate_adapters.backends.kubernetes.why.reader import Reader
from driftgate_adapters.backends.kubernetes.why.state import State, state_of, warnings_in
from driftgate_core.model.diagnosis import Diagnosis, Inquiry, Verdict
from driftgate_core.redaction import Redactor
from driftgate_core.text import clip, count, one_line, some

_LONGEST = 400


async def diagnose(
    settings: DeployedSettings, provisions: Provisions, inquiry: Inquiry, release: str = ""
) -> Diagnosis:
    """`release` names the target's Helm release, if it is one."""
    async with connect(Kubectl(settings, await fetch(settings, provisions))) as cluster:
        reader = Reader(cluster)
        scope = Scope.of(cluster.default_namespace, settings.namespaces)
        if inquiry.name:
            states = [await state_of(reader, await names.find(reader, scope, inquiry))]
        else:
            namespaces = names.namespaces_for(scope, inquiry.namespace.lower())
            states = await _all_states(reader, namespaces)
        unhealthy = sorted((each for each in states if each.problems), key=_urgency)
        if unhealthy:
            own = Ref("v1", "Release", cluster.default_namespace, release) if release else None
            found = await _explain(reader, unhealthy[0], scope, own, inquiry.with_log)
            found = replace(
                found, others=tuple(reader.address(each.item) for each in unhealthy[1:])
            )
        elif inquiry.name:
            found = await _describe(reader, states[0])
        else:
            found = _nothing_unhealthy(reader, states, scope.describe(inquiry.namespace or None))
        return _redacted(replace(found, gaps=tuple(dict.fromkeys(reader.gaps))), cluster.redactor)


async def _all_states(reader: Reader, namespaces: Sequence[str]) -> list[State]:
    """Return the state of each object, except those that another one stands for."""
    items = await names.everything(reader, names.KINDS, namespaces)
    refs = set(map(Ref.of, items))
    uids = {item["metadata"]["uid"] for item in items}

    def is_covered(item: Json) -> bool:
        if item["kind"] == "Pod":
            return workload_of(item) != Ref.of(item) and workload_of(item) in refs
        return item["kind"] == "Job" and controller_of(item).get("uid") in uids

    return [await state_of(reader, item) for item in items if not is_covered(item)]


def _urgency(state: State) -> tuple[bool, int]:
    """Put leftovers last, and a workload before the Service that only suffers from it."""
    return state.problems[0].kind == EVICTED, names.KINDS.index(state.item["kind"])


def _nothing_unhealthy(reader: Reader, states: Sequence[State], where: str) -> Diagnosis:
    if starting := [
        reader.address(each.item) for each in states if each.verdict is Verdict.STARTING
    ]:
        cause = f"I saw nothing fail in {where}. Still under way: {some(starting)}"
        return Diagnosis("", Verdict.STARTING, cause)
    healthy = Counter(
        each.item["kind"].lower() for each in states if each.verdict is Verdict.HEALTHY
    )
    seen = ", ".join(count(number, kind) for kind, number in healthy.items())
    if reader.gaps or not healthy:
        cause = f"Seen healthy in {where}: {seen}" if healthy else f"I saw nothing run in {where}"
        return Diagnosis("", Verdict.UNKNOWN, cause)
    return Diagnosis("", Verdict.HEALTHY, f"Seen healthy in {where}: {seen}")


async def _learn_secrets(reader: Reader, state: State) -> tuple[list[Ref], list[Json]]:
    """Teach the redactor the pods' secrets. Return what they use, and what of it could be read."""
    pod = state.problems[0].pod if state.problems else next(iter(state.pods), None)
    source = pod or pod_template(state.workload or {})
    refs = changes.used_by(source.get("spec", {}), Ref.of(state.item).namespace)
    used = [item for ref in refs if (item := await reader.get(ref.kind, ref.namespace, ref.name))]
    for item in (source, *used):
        secrets.learn_from(reader.cluster.redactor, item)
    for item in used:
        logs.learn_short_secrets(reader.cluster.redactor, item)
    return refs, used


async def _describe(reader: Reader, state: State) -> Diagnosis:
    """Describe an object that has no problem. Its events matter only while it isn't ready."""
    found = Diagnosis(
        reader.address(state.item), state.verdict, state.condition, Ref.of(state.item).address("")
    )
    if state.verdict in (Verdict.HEALTHY, Verdict.IDLE):
        return found
    await _learn_secrets(reader, state)
    warnings = events.about(await warnings_in(reader, state.item), [state.item, *state.pods])
    return replace(found, events=tuple(events.summary(warnings)))


async def _with_siblings(reader: Reader, state: State) -> State:
    """Return the state of a pod's workload, since an action would reach all its pods."""
    if state.item["kind"] != "Pod" or state.workload is None:
        return state
    whole = await state_of(reader, state.workload)
    alike = [each for each in whole.problems if each.kind == state.problems[0].kind]
    return replace(whole, problems=alike) if alike else state


async def _explain(
    reader: Reader, state: State, scope: Scope, release: Ref | None, with_log: bool
) -> Diagnosis:
    worst, cluster = state.problems[0], reader.cluster
    refs, used = await _learn_secrets(reader, state)
    latest = await changes.latest_rollout(reader, state.workload)
    settings = list(changes.of_settings(reader, used, state.workload or state.item))
    whole = await _with_siblings(reader, state)
    offer, advice = remedies.choose(whole, latest, scope, release, settings_changed=bool(settings))
    is_rollback = offer is not None and offer.action in remedies.ROLLBACKS
    is_news = latest and (changes.is_recent(latest.at) or is_rollback)
    record = latest.current.record if latest else None
    involved = filter(None, [state.item, state.workload, worst.pod, record])
    warnings = events.about(await warnings_in(reader, state.item), involved)
    has_log, log = bool(worst.container and logs.exists(worst.container)), None
    if with_log and has_log and worst.pod and worst.container:
        log = await logs.tail(
            reader, worst.pod, worst.container, crashed=worst.kind in (CRASH, OOM)
        )
    workload = [Ref.of(state.workload)] if state.workload else []
    return Diagnosis(
        about=reader.address(state.item),
        verdict=state.verdict,
        cause=worst.cause,
        full_name=Ref.of(state.item).address(""),
        problem=state.label or worst.kind,
        condition=state.condition,
        last_exit=worst.last_exit,
        events=tuple(events.summary(warnings)),
        changes=(*([latest.shown(cluster.redactor)] if latest and is_news else []), *settings),
        has_log=has_log,
        log=log,
        offer=offer,
        advice=advice.strip(),
        uses=tuple(ref.address(cluster.default_namespace) for ref in (*workload, *refs)),
    )


def _redacted(found: Diagnosis, redactor: Redactor) -> Diagnosis:
    """Redact what the cluster wrote. It is done last, when every secret has been learnt."""

    def safe(text: str) -> str:
        return clip(one_line(" ".join(redactor.text(text).split())), _LONGEST)

    return replace(
        found,
        cause=safe(found.cause).removesuffix(".") + ".",
        condition=safe(found.condition),
        events=tuple(
            replace(event, reason=safe(event.reason), message=safe(event.message))
            for event in found.events
        ),
        changes=tuple(replace(change, by=safe(change.by)) for change in found.changes),
        gaps=tuple(map(safe, found.gaps)),
    )
