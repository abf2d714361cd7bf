"""What else is in a namespace, listed once for each look."""

import asyncio

from driftgate_adapters.infra.kubernetes.cluster import Cluster, Denied
from driftgate_adapters.infra.kubernetes.objects import ROLLING, Json, Ref, dig

_API_VERSIONS = {
    **dict.fromkeys((*ROLLING, "ReplicaSet", "ControllerRevision"), "apps/v1"),
    "CronJob": "batch/v1",
    "HorizontalPodAutoscaler": "autoscaling/v2",
    "Ingress": "networking.k8s.io/v1",
    "PodDisruptionBudget": "policy/v1",
}


class Surroundings:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._lists: dict[tuple[str, str], list[Json]] = {}
        self._listing = asyncio.Lock()
        # The kinds that the target's account may not list. A card says that it is blind to them.
        self.hidden: set[str] = set()

    async def all(self, kind: str, namespace: str) -> list[Json]:
        async with self._listing:
            if (kind, namespace) not in self._lists:
                try:
                    found = await self._cluster.list(_API_VERSIONS.get(kind, "v1"), kind, namespace)
                except Denied:
                    found = []
                    self.hidden.add(kind)
                self._lists[kind, namespace] = found
        return self._lists[kind, namespace]

    async def workloads(self, namespace: str, *more: str) -> list[Json]:
        return [item for kind in (*ROLLING, *more) for item in await self.all(kind, namespace)]

    async def autoscaled(self, ref: Ref) -> bool:
        scalers = await self.all("HorizontalPodAutoscaler", ref.namespace)
        aims = (dig(each, "spec", "scaleTargetRef") for each in scalers)
        return any((aim["kind"], aim["name"]) == (ref.kind, ref.name) for aim in aims)
