"""Making the plan for a draft: its envelope, its digest and the way back."""

from collections.abc import Sequence
from dataclasses import dataclass

from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends.kubernetes import blast_radius, plans, restore
from driftgate_adapters.backends.kubernetes.catalog import ENVELOPES
from driftgate_adapters.backends.kubernetes.cluster import Cluster
from driftgate_adapters.backends.kubernetes.list_cache import ListCache
from driftgate_adapters.backends.kubernetes.plans import Draft
from driftgate_adapters.backends.kubernetes.settings import DeployedSettings
from driftgate_core.model.catalog import Order
from driftgate_core.model.plan import Action, Change, Plan


@dataclass(frozen=True)
class Planner:
    cluster: Cluster
    lists: ListCache
    settings: DeployedSettings
    provisions: Provisions
    tool: str
    source: str

    async def plan(
        self,
        draft: Draft,
        identity: str,
        version: object,
        order: Order | None,
        only: tuple[str, ...],
    ) -> Plan:
        """Return the plan. Its digest also covers the cluster's identity and the version."""
        writes, redactor, default_namespace = (
            draft.writes,
            self.cluster.redactor,
            self.cluster.default_namespace,
        )
        radius = await blast_radius.explore(writes, self.lists, default_namespace)
        envelope = ENVELOPES.get(order.action if order else "") or plans.envelope_of(writes, radius)
        revert_notes = list(draft.revert_notes)
        restorable = draft.restorable and any(restore.can_undo(write, redactor) for write in writes)
        if restorable and not order and any(write.wanted for write in writes):
            created = any(write.action is Action.CREATE for write in writes)
            also = ", and deletes what it creates" if created else ""
            revert_notes.append(f"A revert puts back what this overwrites{also}.")
        if draft.restorable:
            revert_notes += plans.limits_of_revert(writes, redactor, default_namespace)
        if not revert_notes and not restorable:
            revert_notes.append("Delete by hand whatever this creates.")
        for write in filter(plans.loses_volumes, writes):
            write.notes.append("the volumes of the pods that go are DELETED")
        safe = [
            self.cluster.address(write.ref)
            for write in writes
            if not (write.action.destroys or plans.loses_data(write))
        ]
        facts = [
            order and order.action,
            envelope.for_digest(),
            radius.dependents,
            draft.caution,
            draft.unchecked,
        ]
        return Plan(
            changes=tuple(
                plans.change_of(write, self.cluster.address(write.ref), redactor, self.provisions)
                for write in writes
            ),
            envelope=envelope,
            digest=self.provisions.digest(identity, version, plans.digest_of(writes), facts),
            tool=self.tool,
            source=self.source,
            revert=tuple(revert_notes),
            dependents=radius.dependents,
            unchecked=(*draft.unchecked, *plans.jobs_started(writes, default_namespace)),
            safe=tuple(safe) if len(safe) < len(writes) and not order else (),
            reach=" ".join(filter(None, [draft.remark, radius.sentence, self._which_cluster()])),
            tree=tuple(map(redactor.text, radius.tree)),
            only=only,
            order=order,
            subject=draft.subject or (writes[0].ref.name if order and len(writes) == 1 else ""),
            caution=draft.caution,
            revertible=restorable or draft.inverse is not None,
        )

    def _which_cluster(self) -> str:
        """Return a sentence that names the cluster for the card, if the target doesn't name one."""
        settings, context = self.settings, self.cluster.context
        chosen = settings.context or settings.kubeconfig or not context
        return "" if chosen else f"The cluster is the current context, {context}."


def ignore_rule(changes: Sequence[Change]) -> str:
    rules = [
        f"'{change.address} {diff.path.partition(' ')[0]}'"
        for change in changes
        for diff in change.diffs
    ]
    listed = ", ".join(dict.fromkeys(rules[:5]))
    return f"If something else owns these, add this to the target:\nignore = [{listed}]"
