"""The deployed revision of a release against the cluster, and going back to an earlier one."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends.helm import leftovers
from driftgate_adapters.backends.helm.program import Helm, Revision
from driftgate_adapters.backends.helm.settings import HelmSettings
from driftgate_adapters.backends.kubernetes import fields, settling
from driftgate_adapters.backends.kubernetes.actions import cannot
from driftgate_adapters.backends.kubernetes.applying import Applier
from driftgate_adapters.backends.kubernetes.catalog import HELM_ROLLBACK
from driftgate_adapters.backends.kubernetes.cluster import Cluster, connect
from driftgate_adapters.backends.kubernetes.compare import Comparer
from driftgate_adapters.backends.kubernetes.edits import Edit
from driftgate_adapters.backends.kubernetes.kubectl import Kubectl
from driftgate_adapters.backends.kubernetes.objects import CONTAINERS, MISSHAPEN, Json, Ref, dig
from driftgate_adapters.backends.kubernetes.plans import Draft
from driftgate_adapters.backends.kubernetes.session import ClusterSession
from driftgate_adapters.backends.kubernetes.writes import Write
from driftgate_core.errors import BackendError, Code, Refusal, Unsettled
from driftgate_core.model.catalog import Order
from driftgate_core.model.plan import Action, Cause, Change, Plan
from driftgate_core.model.proposal import Step
from driftgate_core.model.survey import Gap, Survey
from driftgate_core.model.symptom import Symptom
from driftgate_core.ports.backend import Journal, PlanResult, Prepared, Session, Settled
from driftgate_core.text import one_line, some

_WORKED = ("deployed", "superseded")
_HOLDS_DATA = (*CONTAINERS, "PersistentVolumeClaim", "PersistentVolume")


class HelmBackend:
    def __init__(self, settings: HelmSettings, provisions: Provisions) -> None:
        self._settings, self._provisions = settings, provisions

    @asynccontextmanager
    async def session(self) -> AsyncIterator[Session]:
        settings = self._settings
        kubectl = Kubectl(settings, self._provisions)
        async with connect(kubectl) as cluster:
            yield _Release(cluster, Helm(settings, kubectl), settings, self._provisions).session()


@dataclass(kw_only=True)
class _Rollback(Draft):
    # The revision that it goes back to.
    revision: int


class _Release(ClusterSession):
    tool, source, deployers = "Helm", "the release", ("helm",)
    already_deployed = True

    def __init__(
        self, cluster: Cluster, helm: Helm, settings: HelmSettings, provisions: Provisions
    ) -> None:
        super().__init__(cluster, settings, provisions)
        self._helm, self._stuck_after = helm, settings.stuck_after
        self._ref = Ref("v1", "Release", cluster.home, settings.release)
        self._history: list[Revision] = []
        self._server_side = False

    async def _look_up(self) -> Revision:
        self._history = await self._helm.history()
        latest = self._history[-1]
        age = datetime.now(UTC) - (latest.updated or datetime.now(UTC))
        if latest.status.startswith("pending") and age < self._stuck_after:
            raise BackendError(
                f"Helm is at work on the release ({latest.status}). Try again when it is done."
            )
        if latest.status.startswith("uninstall"):
            raise BackendError(f"The release is {latest.status}.")
        self._server_side = await self._helm.applies_server_side(latest.number)
        return latest

    def version(self) -> object:
        return self._history[-1].number

    def deployer(self, live: Sequence[Json]) -> str | None:
        return "helm" if self._server_side else None

    async def _objects(self, revision: int) -> list[Json]:
        """With the marks that Helm adds. It won't upgrade an object that lacks them."""
        marks = {
            "labels": {"app.kubernetes.io/managed-by": "Helm"},
            "annotations": {
                "meta.helm.sh/release-name": self._ref.name,
                "meta.helm.sh/release-namespace": self._ref.namespace,
            },
        }
        objects = await self._helm.objects(revision)
        for item in objects:
            # The comparison names such an object, and goes on with the others.
            with suppress(*MISSHAPEN):
                for key, added in marks.items():
                    item["metadata"][key] = {**(item["metadata"].get(key) or {}), **added}
        return objects

    async def declared(self) -> list[Json]:
        return await self._objects(self._history[-1].number)

    def _previous(self) -> int | None:
        return next(
            (it.number for it in reversed(self._history[:-1]) if it.status in _WORKED), None
        )

    async def look(
        self, only: Sequence[str], drifted: Sequence[Change], unwell: Sequence[Symptom]
    ) -> PlanResult:
        latest, release = await self._look_up(), self.address(self._ref)
        unwell = [symptom for symptom in unwell if symptom.about != release]
        if latest.status == "deployed":
            result = await super().look(only, drifted, unwell)
            survey, prepared = result.survey, result.prepared
            survey = replace(survey, gaps=(*survey.gaps, *await self._outside_the_manifest()))
        else:
            survey, prepared = await self._look_at_failed(latest, unwell), None
        return PlanResult(replace(survey, health_seen=survey.health_seen | {release}), prepared)

    async def _look_at_failed(self, latest: Revision, unwell: Sequence[Symptom]) -> Survey:
        """The cluster now holds some of each revision, so neither is the one to heal towards."""
        health = await self.health(await self.learn_secrets(), unwell)
        summary = "failed release" if latest.status == "failed" else "stuck release"
        evidence = (
            f"revision {latest.number} is {latest.status}: {self._helm.quote(latest.description)}"
        )
        offer = Order(HELM_ROLLBACK.name) if self._previous() else None
        own = Symptom(self.address(self._ref), summary, (one_line(evidence),), offer)
        return replace(
            health,
            seen=frozenset([own.about]),
            gaps=(*health.gaps, Gap(f"the objects of a {summary}", address="")),
            symptoms=(own, *(replace(symptom, offer=None) for symptom in health.symptoms)),
        )

    async def _outside_the_manifest(self) -> list[Gap]:
        """What the chart leaves in the cluster that Helm doesn't keep in step."""
        number, redactor = self._history[-1].number, self.cluster.redactor
        try:
            hooks = filter(leftovers.stays, await self._helm.objects(number, "hooks"))
            names = sorted({self.address(Ref.of(hook)) for hook in hooks})
            texts = [f"the release's hooks: {some(names, 3)}"] if names else []
        except BackendError:
            texts = ["the release's hooks, which can't be read"]
        if await leftovers.has_definitions(self.cluster, self._ref, number):
            texts.append("the definitions in the chart's crds folder")
        return [Gap(redactor.text(text)) for text in texts]

    def _within_reach(self, ref: Ref, offer: Order | None) -> Order | None:
        offer = super()._within_reach(ref, offer)
        if offer and offer.action == "undo-rollout" and self._previous():
            return Order(HELM_ROLLBACK.name)
        return offer

    async def plan_order(self, order: Order) -> Prepared | None:
        await self._look_up()
        return await super().plan_order(order)

    async def draft_for(self, order: Order) -> Draft:
        if order.action != HELM_ROLLBACK.name:
            return await super().draft_for(order)
        latest, known = self._history[-1], {each.number: each for each in self._history[:-1]}
        number = int(order.args.get("revision") or self._previous() or 0)
        if number not in known:
            kept = (
                f"It has {some([str(it) for it in reversed(known)], 10)}."
                if known
                else "It has none."
            )
            raise Refusal(
                Code.NOT_FOUND,
                f"The release has no such earlier revision. {kept}",
                field="revision",
            )
        moves = [Edit(("revision",), latest.number, number)]
        moves += [Edit(("chart",), latest.chart, known[number].chart)] * (
            latest.chart != known[number].chart
        )
        release = Write(self._ref, Action.UPDATE, None, None, moves, verb="roll back")
        hooks = [
            f"the hook {self.address(Ref.of(each))}"
            for each in await self._helm.objects(number, "hooks")
            if "rollback" in str(dig(each, "metadata", "annotations", "helm.sh/hook"))
        ]
        worked = latest.status == "deployed"
        way = "A revert goes" if worked else "helm-rollback can go"
        return _Rollback(
            [release, *await self._rollback_writes(number)],
            [f"{way} to revision {latest.number} again."],
            subject=self._ref.name,
            caution=f"Revision {number} was {known[number].status}."
            * (known[number].status not in _WORKED),
            unchecked=hooks,
            inverse=Order(HELM_ROLLBACK.name, {"revision": str(latest.number)}) if worked else None,
            revision=number,
        )

    async def _rollback_writes(self, number: int) -> list[Write]:
        """Helm overwrites whatever it declares, and leaves other clients' fields alone."""

        async def overwritten(live: Json, declared: Json, *, with_additions: bool = True) -> Json:
            return fields.wanted(
                live, declared, self.deployers if with_additions else (), replicas=True
            )

        comparer = Comparer(self.cluster, overwritten)
        then, now = (
            await comparer.placed(await self._objects(number)),
            await comparer.placed(await self.declared()),
        )
        found = await comparer.compare(then)
        for ref, why in (now.missed | found.missed).items():
            raise BackendError(f"{self.address(ref)}: {why}")
        writes, staying = found.writes, set(map(self.address, then.objects))
        for ref in (each for each in now.objects if self.address(each) not in staying):
            live = await self.cluster.get(ref)
            if live and dig(live, "metadata", "annotations", "helm.sh/resource-policy") != "keep":
                writes.append(
                    Write(ref, Action.DELETE, live, None, notes=["that revision didn't have it"])
                )
        for write in writes:
            write.cause = Cause.ORDERED
            if write.action is Action.REPLACE:
                raise cannot(
                    f"Helm would fail: {self.address(write.ref)} can't be changed in place."
                )
            if write.action is Action.DELETE and write.ref.kind in _HOLDS_DATA:
                raise cannot(
                    f"That would delete {self.address(write.ref)} and its data, so do it by hand."
                )
        return writes

    def prepared(self, plan: Plan, applier: Applier) -> Prepared:
        run = _HelmApplier(self._helm, self._ref, self._history[-1], applier)
        return replace(super().prepared(plan, applier), apply=run.apply, verify=run.verify)


@dataclass(frozen=True)
class _HelmApplier:
    """Applies one plan: a rollback through Helm, and anything else straight to the cluster."""

    helm: Helm
    release: Ref
    # The release's latest revision when the plan was made.
    checked: Revision
    direct: Applier

    async def apply(self, journal: Journal) -> None:
        if (await self.helm.history())[-1] != self.checked:
            raise BackendError(
                "Nothing was changed: the release moved on after it was checked. Scan again."
            )
        draft = self.direct.draft
        if not isinstance(draft, _Rollback):
            await self.direct.apply(journal)
            return
        addresses = [write.ref.address(self.direct.cluster.home) for write in draft.writes]
        for address in addresses:
            journal.step(address, Step.STARTED)
        journal.output(await self.helm.roll_back(draft.revision))
        for address in addresses:
            journal.step(address, Step.DONE)
        if draft.inverse:
            journal.undo_with(draft.inverse)

    async def verify(self) -> Settled:
        direct = self.direct
        if not isinstance(direct.draft, _Rollback):
            return await direct.verify()
        # The release itself is no object to wait for.
        objects = [write for write in direct.draft.writes if write.ref != self.release]
        await settling.wait_for(direct.cluster, objects, direct.patience)
        latest, expected = (await self.helm.history())[-1], self.checked.number + 1
        if latest.number != expected:
            raise Unsettled(f"The release is at revision {latest.number}, not at {expected}.")
        if latest.status != "deployed":
            raise Unsettled(f"The release is {latest.status}.")
        return Settled()
