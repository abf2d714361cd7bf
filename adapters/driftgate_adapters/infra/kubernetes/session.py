"""One sitting with a cluster, for manifests and for Helm releases alike."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from driftgate_adapters.infra.kubernetes import (
    edits,
    fields,
    plans,
    reach,
    restore,
    rollout,
    secrets,
    symptoms,
)
from driftgate_adapters.infra.kubernetes.actions import PodActions, cannot
from driftgate_adapters.infra.kubernetes.catalog import ENVELOPES
from driftgate_adapters.infra.kubernetes.cluster import Cluster, Denied
from driftgate_adapters.infra.kubernetes.compare import Comparer, deployer_of, needs
from driftgate_adapters.infra.kubernetes.nodes import NodeActions
from driftgate_adapters.infra.kubernetes.objects import Json, Ref, dig, name_of, workload_of
from driftgate_adapters.infra.kubernetes.plans import Draft
from driftgate_adapters.infra.kubernetes.scope import Scope
from driftgate_adapters.infra.kubernetes.settings import DeployedSettings
from driftgate_adapters.infra.kubernetes.surroundings import Surroundings
from driftgate_adapters.infra.kubernetes.writes import Write, Writer
from driftgate_adapters.infra.settings import Provisions
from driftgate_adapters.infra.waiting import until
from driftgate_core.errors import BackendError, NoPlan, Unsettled
from driftgate_core.model.catalog import Order
from driftgate_core.model.plan import Action, Cause, Change, Plan
from driftgate_core.model.proposal import Step
from driftgate_core.model.survey import Gap, Survey
from driftgate_core.model.symptom import Symptom
from driftgate_core.ports import Journal, Session


class ClusterSession(Session):
    tool, source = "Kubernetes", "the manifests"
    # Whose undeclared fields are drift, besides people's.
    deployers: tuple[str, ...] = ()
    # Whether what is declared is known to have been deployed, so that nothing is new code.
    already_deployed = False

    def __init__(
        self, cluster: Cluster, settings: DeployedSettings, provisions: Provisions
    ) -> None:
        self.cluster, self.settings = cluster, settings
        self._provisions, self.digest = provisions, provisions.digest
        self.hands = (*fields.HANDS, *self.deployers, *settings.hand_managers)
        self.scope = Scope(tuple(dict.fromkeys([cluster.home, *settings.namespaces])))
        self.writer = Writer(cluster, settings.rollout_timeout)
        self._start_afresh()

    def _start_afresh(self) -> None:
        self.cluster.forget_kinds()
        self.around = Surroundings(self.cluster)
        self.comparer = Comparer(self.cluster, self.around, self.settings, self.hands)
        self.draft: Draft | None = None
        self._plan: Plan | None = None
        self._deployer: str | None = None
        self._identity = ""

    async def declared(self) -> list[Json]:
        raise NotImplementedError

    def address(self, ref: Ref) -> str:
        return ref.address(self.cluster.home)

    def deployer(self, live: Sequence[Json]) -> str | None:
        return deployer_of(live)

    def version(self) -> object:
        """What else a digest covers."""
        return None

    async def plan(self, only: Sequence[str] = ()) -> Survey:
        self._start_afresh()
        declared = await self.comparer.placed(await self.declared())
        found = await self.comparer.compare(declared)
        if found.missed and not found.seen:
            raise BackendError(
                "\n".join(f"{self.address(ref)}: {why}" for ref, why in found.missed.items())
            )
        asked = [it for it in found.writes if not only or self.address(it.ref) in only]
        writes = [
            write
            for write in found.writes
            if write in asked
            or (
                write.action is Action.CREATE
                and any(needs(it.ref, write.wanted or {}) for it in asked)
            )
        ]
        for write in writes:
            write.cause = Cause.OUTSIDE if self.already_deployed else write.cause
        self._deployer = self.deployer(list(found.live.values()))
        plan = await self._review(Draft(writes, restorable=True), None) if writes else None
        unwell = await self.symptoms(declared)
        blind = sorted(self.around.hidden & {"Pod", "Node", "Deployment"})
        return Survey(
            plan=plan and replace(plan, only=tuple(only)),
            seen=frozenset(map(self.address, found.seen)),
            gaps=(
                *map(Gap, self.comparer.skipped),
                *(Gap(f"the health of each {kind}, which may not be listed") for kind in blind),
                *(Gap.failure(self.address(ref), why) for ref, why in found.missed.items()),
            ),
            health_seen=frozenset(() if blind else map(self.address, found.seen)),
            complete=True,
            symptoms=tuple(unwell),
        )

    async def symptoms(self, declared: dict[Ref, Json]) -> list[Symptom]:
        settings, around, redactor = self.settings, self.around, self.cluster.redactor
        if settings.symptoms == "off":
            return []
        places = self.scope.chosen()
        if places != [""]:
            places = sorted({*places, *(ref.namespace for ref in declared if ref.namespace)})
        pods = [pod for place in places for pod in await around.all("Pod", place)]
        workloads = [item for place in places for item in await around.workloads(place)]
        # A release has a target of its own, or none because nobody wants to hear of it.
        released = {
            Ref.of(it)
            for it in workloads
            if dig(it, "metadata", "annotations", "meta.helm.sh/release-name")
        }

        def ours(ref: Ref) -> bool:
            nearby = settings.symptoms == "namespace" and ref.namespace in self.scope
            return ref in declared or (nearby and ref not in released)

        unwell = [
            replace(symptom, offer=self._within_reach(ref, symptom.offer))
            for ref, symptom in symptoms.of_workloads(
                pods, workloads, ours, self.cluster.home, redactor
            )
        ]
        for node in await around.all("Node", "") if settings.nodes else ():
            if settings.allows_node(name_of(node)):
                unwell += symptoms.of_node(node, redactor)
        return unwell

    def _within_reach(self, ref: Ref, offer: Order | None) -> Order | None:
        if offer is None or ref.namespace not in self.scope:
            return None
        alone = self.scope.names == (ref.namespace,)
        return replace(
            offer, args={k: v for k, v in offer.args.items() if k != "namespace" or not alone}
        )

    async def learn_secrets(self) -> dict[Ref, Json]:
        """For a look that compares nothing but may meet a copy of one. Returns the declared."""
        declared = await self.comparer.placed(await self.declared())
        for ref in (each for each in declared if each.kind == "Secret"):
            with suppress(Denied):
                secrets.learn_from(self.cluster.redactor, await self.cluster.get(ref))
        return declared

    async def draft_for(self, order: Order) -> Draft:
        if order.action == restore.ACTION:
            return await restore.draft(order, self.cluster, self.comparer, self.digest)
        pods = PodActions(self.cluster, self.around, self.comparer, self.scope)
        nodes = NodeActions(self.cluster, self.comparer, self.scope, self.settings)
        drafting = {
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
        if order.action not in drafting:
            raise BackendError(f"This kind of target can't {order.action}.")
        return await drafting[order.action](order.args)

    async def prepare(self, order: Order) -> Plan | None:
        self._start_afresh()
        declared: dict[Ref, Json] = {}
        # A manifest that can't be read mustn't stand in the way of a restart.
        with suppress(BackendError):
            declared = await self.learn_secrets()
        draft = await self.draft_for(order)
        for write in draft.writes:
            if order.action == restore.ACTION and write.ref not in declared:
                self.scope.chosen(write.ref.namespace or self.cluster.home)
            if order.action in ENVELOPES and plans.loses_volumes(write):
                raise cannot(
                    f"That deletes volumes of {self.address(write.ref)}, so do it by hand."
                )
        # The deployer's next apply would drop what it doesn't declare, and so undo or repeat this.
        undeclared = order.action == "restart" or any(
            edit.path == ("spec", "replicas")
            and dig(declared.get(write.ref), "spec", "replicas") is None
            for write in draft.writes
            for edit in write.edits
        )
        if not undeclared:
            self._deployer = self.deployer([it.live for it in draft.writes if it.live])
        return await self._review(draft, order) if draft.writes else None

    async def _review(self, draft: Draft, order: Order | None) -> Plan:
        writes, redactor, home = draft.writes, self.cluster.redactor, self.cluster.home
        touched = await reach.explore(writes, self.around, home)
        envelope = ENVELOPES.get(order.action if order else "") or plans.envelope_of(
            writes, touched
        )
        way_back = list(draft.way_back)
        restorable = draft.restorable and any(restore.can_undo(it, redactor) for it in writes)
        if restorable and not order:
            created = any(it.action is Action.CREATE for it in writes)
            way_back.append(
                "A revert puts back what this overwrites"
                + ", and deletes what it creates" * created
                + "."
            )
        if draft.restorable:
            way_back += plans.limits_of_revert(writes, redactor, home)
        for write in filter(plans.loses_volumes, writes):
            write.notes.append("the volumes of the pods that go are DELETED")
        safe = [self.address(it.ref) for it in writes if not plans.loses_data(it)]
        self._identity = await self.cluster.identity()
        facts = [
            order and order.action,
            envelope,
            touched.dependents,
            draft.caution,
            draft.unchecked,
        ]
        self.draft, self._plan = (
            draft,
            Plan(
                changes=tuple(
                    plans.change_of(it, self.address(it.ref), redactor, self._provisions)
                    for it in writes
                ),
                envelope=envelope,
                digest=self.digest(self._identity, self.version(), plans.digest_of(writes), facts),
                tool=self.tool,
                source=self.source,
                revert=tuple(
                    way_back or ["Delete by hand whatever this creates."] * (not restorable)
                ),
                dependents=touched.dependents,
                unchecked=(*draft.unchecked, *plans.jobs_started(writes, home)),
                safe=tuple(safe) if len(safe) < len(writes) and not order else (),
                reach=" ".join(
                    filter(None, [draft.remark, touched.sentence, self._which_cluster()])
                ),
                tree=tuple(map(redactor.text, touched.tree)),
                order=order,
                subject=draft.subject or (writes[0].ref.name if order and not writes[1:] else ""),
                caution=draft.caution,
                revertible=restorable or draft.inverse is not None,
            ),
        )
        return self._plan

    def _which_cluster(self) -> str:
        """Where the target doesn't say, the card must."""
        settings, context = self.settings, self.cluster.context
        chosen = settings.context or settings.kubeconfig or not context
        return "" if chosen else f"The cluster is the current context, {context}."

    async def place(self) -> str:
        return await self.cluster.identity()

    def snapshot(self) -> dict[str, str]:
        return self._plan.as_it_stands() if self._plan else {}

    def ignore_rule(self, changes: Sequence[Change]) -> str:
        rules = [
            f"'{it.address} {diff.path.partition(' ')[0]}'" for it in changes for diff in it.diffs
        ]
        listed = ", ".join(dict.fromkeys(rules[:5]))
        return f"If something else owns these, add this to the target:\nignore = [{listed}]"

    async def apply(self, journal: Journal) -> None:
        if self.draft is None or self._plan is None:
            raise NoPlan
        draft, self._plan = self.draft, None
        kept, done = restore.Keepsakes(self._identity, self.cluster.redactor, self.digest), []
        for write in draft.writes:
            address = self.address(write.ref)
            journal.step(address, Step.STARTED)
            try:
                left = await self.writer.make(write, self._deployer)
            except BackendError as error:
                journal.step(address, Step.FAILED)
                raise BackendError(f"{address}: {error}") from None
            journal.step(address, Step.DONE)
            done.append(f"{address}: {write.verb or write.action}")
            journal.output("\n".join(done))
            if draft.restorable:
                kept.add(write, left)
            if inverse := draft.inverse or kept.order():
                journal.undo_with(inverse)

    async def _obstacle(self, write: Write) -> str | None:
        if write.wanted is None:
            return await self.writer.still_there(write)
        now = await self.cluster.get(write.ref)
        if now is None:
            return "it is missing"
        # A fix is planned again afterwards, which finds this and offers a rule to ignore it.
        if write.cause is Cause.ORDERED and write.action is Action.UPDATE:
            differing = [edit.path for edit in edits.between(write.live or {}, now)]
            if undone := [edit.field for edit in write.edits if edit.path not in differing]:
                raise Unsettled(f"{self.address(write.ref)}: something has put {undone[0]} back.")
        why = rollout.obstacle(now)
        # A label on a workload that was already unwell has nothing to wait for.
        if write.live and not any(edit.path[0] == "spec" for edit in write.edits):
            return None
        if why:
            pods = await Surroundings(self.cluster).all("Pod", write.ref.namespace)
            seen = [
                it for pod in pods if workload_of(pod) == write.ref for it in symptoms.troubles(pod)
            ]
            why += "".join(f"\n  {kind}: {said}" for kind, said in seen[:3])
        return why and self.cluster.redactor.text(why)

    async def settle(self) -> None:
        waiting = list(self.draft.writes if self.draft else ())

        async def obstacles() -> str | None:
            found = [(write, why) for write in waiting if (why := await self._obstacle(write))]
            waiting[:] = [write for write, _ in found]
            return "\n".join(f"{self.address(it.ref)}: {why}" for it, why in found[:10]) or None

        await until(obstacles, self.settings.rollout_timeout)
