"""Planning the actions on pods and workloads."""

from collections.abc import Callable, Mapping
from datetime import UTC, datetime

from driftgate_adapters.backends.kubernetes import scaling, secrets
from driftgate_adapters.backends.kubernetes.catalog import KIND_ALIASES
from driftgate_adapters.backends.kubernetes.cluster import Cluster
from driftgate_adapters.backends.kubernetes.compare import Comparer
from driftgate_adapters.backends.kubernetes.edits import Edit, Step, undone
from driftgate_adapters.backends.kubernetes.list_cache import ListCache
from driftgate_adapters.backends.kubernetes.objects import (
    Json,
    Ref,
    dig,
    name_of,
    wanted_pods,
)
from driftgate_adapters.backends.kubernetes.plans import Draft
from driftgate_adapters.backends.kubernetes.revisions import record_kind, revisions_of
from driftgate_adapters.backends.kubernetes.scope import Scope
from driftgate_adapters.backends.kubernetes.symptoms import is_evicted
from driftgate_adapters.backends.kubernetes.writes import Write
from driftgate_core.errors import Code, Refusal
from driftgate_core.model.plan import Action
from driftgate_core.text import count, suggestion

Args = Mapping[str, str]

_RESTARTED = ("spec", "template", "metadata", "annotations", "kubectl.kubernetes.io/restartedAt")
_DRIFT_NOTE = "If the code says otherwise, the next scan reports this as drift."


def nothing_to_fix(why: str) -> Refusal:
    return Refusal(Code.NOTHING_TO_FIX, why)


def with_field(item: Json, path: tuple[Step, ...], value: object) -> Json:
    return undone(item, [Edit(path, value, None)])


class PodActions:
    def __init__(
        self, cluster: Cluster, lists: ListCache, comparer: Comparer, scope: Scope
    ) -> None:
        self._cluster, self._lists, self._comparer, self._scope = cluster, lists, comparer, scope

    async def _clear(self, args: Args, chosen: Callable[[Json], bool]) -> Draft:
        writes = [
            Write(Ref.of(pod), Action.DELETE, pod, None, verb="delete")
            for namespace in self._scope.chosen(args.get("namespace"))
            for pod in await self._cluster.list("v1", "Pod", namespace)
            if chosen(pod) and not dig(pod, "metadata", "deletionTimestamp")
        ]
        revert_note = (
            "A deleted pod can't be brought back. These have ended, and only their logs go."
        )
        return Draft(writes, [revert_note], remark="No running pod is touched.")

    async def clear_evicted(self, args: Args) -> Draft:
        return await self._clear(args, is_evicted)

    async def clear_completed(self, args: Args) -> Draft:
        # A Job that hasn't counted its pod yet holds it with a finalizer.
        return await self._clear(
            args,
            lambda pod: (
                dig(pod, "status", "phase") == "Succeeded"
                and not dig(pod, "metadata", "finalizers")
            ),
        )

    async def _workload(self, args: Args) -> Json:
        alias, _, name = args["workload"].partition("/")
        kind = KIND_ALIASES[alias]
        everything = [
            item
            for namespace in self._scope.chosen(args.get("namespace"))
            for item in await self._cluster.list("apps/v1", kind, namespace)
        ]
        found = [each for each in everything if name_of(each) == name]
        if not found:
            hint = suggestion(name, map(name_of, everything))
            where = self._scope.describe(args.get("namespace"))
            raise Refusal(
                Code.NOT_FOUND,
                f"There is no {kind.lower()} “{name}” in {where}.{hint}",
                field="workload",
            )
        if len(found) > 1:
            namespaces = " and ".join(Ref.of(each).namespace for each in found)
            raise Refusal(
                Code.AMBIGUOUS,
                f"That workload exists in {namespaces}. Give the namespace.",
                field="namespace",
            )
        secrets.learn_from(self._cluster.redactor, found[0])
        return found[0]

    async def _set(
        self, item: Json, path: tuple[Step, ...], value: object, verb: str
    ) -> list[Write]:
        write = await self._comparer.update(item, with_field(item, path, value))
        if write is None:
            return []
        write.verb = verb
        return [write]

    @staticmethod
    def _rolling_caution(item: Json) -> str:
        """Return the warning for a rollout of this workload. Refuse if no pod would change."""
        if dig(item, "spec", "paused"):
            raise nothing_to_fix(
                f"{name_of(item)} is paused, so its pods wouldn't change. Resume it first."
            )
        if dig(item, "spec", "updateStrategy", "type") == "OnDelete":
            raise nothing_to_fix(f"{name_of(item)} updates OnDelete, so its pods wouldn't change.")
        if partition := dig(item, "spec", "updateStrategy", "rollingUpdate", "partition"):
            if partition >= wanted_pods(item):
                raise nothing_to_fix(f"{name_of(item)}'s partition keeps all its pods as they are.")
            return f"Its partition keeps {count(partition, 'pod')} unchanged."
        at_once = dig(item, "spec", "strategy", "type") == "Recreate"
        return "All its pods stop before any new one starts." if at_once else ""

    async def restart(self, args: Args) -> Draft:
        item = await self._workload(args)
        caution = self._rolling_caution(item)
        if not wanted_pods(item):
            raise nothing_to_fix(f"{name_of(item)} has no pods to restart.")
        writes = await self._set(item, _RESTARTED, datetime.now(UTC).isoformat(), "restart")
        revert_note = "The old pods can't be brought back. The new ones have the same settings."
        return Draft(writes, [revert_note], name_of(item), caution)

    async def scale(self, args: Args) -> Draft:
        item = await self._workload(args)
        if item["kind"] == "DaemonSet":
            raise nothing_to_fix("A daemonset has one pod on each node, so it can't be scaled.")
        replicas = int(args["replicas"])
        writes = await self._set(item, scaling.REPLICAS, replicas, "scale")
        caution = ""
        if not replicas:
            caution = "No pod will be left to serve."
        elif (await scaling.autoscaling(self._lists, item)).active:
            caution = "An autoscaler sets this number, and will change it again."
        return Draft(writes, [_DRIFT_NOTE], name_of(item), caution, restorable=True)

    async def _templates(self, item: Json) -> dict[int, Json]:
        """Return the pod template of each revision that the cluster still has."""
        records = await self._cluster.list("apps/v1", record_kind(item), Ref.of(item).namespace)
        return {revision.number: revision.template for revision in revisions_of(item, records)}

    async def undo_rollout(self, args: Args) -> Draft:
        item = await self._workload(args)
        caution = self._rolling_caution(item)
        templates = await self._templates(item)
        earlier = sorted(templates)[:-1]
        revision = int(args.get("revision") or max(earlier, default=0))
        if revision not in templates:
            kept = (
                f"It has {', '.join(map(str, earlier))}." if earlier else "It has no earlier one."
            )
            raise Refusal(
                Code.NOT_FOUND, f"{name_of(item)} has no such revision. {kept}", field="revision"
            )
        secrets.learn_from(self._cluster.redactor, templates[revision])
        writes = await self._set(item, ("spec", "template"), templates[revision], "roll back")
        for write in writes:
            write.notes.append(f"to revision {revision}")
        return Draft(writes, [_DRIFT_NOTE], name_of(item), caution, restorable=True)
