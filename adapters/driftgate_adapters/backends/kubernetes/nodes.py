"""Planning the actions on nodes."""

from driftgate_adapters.backends.kubernetes.actions import Args, nothing_to_fix, with_field
from driftgate_adapters.backends.kubernetes.cluster import Cluster
from driftgate_adapters.backends.kubernetes.compare import Comparer
from driftgate_adapters.backends.kubernetes.objects import (
    Json,
    Ref,
    condition,
    controller_of,
    dig,
    name_of,
)
from driftgate_adapters.backends.kubernetes.plans import Draft
from driftgate_adapters.backends.kubernetes.scope import Scope
from driftgate_adapters.backends.kubernetes.settings import DeployedSettings
from driftgate_adapters.backends.kubernetes.writes import EVICT, Write
from driftgate_core.errors import Code, Refusal
from driftgate_core.model.catalog import Order
from driftgate_core.model.plan import Action
from driftgate_core.text import count, some


class NodeActions:
    def __init__(
        self, cluster: Cluster, comparer: Comparer, scope: Scope, settings: DeployedSettings
    ) -> None:
        self._cluster, self._comparer = cluster, comparer
        self._scope, self._settings = scope, settings

    async def _node(self, args: Args) -> Json:
        name = args["node"].removeprefix("node/")
        if not self._settings.allows_node(name):
            raise Refusal(
                Code.FORBIDDEN,
                f"{name} isn't among this target's nodes. Add it to the target's “nodes” setting.",
                field="node",
            )
        node = await self._cluster.get(Ref("v1", "Node", "", name))
        if node is None:
            raise Refusal(Code.NOT_FOUND, f"There is no node “{name}”.", field="node")
        return node

    async def _pods(self, node: Json) -> list[Json]:
        """Return the pods that run on the node and could move to another."""
        pods = await self._cluster.list("v1", "Pod", fieldSelector=f"spec.nodeName={name_of(node)}")
        return [
            pod
            for pod in pods
            if controller_of(pod).get("kind") not in ("DaemonSet", "Node")
            and not dig(pod, "metadata", "annotations", "kubernetes.io/config.mirror")
            and dig(pod, "status", "phase") not in ("Succeeded", "Failed")
        ]

    def _names(self, pods: list[Json]) -> str:
        return some([Ref.of(pod).address(self._cluster.default_namespace) for pod in pods], 3)

    async def _set_cordon(self, node: Json, verb: str, opposite: str) -> Draft:
        wanted = with_field(node, ("spec", "unschedulable"), verb == "cordon" or None)
        draft = Draft([], subject=name_of(node), remark="Its pods keep running.")
        if write := await self._comparer.update(node, wanted):
            write.verb, draft.inverse = verb, Order(opposite, {"node": name_of(node)})
            draft.writes.append(write)
            draft.revert_notes.append(f"A revert would {opposite} it.")
        return draft

    async def cordon(self, args: Args) -> Draft:
        return await self._set_cordon(await self._node(args), "cordon", "uncordon")

    async def uncordon(self, args: Args) -> Draft:
        return await self._set_cordon(await self._node(args), "uncordon", "cordon")

    async def drain(self, args: Args) -> Draft:
        node = await self._node(args)
        pods = await self._pods(node)
        ours = [pod for pod in pods if Ref.of(pod).namespace in self._scope]
        if bare := [pod for pod in ours if not controller_of(pod)]:
            raise nothing_to_fix(
                f"Nothing would recreate {self._names(bare)}. Move or delete that first."
            )
        draft = await self._set_cordon(node, "cordon", "uncordon")
        for pod in ours:
            has_empty_dir = any(
                "emptyDir" in volume for volume in dig(pod, "spec", "volumes") or ()
            )
            notes = ["its emptyDir data is lost"] if has_empty_dir else []
            draft.writes.append(
                Write(Ref.of(pod), Action.DELETE, pod, None, notes=notes, verb=EVICT)
            )
        draft.revert_notes.append(
            "Evicted pods are made again on other nodes, and don't move back."
        )
        draft.remark = f"{count(len(ours), 'pod')} will move, as disruption budgets allow."
        if others := [pod for pod in pods if pod not in ours]:
            draft.caution = (
                f"The node won't be empty. These are outside the target's namespaces, and stay: "
                f"{self._names(others)}."
            )
        return draft

    async def delete_node(self, args: Args) -> Draft:
        node = await self._node(args)
        pods = await self._pods(node)
        # The cluster deletes a node's pods along with it.
        if others := [pod for pod in pods if Ref.of(pod).namespace not in self._scope]:
            raise Refusal(
                Code.FORBIDDEN,
                f"That would also delete {self._names(others)}, outside this target's namespaces.",
            )
        ready = condition(node, "Ready").get("status") == "True"
        return Draft(
            [Write(Ref.of(node), Action.DELETE, node, None)],
            ["The machine isn't touched. To get it back, restart its kubelet and label it."],
            subject=name_of(node),
            caution="The node is Ready, and may be doing useful work." if ready else "",
            remark=f"Its pods are deleted too: {self._names(pods)}."
            if pods
            else "It has no pods to move.",
            unchecked=[
                f"the deletion of {Ref.of(pod).address(self._cluster.default_namespace)}"
                for pod in pods
            ],
        )
