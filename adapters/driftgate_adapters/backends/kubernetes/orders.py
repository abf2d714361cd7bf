"""Drafting the writes that carry out an order, and refusing those that go too far."""

from collections.abc import Mapping
from dataclasses import dataclass

from driftgate_adapters.backends.kubernetes import plans, restore
from driftgate_adapters.backends.kubernetes.actions import PodActions, nothing_to_fix
from driftgate_adapters.backends.kubernetes.catalog import ENVELOPES
from driftgate_adapters.backends.kubernetes.cluster import Cluster
from driftgate_adapters.backends.kubernetes.compare import Comparer
from driftgate_adapters.backends.kubernetes.list_cache import ListCache
from driftgate_adapters.backends.kubernetes.nodes import NodeActions
from driftgate_adapters.backends.kubernetes.objects import Json, Ref, dig
from driftgate_adapters.backends.kubernetes.plans import Draft
from driftgate_adapters.backends.kubernetes.scope import Scope
from driftgate_adapters.backends.kubernetes.settings import DeployedSettings
from driftgate_core.digest import Digester
from driftgate_core.errors import BackendError
from driftgate_core.model.catalog import Order


@dataclass(frozen=True)
class Orders:
    cluster: Cluster
    lists: ListCache
    comparer: Comparer
    scope: Scope
    settings: DeployedSettings
    digest: Digester

    async def draft(self, order: Order) -> Draft:
        if order.action == restore.ACTION:
            return await restore.draft(order, self.cluster, self.comparer, self.digest)
        pods = PodActions(self.cluster, self.lists, self.comparer, self.scope)
        nodes = NodeActions(self.cluster, self.comparer, self.scope, self.settings)
        planners = {
            "clear-evicted": pods.clear_evicted,
            "clear-completed": pods.clear_completed,
            "restart": pods.restart,
            "scale": pods.scale,
            "undo-rollout": pods.undo_rollout,
            "cordon": nodes.cordon,
            "uncordon": nodes.uncordon,
            "drain": nodes.drain,
            "delete-node": nodes.delete_node,
        }
        if order.action not in planners:
            raise BackendError(f"This kind of target can't {order.action}.")
        return await planners[order.action](order.args)

    def check(self, order: Order, draft: Draft, declared: Mapping[Ref, Json]) -> None:
        """Refuse a draft that leaves the target's namespaces or deletes volumes."""
        for write in draft.writes:
            if order.action == restore.ACTION and write.ref not in declared:
                self.scope.chosen(write.ref.namespace or self.cluster.default_namespace)
            if order.action in ENVELOPES and plans.loses_volumes(write):
                raise nothing_to_fix(
                    f"That deletes volumes of {self.cluster.address(write.ref)}, so do it by hand."
                )


def sets_undeclared(order: Order, draft: Draft, declared: Mapping[Ref, Json]) -> bool:
    """Whether the draft sets a field that the deployer doesn't declare.

    If the deployer owned it, its next apply would drop it, and so undo or repeat the order.
    """
    return order.action == "restart" or any(
        edit.path == ("spec", "replicas")
        and dig(declared.get(write.ref), "spec", "replicas") is None
        for write in draft.writes
        for edit in write.edits
    )
