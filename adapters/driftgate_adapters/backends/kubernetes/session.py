"""Planning against a cluster, for manifests and for Helm releases alike."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace

from driftgate_adapters.backends._shared.locations import track_locations
from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends.kubernetes import (
    authors,
    coverage,
    fields,
    plans,
    secrets,
    watched,
)
from driftgate_adapters.backends.kubernetes.applying import Applier
from driftgate_adapters.backends.kubernetes.cluster import Cluster, Denied
from driftgate_adapters.backends.kubernetes.compare import (
    Comparer,
    Comparison,
    Declared,
    Scanning,
    deployer_of,
    needs,
    resolve,
)
from driftgate_adapters.backends.kubernetes.drift import DriftClassifier
from driftgate_adapters.backends.kubernetes.estimates import Estimator
from driftgate_adapters.backends.kubernetes.health import HealthReader
from driftgate_adapters.backends.kubernetes.list_cache import ListCache
from driftgate_adapters.backends.kubernetes.objects import Json, Ref
from driftgate_adapters.backends.kubernetes.orders import Orders, sets_undeclared
from driftgate_adapters.backends.kubernetes.orphans.result import Orphans
from driftgate_adapters.backends.kubernetes.planner import Planner, ignore_rule
from driftgate_adapters.backends.kubernetes.plans import Draft
from driftgate_adapters.backends.kubernetes.scope import Scope
from driftgate_adapters.backends.kubernetes.settings import DeployedSettings
from driftgate_adapters.backends.kubernetes.writes import Write
from driftgate_adapters.process.signals import suppress_refusal
from driftgate_core.model.catalog import Order
from driftgate_core.model.plan import Action, Cause, Change, Plan
from driftgate_core.model.survey import Gap, Survey
from driftgate_core.model.symptom import Symptom
from driftgate_core.ports.backend import PlanResult, Prepared, Session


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
        self.scope = Scope.of(cluster.default_namespace, settings.namespaces)
        # By address, all that the last scan found different, whether or not a fix can mend it.
        self.drift: dict[str, Write] = {}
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

    async def resolved(self) -> Declared:
        return await resolve(self.cluster, await self.declared(), by_helm="helm" in self.deployers)

    def address(self, ref: Ref) -> str:
        return self.cluster.address(ref)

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
        declared = await self.resolved()
        scanning = Scanning(Estimator(self._classifier), bool(self.settings.observe_only()))
        found = await Comparer(self.cluster, self._classifier.wanted, scanning).compare(declared)
        orphans = await self.orphans(declared, found, drifted)
        drifted = orphans.others_among(self.cluster, drifted)
        if self.settings.watch:
            await self._remember_for_watch(declared, orphans.refs)
        failures = coverage.failures(self.cluster, declared, found)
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
        for write in (*writes, *found.blocked):
            write.cause = Cause.OUTSIDE if self.already_deployed else write.cause
        self.drift = {
            self.address(write.ref): write for write in plans.whole(writes, found.blocked)
        }
        deployer = self.deployer(list(found.live.values()))
        draft = Draft(writes, caution=plans.partial_caution(writes, found.blocked), restorable=True)
        draft = orphans.added_to_draft(self.cluster, draft, only)
        prepared = await self._prepare(draft, deployer, only=tuple(only)) if draft.writes else None
        health = await self.health(declared, open_symptoms)
        gone, undeclared = await coverage.check_uncompared(
            self.cluster, drifted, declared, found, self.source
        )
        left_out = [self.address(write.ref) for write in found.writes if write not in writes]
        survey = replace(
            health,
            plan=prepared.plan if prepared else None,
            unmanaged=tuple(
                plans.blocked_change(
                    write, self.address(write.ref), self.cluster.redactor, self._provisions
                )
                for write in found.blocked
            ),
            seen=frozenset([*map(self.address, found.seen), *gone]),
            gaps=(
                *failures,
                *undeclared,
                *(Gap(f"{address}, which wasn't asked for", address) for address in left_out),
                *coverage.gaps_of(self.cluster, declared, found, self._classifier.uncertain_fields),
                *health.gaps,
            ),
            complete=declared.is_complete,
            edits=authors.behind(
                self.drift,
                self.deployers,
                self.cluster.redactor,
                is_deployed=self.already_deployed,
            ),
        )
        return PlanResult(orphans.added_to_survey(self.cluster, survey, only), prepared)

    async def orphans(
        self, declared: Declared, found: Comparison, drifted: Sequence[Change]
    ) -> Orphans:
        """Return what is still there of the objects that were once declared."""
        return Orphans()

    async def _remember_for_watch(self, declared: Declared, orphans: Collection[Ref]) -> None:
        memory, refs = self._provisions.memory, {*declared.objects, *orphans}
        if not declared.is_complete:
            refs |= watched.objects(await memory.recall())
        await watched.remember_objects(memory, refs)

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
        declared = await self.resolved()
        for ref in (each for each in declared.objects if each.kind == "Secret"):
            with suppress(Denied):
                secrets.learn_from(self.cluster.redactor, await self.cluster.get(ref))
        return declared

    async def draft_for(self, order: Order) -> Draft:
        return await self._orders().draft(order)

    def _orders(self) -> Orders:
        return Orders(
            self.cluster, self.lists, self.comparer, self.scope, self.settings, self.digest
        )

    async def plan_order(self, order: Order) -> Prepared | None:
        self._reset()
        declared: dict[Ref, Json] = {}
        # A manifest that can't be read mustn't stand in the way of a restart.
        with suppress_refusal():
            declared = (await self.learn_secrets()).objects
        draft = await self.draft_for(order)
        self._orders().check(order, draft, declared)
        live = [write.live for write in draft.writes if write.live]
        deployer = None if sets_undeclared(order, draft, declared) else self.deployer(live)
        return await self._prepare(draft, deployer, order) if draft.writes else None

    async def _prepare(
        self,
        draft: Draft,
        deployer: str | None,
        order: Order | None = None,
        only: tuple[str, ...] = (),
    ) -> Prepared:
        identity = await self.cluster.identity()
        planner = Planner(
            self.cluster, self.lists, self.settings, self._provisions, self.tool, self.source
        )
        plan = await planner.plan(draft, identity, self.version(), order, only)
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
            ignore_rule=ignore_rule,
        )
