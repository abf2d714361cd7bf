"""Lists of the objects in a namespace, fetched once for each scan or plan."""

import asyncio

from driftgate_adapters.backends.kubernetes.cluster import Cluster, Denied
from driftgate_adapters.backends.kubernetes.objects import WORKLOAD_KINDS, Json

_API_VERSIONS = {
    **dict.fromkeys((*WORKLOAD_KINDS, "ReplicaSet", "ControllerRevision"), "apps/v1"),
    "CronJob": "batch/v1",
    "HorizontalPodAutoscaler": "autoscaling/v2",
    "Ingress": "networking.k8s.io/v1",
    "PodDisruptionBudget": "policy/v1",
    **dict.fromkeys(("RoleBinding", "ClusterRoleBinding"), "rbac.authorization.k8s.io/v1"),
    "ScaledObject": "keda.sh/v1alpha1",
}


class ListCache:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        # None for a list that the server refused.
        self._lists: dict[tuple[str, str], list[Json] | None] = {}
        self._listing = asyncio.Lock()

    @property
    def forbidden_kinds(self) -> set[str]:
        """The kinds that the target's account may not list. A card names them."""
        return {kind for (kind, _), found in self._lists.items() if found is None}

    async def _list(self, kind: str, namespace: str) -> list[Json] | None:
        key, version = (kind, namespace), _API_VERSIONS.get(kind, "v1")
        async with self._listing:
            if key not in self._lists:
                try:
                    self._lists[key] = await self._cluster.list(version, kind, namespace)
                except Denied as denied:
                    not_installed = denied.status == 404 and kind == "ScaledObject"
                    self._lists[key] = [] if not_installed else None
        return self._lists[key]

    async def may_list(self, kind: str, namespace: str) -> bool:
        return await self._list(kind, namespace) is not None

    async def all(self, kind: str, namespace: str) -> list[Json]:
        return await self._list(kind, namespace) or []

    async def workloads(self, namespace: str, *more: str) -> list[Json]:
        return [
            item for kind in (*WORKLOAD_KINDS, *more) for item in await self.all(kind, namespace)
        ]
