"""One look at the health of a target's workloads and nodes, and what that look covered."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from driftgate_adapters.backends.kubernetes import lookup, rollout, symptoms
from driftgate_adapters.backends.kubernetes.cluster import Cluster
from driftgate_adapters.backends.kubernetes.lookup import Presence
from driftgate_adapters.backends.kubernetes.objects import (
    ROLLING,
    Json,
    Ref,
    condition,
    dig,
    name_of,
    workload_of,
)
from driftgate_adapters.backends.kubernetes.scope import Scope
from driftgate_adapters.backends.kubernetes.settings import DeployedSettings
from driftgate_adapters.backends.kubernetes.surroundings import Surroundings
from driftgate_core.model.survey import Gap
from driftgate_core.model.symptom import Symptom


@dataclass
class Health:
    unwell: list[tuple[Ref, Symptom]] = field(default_factory=list)
    seen: set[str] = field(default_factory=set)
    gaps: list[Gap] = field(default_factory=list)


def _is_starting(pod: Json) -> bool:
    ended = dig(pod, "status", "phase") in ("Succeeded", "Failed")
    leaving = dig(pod, "metadata", "deletionTimestamp")
    return not ended and not leaving and condition(pod, "Ready").get("status") != "True"


class HealthReader:
    def __init__(
        self,
        cluster: Cluster,
        around: Surroundings,
        settings: DeployedSettings,
        scope: Scope,
        declared: Collection[Ref],
    ) -> None:
        self._cluster, self._around, self._settings, self._scope = cluster, around, settings, scope
        self._declared = {ref.address(cluster.home) for ref in declared}
        self._places = scope.chosen()
        if self._places != [""]:
            self._places = sorted({*self._places, *(it.namespace for it in declared)} - {""})
        self._pods: defaultdict[str, list[Json]] = defaultdict(list)
        self._released: set[Ref] = set()
        self._health = Health()

    async def read(self, earlier: Sequence[Symptom]) -> Health:
        """`earlier` has the open symptoms. Each is seen to be over, or gets a gap."""
        health = self._health
        found = {} if self._settings.symptoms == "off" else await self._read_lists()
        for address, item in found.items():
            if await self._why_unread(item) is None:
                health.seen.add(address)
        still = {symptom.about for _, symptom in health.unwell}
        health.seen |= still
        for symptom in (each for each in earlier if each.about not in still):
            if why := await self._why_not_over(symptom, found):
                health.seen.discard(symptom.about)
                health.gaps.append(Gap(f"the health of {symptom.about}: {why}", symptom.address))
            else:
                health.seen.add(symptom.about)
        return health

    def _address(self, ref: Ref) -> str:
        return ref.address(self._cluster.home)

    def _is_ours(self, ref: Ref) -> bool:
        nearby = self._settings.symptoms == "namespace" and ref.namespace in self._scope
        return self._address(ref) in self._declared or (nearby and ref not in self._released)

    async def _listed(self, kind: str, places: Sequence[str]) -> list[Json]:
        for place in places:
            if not await self._around.may_list(kind, place):
                where = f" in {place}" if place else ""
                text = f"the health of each {kind}{where}, which may not be listed"
                self._health.gaps.append(Gap(text))
        return [item for place in places for item in await self._around.all(kind, place)]

    async def _read_lists(self) -> dict[str, Json]:
        """Finds what is unwell. Returns the workloads, lone pods and nodes, by address."""
        cluster, settings = self._cluster, self._settings
        workloads = [item for kind in ROLLING for item in await self._listed(kind, self._places)]
        pods = await self._listed("Pod", self._places)
        for pod in pods:
            self._pods[self._address(workload_of(pod))].append(pod)
        # A release has a target of its own, or none because nobody wants to hear of it.
        self._released = {
            Ref.of(item)
            for item in workloads
            if dig(item, "metadata", "annotations", "meta.helm.sh/release-name")
        }
        self._health.unwell += symptoms.of_workloads(
            pods, workloads, self._is_ours, cluster.home, cluster.redactor
        )
        nodes = await self._listed("Node", [""]) if settings.nodes else []
        for node in (each for each in nodes if settings.allows_node(name_of(each))):
            self._health.unwell += (
                (Ref.of(node), it) for it in symptoms.of_node(node, cluster.redactor)
            )
        lone = [pod for pod in pods if workload_of(pod) == Ref.of(pod)]
        return {self._address(Ref.of(item)): item for item in (*workloads, *lone, *nodes)}

    async def _why_unread(self, item: Json) -> str | None:
        ref, settings = Ref.of(item), self._settings
        if settings.symptoms == "off":
            return "the target's symptoms are off"
        if ref.kind == "Node":
            if not settings.allows_node(ref.name):
                return "it isn't among the target's nodes now"
            if not await self._around.may_list("Node", ""):
                return "nodes may not be listed"
            return None if condition(item, "Ready") else "it reports no Ready condition"
        if not self._is_ours(ref):
            return "the target no longer covers it"
        place = "" if self._places == [""] else ref.namespace
        for kind in ("Pod", "Deployment") if ref.kind == "Deployment" else ("Pod",):
            if not await self._around.may_list(kind, place):
                return f"{kind}s may not be listed"
        return None

    async def _why_not_over(self, symptom: Symptom, found: Mapping[str, Json]) -> str | None:
        item, pods = found.get(symptom.about), self._pods[symptom.about]
        if item is None:
            presence, item = await lookup.find(self._cluster, symptom.about)
            if presence is Presence.UNKNOWN:
                return "it can't be read"
        if item is None:
            left = any(trouble for pod in pods for trouble in symptoms.troubles(pod))
            return "it is gone, but its pods aren't" if left else None
        if why := await self._why_unread(item):
            return why
        # New pods that haven't had the time to fail are no recovery.
        if symptom.summary == symptoms.EVICTED:
            return None
        return (
            "its pods aren't ready yet" if any(map(_is_starting, pods)) else rollout.obstacle(item)
        )
