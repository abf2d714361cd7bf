"""Planning against a cluster, for manifests and for Helm releases alike."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace

from driftgate_adapters.backends._shared.locations import track_locations
from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends.kubernetes import (
    authors,
    blast_radius,
    fields,
    lookup,
    plans,
    restore,
    rollout,
    secrets,
    watched,
)
from driftgate_adapters.backends.kubernetes.actions import PodActions, nothing_to_fix
from driftgate_adapters.backends.kubernetes.applying import Applier
from driftgate_adapters.backends.kubernetes.catalog import ENVELOPES
from driftgate_adapters.backends.kubernetes.cluster import Cluster, Denied
from driftgate_adapters.backends.kubernetes.compare import (
    Comparer,
    Comparison,
    Declared,
    deployer_of,
    needs,
    resolve,
)
from driftgate_adapters.backends.kubernetes.drift import DriftClassifier
from driftgate_adapters.backends.kubernetes.health import HealthReader
from driftgate_adapters.backends.kubernetes.list_cache import ListCache
from driftgate_adapters.backends.kubernetes.lookup import Presence
from driftgate_adapters.backends.kubernetes.nodes import NodeActions
from driftgate_adapters.backends.kubernetes.objects import Json, Ref, dig
from driftgate_adapters.backends.kubernetes.plans import Draft
from driftgate_adapters.backends.kubernetes.scope import Scope
from driftgate_adapters.backends.kubernetes.settings import DeployedSettings
from driftgate_core.errors import BackendError
from driftgate_core.model.catalog import Order
from driftgate_core.model.plan import Action, Cause, Change, Plan
from driftgate_core.model.survey import Gap, Survey
from driftgate_core.model.symptom import Symptom
from driftgate_core.ports.backend import PlanResult, Prepared, Session
from driftgate_core.text import count


class ClusterSession:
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
        self.manual_managers = (*fields.MANUAL_MANAGERS, *self.deployers, *settings.hand_managers)
        self.scope = Scope(tuple(dict.fromkeys([cluster.default_namespace, *settings.namespaces])))
        self._reset()

    def _reset(self, drifted: Collection[Change] = ()) -> None:
        self.cluster.forget_kinds()
        self.lists = ListCache(self.cluster)
        reported = {
            change.address: [diff.path for diff in change.diffs if diff.before is not None]
            for change in drifted
        }
        self._classifier = DriftClassifier(
            self.cluster,
            self.lists,
            self.settings,
            self.manual_managers,
            self._provisions.security,
            reported,
        )
        self.comparer = Comparer(self.cluster, self._classifier.wanted)

    def session(self) -> Session:
        return Session(self.plan, plan_order=self.plan_order, locate=self.cluster.identity)

    async def declared(self) -> list[Json]:
        raise NotImplementedError

    def address(self, ref: Ref) -> str:
        return ref.address(self.cluster.default_namespace)

    def deployer(self, live: Sequence[Json]) -> str | None:
        return deployer_of(live)

    def version(self) -> object:
        """Return any other value that the plan's digest must cover."""
        return None

    async def plan(self, only: Sequence[str] = ()) -> PlanResult:
        earlier = [finding.subject for finding in await self._provisions.memory.open_findings()]
        drifted = [subject for subject in earlier if isinstance(subject, Change)]
        self._reset(drifted)
        result = await self.scan(
            only, drifted, [subject for subject in earlier if isinstance(subject, Symptom)]
        )
        memory = self._provisions.memory
        survey = await track_locations(result.survey, memory, lambda _: self.cluster.location)
        return replace(result, survey=survey)

    async def scan(
        self, only: Sequence[str], drifted: Sequence[Change], open_symptoms: Sequence[Symptom]
    ) -> PlanResult:
        """Compare the objects and read their health.

        `drifted` and `open_symptoms` are what earlier scans found.
        """
        declared = await resolve(self.cluster, await self.declared())
        if self.settings.watch:
            await watched.remember_objects(self._provisions.memory, declared.objects)
        found = await self.comparer.compare(declared)
        failures = [Gap.failure(self.address(ref), why) for ref, why in found.errors.items()]
        if failures and not found.seen:
            reasons = set(found.errors.values())
            for_all = len(failures) > 1 and len(reasons) == 1
            raise BackendError("\n".join(reasons if for_all else (gap.text for gap in failures)))
        asked = [write for write in found.writes if not only or self.address(write.ref) in only]
        writes = [
            write
            for write in found.writes
            if write in asked
            or (
                write.action is Action.CREATE
                and any(needs(other.ref, write.wanted or {}) for other in asked)
            )
        ]
        for write in writes:
            write.cause = Cause.OUTSIDE if self.already_deployed else write.cause
        deployer, draft = self.deployer(list(found.live.values())), Draft(writes, restorable=True)
        prepared = await self._prepare(draft, deployer, only=tuple(only)) if writes else None
        health = await self.health(declared, open_symptoms)
        gone, undeclared = await self._check_uncompared(drifted, found)
        left_out = [self.address(write.ref) for write in found.writes if write not in writes]
        survey = replace(
            health,
            plan=prepared.plan if prepared else None,
            seen=frozenset([*map(self.address, found.seen), *gone]),
            gaps=(
                *failures,
                *undeclared,
                *(Gap(f"{address}, which wasn't asked for", address) for address in left_out),
                *(Gap(self.cluster.redactor.text(text)) for text in self._gap_texts(found)),
                *health.gaps,
            ),
            complete=True,
            edits=authors.behind(
                {self.address(write.ref): write for write in writes},
                self.deployers,
                self.cluster.redactor,
                is_deployed=self.already_deployed,
            ),
        )
        return PlanResult(survey, prepared)

    def _gap_texts(self, found: Comparison) -> list[str]:
        outdated = [
            f"{count(pods, 'pod')} of {self.address(ref)}, kept on an earlier template"
            for ref, item in found.live.items()
            if (pods := rollout.outdated_pods(item))
        ]
        return [
            *sorted(outdated),
            *self._classifier.uncertain_fields.sentences(),
            *sorted(found.skipped),
        ]

    async def _check_uncompared(
        self, drifted: Sequence[Change], found: Comparison
    ) -> tuple[list[str], list[Gap]]:
        """Check the findings that weren't compared.

        Return the addresses whose object is gone, and gaps for the rest.
        """
        handled = set(map(self.address, (*found.seen, *found.errors)))
        gone, gaps = list[str](), list[Gap]()
        # A scan that compared nothing must not count as having covered anything.
        for change in drifted if found.seen else ():
            if change.address in handled or change.action is Action.CREATE:
                continue
            presence, _ = await lookup.find(self.cluster, change.address)
            if presence is Presence.GONE:
                gone.append(change.address)
            else:
                state = "is still there" if presence is Presence.THERE else "can't be read"
                text = f"{change.address}, which has left {self.source} and {state}"
                gaps.append(Gap(text, change.address))
        return gone, gaps

    async def health(self, declared: Declared, earlier: Sequence[Symptom]) -> Survey:
        """Return a survey of health only, which compares nothing."""
        reader = HealthReader(self.cluster, self.lists, self.settings, self.scope, declared.objects)
        health = await reader.read(earlier)
        return Survey(
            plan=None,
            seen=frozenset(),
            gaps=tuple(health.gaps),
            symptoms=tuple(
                replace(symptom, offer=self._offer_in_scope(ref, symptom.offer))
                if ref.namespace
                else symptom
                for ref, symptom in health.symptoms_found
            ),
            health_seen=frozenset(health.seen),
        )

    def _offer_in_scope(self, ref: Ref, offer: Order | None) -> Order | None:
        if offer is None or ref.namespace not in self.scope:
            return None
        alone = self.scope.names == (ref.namespace,)
        return replace(
            offer, args={k: v for k, v in offer.args.items() if k != "namespace" or not alone}
        )

    async def learn_secrets(self) -> Declared:
        """Teach the redactor the declared and live Secrets, and return the declared objects.

        This is for work that compares nothing, but may meet a copy of a secret.
        """
        declared = await resolve(self.cluster, await self.declared())
        for ref in (each for each in declared.objects if each.kind == "Secret"):
            with suppress(Denied):
                secrets.learn_from(self.cluster.redactor, await self.cluster.get(ref))
        return declared

    async def draft_for(self, order: Order) -> Draft:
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

    async def plan_order(self, order: Order) -> Prepared | None:
        self._reset()
        declared: dict[Ref, Json] = {}
        # A manifest that can't be read mustn't stand in the way of a restart.
        with suppress(BackendError):
            declared = (await self.learn_secrets()).objects
        draft = await self.draft_for(order)
        for write in draft.writes:
            if order.action == restore.ACTION and write.ref not in declared:
                self.scope.chosen(write.ref.namespace or self.cluster.default_namespace)
            if order.action in ENVELOPES and plans.loses_volumes(write):
                raise nothing_to_fix(
                    f"That deletes volumes of {self.address(write.ref)}, so do it by hand."
                )
        # The deployer's next apply would drop what it doesn't declare, and so undo or repeat this.
        undeclared = order.action == "restart" or any(
            edit.path == ("spec", "replicas")
            and dig(declared.get(write.ref), "spec", "replicas") is None
            for write in draft.writes
            for edit in write.edits
        )
        live = [write.live for write in draft.writes if write.live]
        deployer = None if undeclared else self.deployer(live)
        return await self._prepare(draft, deployer, order) if draft.writes else None

    async def _prepare(
        self,
        draft: Draft,
        deployer: str | None,
        order: Order | None = None,
        only: tuple[str, ...] = (),
    ) -> Prepared:
        writes, redactor, default_namespace = (
            draft.writes,
            self.cluster.redactor,
            self.cluster.default_namespace,
        )
        radius = await blast_radius.explore(writes, self.lists, default_namespace)
        envelope = ENVELOPES.get(order.action if order else "") or plans.envelope_of(writes, radius)
        revert_notes = list(draft.revert_notes)
        restorable = draft.restorable and any(restore.can_undo(write, redactor) for write in writes)
        if restorable and not order:
            created = any(write.action is Action.CREATE for write in writes)
            also = ", and deletes what it creates" if created else ""
            revert_notes.append(f"A revert puts back what this overwrites{also}.")
        if draft.restorable:
            revert_notes += plans.limits_of_revert(writes, redactor, default_namespace)
        if not revert_notes and not restorable:
            revert_notes.append("Delete by hand whatever this creates.")
        for write in filter(plans.loses_volumes, writes):
            write.notes.append("the volumes of the pods that go are DELETED")
        safe = [self.address(write.ref) for write in writes if not plans.loses_data(write)]
        identity = await self.cluster.identity()
        facts = [
            order and order.action,
            envelope.for_digest(),
            radius.dependents,
            draft.caution,
            draft.unchecked,
        ]
        plan = Plan(
            changes=tuple(
                plans.change_of(write, self.address(write.ref), redactor, self._provisions)
                for write in writes
            ),
            envelope=envelope,
            digest=self.digest(identity, self.version(), plans.digest_of(writes), facts),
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
        timeout = self.settings.rollout_timeout
        memory = self._provisions.memory if self.settings.watch else None
        return self.prepared(
            plan, Applier(self.cluster, identity, draft, deployer, timeout, self.digest, memory)
        )

    def prepared(self, plan: Plan, applier: Applier) -> Prepared:
        return Prepared(
            plan,
            apply=applier.apply,
            verify=applier.verify,
            snapshot=plan.current_values,
            ignore_rule=_ignore_rule,
        )

    def _which_cluster(self) -> str:
        """Return a sentence that names the cluster for the card, if the target doesn't name one."""
        settings, context = self.settings, self.cluster.context
        chosen = settings.context or settings.kubeconfig or not context
        return "" if chosen else f"The cluster is the current context, {context}."


def _ignore_rule(changes: Sequence[Change]) -> str:
    rules = [
        f"'{change.address} {diff.path.partition(' ')[0]}'"
        for change in changes
        for diff in change.diffs
    ]
    listed = ", ".join(dict.fromkeys(rules[:5]))
    return f"If something else owns these, add this to the target:\nignore = [{listed}]"
