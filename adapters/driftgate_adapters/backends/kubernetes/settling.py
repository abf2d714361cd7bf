"""Waiting until a run's writes are in effect and their rollouts have finished."""

from collections.abc import Sequence
from datetime import timedelta

from driftgate_adapters.backends._shared.polling import until
from driftgate_adapters.backends.kubernetes import rollout, symptoms
from driftgate_adapters.backends.kubernetes.cluster import Cluster
from driftgate_adapters.backends.kubernetes.list_cache import ListCache
from driftgate_adapters.backends.kubernetes.objects import dig, workload_of
from driftgate_adapters.backends.kubernetes.writes import Write, still_there
from driftgate_core.errors import Unsettled
from driftgate_core.model.plan import Action, Cause


async def _why_waiting(cluster: Cluster, write: Write) -> str | None:
    if write.wanted is None:
        return await still_there(cluster, write)
    now = await cluster.get(write.ref)
    if now is None:
        return "it is missing"
    if dig(now, "metadata", "deletionTimestamp"):
        return "it is being deleted"
    # A fix is planned again afterwards, which finds this and offers a rule to ignore it.
    is_order = write.cause is Cause.ORDERED and write.action is Action.UPDATE
    if is_order and (undone := write.not_in_effect(now)):
        address = write.ref.address(cluster.default_namespace)
        raise Unsettled(
            cluster.redactor.text(f"{address}: something else has set {undone[0].field}.")
        )
    # A label on a workload that was already unhealthy has nothing to wait for.
    if write.live and not any(edit.path[0] == "spec" for edit in write.edits):
        return None
    if why := rollout.why_not_ready(now):
        pods = await ListCache(cluster).all("Pod", write.ref.namespace)
        own = (pod for pod in pods if workload_of(pod) == write.ref)
        seen = [problem for pod in own for problem in symptoms.pod_problems(pod)]
        why += "".join(f"\n  {kind}: {message}" for kind, message in seen[:3])
    return why and cluster.redactor.text(why)


async def wait_for(cluster: Cluster, writes: Sequence[Write], timeout: timedelta) -> None:
    waiting = list(writes)

    async def reasons() -> str | None:
        found = [(write, why) for write in waiting if (why := await _why_waiting(cluster, write))]
        waiting[:] = [write for write, _ in found]
        lines = (
            f"{write.ref.address(cluster.default_namespace)}: {why}" for write, why in found[:10]
        )
        return "\n".join(lines) or None

    await until(reasons, timeout)
