"""Reading the health of a target's workloads and nodes, and recording what was covered."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from driftgate_adapters.backends.kubernetes import lookup, rollout, symptoms
from driftgate_adapters.backends.kubernetes.cluster import Cluster
from driftgate_adapters.backends.kubernetes.list_cache import ListCache
from driftgate_adapters.backends.kubernetes.lookup import Presence
from driftgate_adapters.backends.kubernetes.objects import (
    WORKLOAD_KINDS,
    Json,
    Ref,
    condition,
    dig,
    name_of,
    workload_of,
)
from driftgate_adapters.backends.kubernetes.scope import Scope
from driftgate_adapters.backends.kubernetes.settings import DeployedSettings
from driftgate_core.model.survey import Gap
from driftgate_core.model.symptom import Symptom


@dataclass
class Health:
    symptoms_found: list[tuple[Ref, Symptom]] = field(default_factory=list)
    seen: set[str] = field(default_factory=set)
    gaps: list[Gap] = field(default_factory=list)


def _is_starting(pod: Json) -> bool:
    has_ended = dig(pod, "status", "phase") in ("Succeeded", "Failed")
    terminating = dig(pod, "metadata", "deletionTimestamp")
    return not has_ended and not terminating and condition(pod, "Ready").get("status") != "True"


class HealthReader:
    def __init__(
        self,
        cluster: Cluster,
        lists: ListCache,
        settings: DeployedSettings,
        scope: Scope,
        declared: Collection[Ref],
    ) -> None:
        self._cluster, self._lists, self._settings, self._scope = cluster, lists, settings, scope
        self._declared = {ref.address(cluster.default_namespace) for ref in declared}
        self._namespaces = scope.chosen()
        if self._namespaces != [""]:
            self._namespaces = sorted(
                {*self._namespaces, *(ref.namespace for ref in declared)} - {""}
            )
        self._pods: defaultdict[str, list[Json]] = defaultdict(list)
        self._managed_by_helm: set[Ref] = set()
        self._health = Health()

    async def read(self, earlier: Sequence[Symptom]) -> Health:
        """Read the health.

        Each open symptom in `earlier` is confirmed, seen to end, or gets a gap.
        """
        health = self._health
        found = {} if self._settings.symptoms == "off" else await self._read_lists()
        for address, item in found.items():
            if await self._why_unread(item) is None:
                health.seen.add(address)
        ongoing = {symptom.about for _, symptom in health.symptoms_found}
        health.seen |= ongoing
        for symptom in (each for each in earlier if each.about not in ongoing):
            if why := await self._why_not_resolved(symptom, found):
                health.seen.discard(symptom.about)
                health.gaps.append(Gap(f"the health of {symptom.about}: {why}", symptom.address))
            else:
                health.seen.add(symptom.about)
        return health

    def _address(self, ref: Ref) -> str:
        return ref.address(self._cluster.default_namespace)

    def _is_ours(self, ref: Ref) -> bool:
        nearby = self._settings.symptoms == "namespace" and ref.namespace in self._scope
        return self._address(ref) in self._declared or (nearby and ref not in self._managed_by_helm)

    async def _listed(self, kind: str, namespaces: Sequence[str]) -> list[Json]:
        for namespace in namespaces:
            if not await self._lists.may_list(kind, namespace):
                where = f" in {namespace}" if namespace else ""
                text = f"the health of each {kind}{where}, which may not be listed"
                self._health.gaps.append(Gap(text))
        return [item for namespace in namespaces for item in await self._lists.all(kind, namespace)]

    async def _read_lists(self) -> dict[str, Json]:
        """Record the symptoms. Return the workloads, standalone pods and nodes, by address."""
        cluster, settings = self._cluster, self._settings
        workloads = [
            item for kind in WORKLOAD_KINDS for item in await self._listed(kind, self._namespaces)
        ]
        pods = await self._listed("Pod", self._namespaces)
        for pod in pods:
            self._pods[self._address(workload_of(pod))].append(pod)
        # A Helm release has a target of its own, or is deliberately not watched.
        self._managed_by_helm = {
            Ref.of(item)
            for item in workloads
            if dig(item, "metadata", "annotations", "meta.helm.sh/release-name")
        }
        self._health.symptoms_found += symptoms.of_workloads(
            pods, workloads, self._is_ours, cluster.default_namespace, cluster.redactor
        )
        nodes = await self._listed("Node", [""]) if settings.nodes else []
        for node in (each for each in nodes if settings.allows_node(name_of(each))):
            self._health.symptoms_found += (
                (Ref.of(node), symptom) for symptom in symptoms.of_node(node, cluster.redactor)
            )
        standalone = [pod for pod in pods if workload_of(pod) == Ref.of(pod)]
        return {self._address(Ref.of(item)): item for item in (*workloads, *standalone, *nodes)}

    async def _why_unread(self, item: Json) -> str | None:
        ref, settings = Ref.of(item), self._settings
        if settings.symptoms == "off":
            return "the target's symptoms are off"
        if ref.kind == "Node":
            if not settings.allows_node(ref.name):
                return "it isn't among the target's nodes now"
            if not await self._lists.may_list("Node", ""):
                return "nodes may not be listed"
            return None if condition(item, "Ready") else "it reports no Ready condition"
        if not self._is_ours(ref):
            return "the target no longer covers it"
        namespace = "" if self._namespaces == [""] else ref.namespace
        for kind in ("Pod", "Deployment") if ref.kind == "Deployment" else ("Pod",):
            if not await self._lists.may_list(kind, namespace):
                return f"{kind}s may not be listed"
        return None

    async def _why_not_resolved(self, symptom: Symptom, found: Mapping[str, Json]) -> str | None:
        item, pods = found.get(symptom.about), self._pods[symptom.about]
        if item is None:
            presence, item = await lookup.find(self._cluster, symptom.about)
            if presence is Presence.UNKNOWN:
                return "it can't be read"
        if item is None:
            has_problems = any(problem for pod in pods for problem in symptoms.pod_problems(pod))
            return "it is gone, but its pods aren't" if has_problems else None
        if why := await self._why_unread(item):
            return why
        # New pods that haven't had time to fail don't count as a recovery.
        if symptom.summary == symptoms.EVICTED:
            return None
        return (
            "its pods aren't ready yet"
            if any(map(_is_starting, pods))
            else rollout.why_not_ready(item)
        )
