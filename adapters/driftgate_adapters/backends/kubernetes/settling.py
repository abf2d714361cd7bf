"""Waiting until a run's writes are in effect and what they changed works."""

import time
from collections.abc import Sequence
from datetime import timedelta

from driftgate_adapters.backends._shared.polling import until
from driftgate_adapters.backends.kubernetes import lookup, readiness, symptoms
from driftgate_adapters.backends.kubernetes.cluster import Cluster
from driftgate_adapters.backends.kubernetes.list_cache import ListCache
from driftgate_adapters.backends.kubernetes.objects import dig, workload_of
from driftgate_adapters.backends.kubernetes.readiness import Readiness, State
from driftgate_adapters.backends.kubernetes.writes import Write
from driftgate_core.errors import Unconfirmed, Unsettled
from driftgate_core.model.plan import Action, Cause
from driftgate_core.text import some

# How long an object whose readiness is unknown is waited for, at most. It may never become known.
_GRACE = timedelta(seconds=30)


async def _readiness(cluster: Cluster, write: Write) -> Readiness:
    now = await cluster.get(write.ref)
    if write.wanted is None:
        if now is None or dig(now, "metadata", "uid") != write.uid:
            return Readiness(State.READY)
        why = cluster.redactor.text(f"It hasn't gone yet{lookup.waits_for(now)}.")
        return Readiness(State.PROGRESSING, why)
    if now is None:
        return Readiness(State.PROGRESSING, "it is missing")
    if dig(now, "metadata", "deletionTimestamp"):
        return Readiness(State.PROGRESSING, "it is being deleted")
    # A fix is planned again afterwards, which finds this and offers a rule to ignore it.
    is_order = write.cause is Cause.ORDERED and write.action is Action.UPDATE
    if is_order and (undone := write.not_in_effect(now)):
        address = write.ref.address(cluster.default_namespace)
        raise Unsettled(
            cluster.redactor.text(f"{address}: something else has set {undone[0].field}.")
        )
    # A label on a workload that was already unhealthy has nothing to wait for.
    if write.live and not any(edit.path[0] == "spec" for edit in write.edits):
        return Readiness(State.READY)
    found = readiness.after_write(write.live if write.action is Action.UPDATE else None, now)
    why = found.why
    if found.state in (State.PROGRESSING, State.FAILED):
        pods = await ListCache(cluster).all("Pod", write.ref.namespace)
        own = (pod for pod in pods if workload_of(pod) == write.ref)
        seen = [problem for pod in own for problem in symptoms.pod_problems(pod)]
        why += "".join(f"\n  {kind}: {message}" for kind, message in seen[:3])
    return Readiness(found.state, cluster.redactor.text(why))


async def wait_for(cluster: Cluster, writes: Sequence[Write], timeout: timedelta) -> str:
    """Wait, and return a sentence that names the objects that aren't known to work, if any."""
    waiting, unknown = list(writes), list[str]()
    grace_ends = time.monotonic() + min(_GRACE, timeout / 10).total_seconds()

    async def reasons() -> str | None:
        found = [(write, await _readiness(cluster, write)) for write in waiting]
        waiting[:] = [write for write, now in found if now.state is not State.READY]

        def lines(state: State) -> list[str]:
            return [
                f"{write.ref.address(cluster.default_namespace)}: {now.why}"
                for write, now in found
                if now.state is state
            ]

        if failed := lines(State.FAILED):
            raise Unsettled("\n".join(failed[:10]))
        unknown[:] = lines(State.UNKNOWN)
        in_grace = unknown if time.monotonic() < grace_ends else []
        return "\n".join([*lines(State.PROGRESSING), *in_grace][:10]) or None

    try:
        await until(reasons, timeout)
    except Unsettled as error:
        if all(write.wanted is None for write in waiting):
            raise Unconfirmed("what it deleted is still there", str(error)) from None
        raise
    return f"Not known to be healthy: {some(unknown, 3).rstrip('.')}." if unknown else ""
