"""The `doctor` check of a cluster, for every kind of target that uses one."""

from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends.kubernetes.cluster import connect
from driftgate_adapters.backends.kubernetes.kubectl import Kubectl
from driftgate_adapters.backends.kubernetes.settings import ClusterSettings


async def check_cluster(settings: ClusterSettings, provisions: Provisions) -> str:
    async with connect(Kubectl(settings, provisions)) as cluster:
        version = (await cluster.call("GET", "/version")).get("gitVersion")
        await cluster.resource("v1", "Pod")
        return cluster.redactor.text(f"Kubernetes {version} at {cluster.server}")
