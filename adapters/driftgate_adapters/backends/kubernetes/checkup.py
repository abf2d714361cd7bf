"""The `doctor` check of a cluster, for every kind of target that uses one."""

from collections.abc import Sequence

from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends.kubernetes import streams
from driftgate_adapters.backends.kubernetes.cluster import connect
from driftgate_adapters.backends.kubernetes.compare import resolve
from driftgate_adapters.backends.kubernetes.kubectl import Kubectl
from driftgate_adapters.backends.kubernetes.objects import Json
from driftgate_adapters.backends.kubernetes.settings import ClusterSettings
from driftgate_adapters.backends.kubernetes.streams import Stream
from driftgate_core.errors import BackendError


async def check_cluster(settings: ClusterSettings, provisions: Provisions) -> str:
    async with connect(Kubectl(settings, provisions)) as cluster:
        version = (await cluster.call("GET", "/version")).get("gitVersion")
        await cluster.resource("v1", "Pod")
        return cluster.redactor.text(f"Kubernetes {version} at {cluster.server}")


async def check_watch(kubectl: Kubectl, declared: Sequence[Json], *more: Stream) -> None:
    """Raise an error that names what the account may not watch."""
    async with connect(kubectl) as cluster:
        needed = [*streams.covering((await resolve(cluster, declared)).objects), *more]
        if forbidden := [each for each in needed if not await streams.is_allowed(cluster, each)]:
            raise BackendError(f"watch = true can't work. {streams.forbidden_text(forbidden)}")
