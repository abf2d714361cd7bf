"""Reading from a cluster, where a refusal costs only the part that was refused."""

from driftgate_adapters.backends.kubernetes.cluster import Cluster, Denied
from driftgate_adapters.backends.kubernetes.objects import WORKLOAD_KINDS, Json, Ref, workload_of

_API_VERSIONS = {
    **dict.fromkeys((*WORKLOAD_KINDS, "ReplicaSet", "ControllerRevision"), "apps/v1"),
    **dict.fromkeys(("Job", "CronJob"), "batch/v1"),
    "EndpointSlice": "discovery.k8s.io/v1",
}
# What can't be told without each kind.
_NEEDED_FOR = {
    "Event": "Events",
    "ReplicaSet": "Earlier revisions",
    "ControllerRevision": "Earlier revisions",
    "EndpointSlice": "Endpoints",
    "ConfigMap": "Changes to ConfigMaps",
    "Secret": "Changes to Secrets, and their values to hide in the log",
}


class Reader:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.gaps: list[str] = []
        self._lists: dict[tuple[str, str], list[Json] | None] = {}
        self._pods: dict[str, dict[Ref, list[Json]]] = {}

    def address(self, item: Json) -> str:
        return Ref.of(item).address(self.cluster.default_namespace)

    def refused(self, part: str, permission: str, namespace: str, denied: Denied) -> None:
        where = f"in {namespace}" if namespace else "in every namespace"
        why = f"driftgate needs “{permission}” {where}." if denied.status == 403 else str(denied)
        self.gaps.append(f"{part}: {why}")

    def _refused_kind(self, verb: str, kind: str, namespace: str, denied: Denied) -> None:
        part = _NEEDED_FOR.get(kind, f"{kind}s")
        self.refused(part, f"{verb} {kind.lower()}s", namespace, denied)

    async def listed(self, kind: str, namespace: str) -> list[Json] | None:
        """Return the objects of a kind, or None if the server refuses."""
        key = (kind, namespace)
        if key not in self._lists:
            if everywhere := self._lists.get((kind, "")):
                self._lists[key] = [
                    item for item in everywhere if Ref.of(item).namespace == namespace
                ]
                return self._lists[key]
            self._lists[key] = None
            try:
                version = _API_VERSIONS.get(kind, "v1")
                self._lists[key] = await self.cluster.list(version, kind, namespace)
            except Denied as denied:
                self._refused_kind("list", kind, namespace, denied)
        return self._lists[key]

    async def pods_of(self, workload: Ref) -> list[Json] | None:
        pods = await self.listed("Pod", workload.namespace)
        if pods is None:
            return None
        if workload.namespace not in self._pods:
            by_workload = self._pods[workload.namespace] = {}
            for pod in pods:
                by_workload.setdefault(workload_of(pod), []).append(pod)
        return self._pods[workload.namespace].get(workload, [])

    async def get(self, kind: str, namespace: str, name: str) -> Json | None:
        try:
            return await self.cluster.get(Ref(_API_VERSIONS.get(kind, "v1"), kind, namespace, name))
        except Denied as denied:
            self._refused_kind("get", kind, namespace, denied)
            return None
