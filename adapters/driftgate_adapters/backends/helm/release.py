"""Comparing a release's deployed revision with the cluster, and planning rollbacks."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends.helm import leftovers
from driftgate_adapters.backends.helm.applying import HelmApplier, Rollback
from driftgate_adapters.backends.helm.program import Helm, NoRelease, Revision
from driftgate_adapters.backends.helm.settings import HelmSettings
from driftgate_adapters.backends.kubernetes import fields
from driftgate_adapters.backends.kubernetes.actions import nothing_to_fix
from driftgate_adapters.backends.kubernetes.applying import Applier
from driftgate_adapters.backends.kubernetes.catalog import HELM_ROLLBACK
from driftgate_adapters.backends.kubernetes.cluster import Cluster
from driftgate_adapters.backends.kubernetes.compare import Comparer, Declared, resolve
from driftgate_adapters.backends.kubernetes.edits import Edit
from driftgate_adapters.backends.kubernetes.objects import (
    KINDS_WITH_DATA,
    SHAPE_ERRORS,
    Json,
    Ref,
)
from driftgate_adapters.backends.kubernetes.plans import Draft
from driftgate_adapters.backends.kubernetes.session import ClusterSession
from driftgate_adapters.backends.kubernetes.writes import Write
from driftgate_core.errors import BackendError, Code, Refusal
from driftgate_core.model.catalog import Order
from driftgate_core.model.plan import Action, Cause, Change, Plan
from driftgate_core.model.survey import Gap, Survey
from driftgate_core.model.symptom import Symptom
from driftgate_core.ports.backend import PlanResult, Prepared
from driftgate_core.text import duration, one_line, some

_SUCCEEDED = ("deployed", "superseded")


class ReleaseSession(ClusterSession):
    tool, source, deployers = "Helm", "the release", ("helm",)
    already_deployed = True

    def __init__(
        self, cluster: Cluster, helm: Helm, settings: HelmSettings, provisions: Provisions
    ) -> None:
        super().__init__(cluster, settings, provisions)
        self._helm, self._stuck_after = helm, settings.stuck_after
        self._ref = Ref("v1", "Release", cluster.default_namespace, settings.release)
        self._history: list[Revision] = []
        self._server_side = False

    async def _load_history(self) -> Revision:
        self._history = await self._helm.history()
        latest = self._history[-1]
        age = datetime.now(UTC) - (latest.updated or datetime.now(UTC))
        if latest.status.startswith("pending") and age < self._stuck_after:
            raise BackendError(
                f"Helm is still changing the release ({latest.status}). Try again when it is done. "
                f"After {duration(self._stuck_after)} it counts as stuck. If Helm was killed, "
                "lower the target's stuck_after to get a rollback sooner."
            )
        if latest.status.startswith("uninstall"):
            error = NoRelease if latest.status == "uninstalled" else BackendError
            raise error(f"The release is {latest.status}.")
        self._server_side = await self._helm.applies_server_side(latest.number)
        return latest

    def version(self) -> object:
        return self._history[-1].number if self._history else 0

    def deployer(self, live: Sequence[Json]) -> str | None:
        return "helm" if self._server_side else None

    async def _objects(self, revision: int) -> list[Json]:
        return self._as_installed(await self._helm.objects(revision))

    def _as_installed(self, rendered: Iterable[Json]) -> list[Json]:
        """Return the objects with the labels and annotations that Helm adds.

        Helm won't upgrade an object that lacks them.
        """
        helm_metadata = {
            "labels": {"app.kubernetes.io/managed-by": "Helm"},
            "annotations": {
                "meta.helm.sh/release-name": self._ref.name,
                "meta.helm.sh/release-namespace": self._ref.namespace,
            },
        }
        objects = copy.deepcopy(list(rendered))
        for item in objects:
            # The comparison names such an object, and goes on with the others.
            with suppress(*SHAPE_ERRORS):
                for key, added in helm_metadata.items():
                    item["metadata"][key] = {**(item["metadata"].get(key) or {}), **added}
        return objects

    async def declared(self) -> list[Json]:
        return await self._objects(self._history[-1].number)

    def _previous(self) -> int | None:
        return next(
            (
                revision.number
                for revision in reversed(self._history[:-1])
                if revision.status in _SUCCEEDED
            ),
            None,
        )

    def _way_out(self) -> int | None:
        """Return the revision for a rollback that names none.

        A first install that got stuck has no earlier one, but can be rolled back to itself.
        """
        latest = self._history[-1]
        return self._previous() or (latest.number if latest.status.startswith("pending") else None)

    async def scan(
        self, only: Sequence[str], drifted: Sequence[Change], open_symptoms: Sequence[Symptom]
    ) -> PlanResult:
        latest, release = await self._load_history(), self.address(self._ref)
        open_symptoms = [symptom for symptom in open_symptoms if symptom.about != release]
        if latest.status == "deployed":
            result = await super().scan(only, drifted, open_symptoms)
            survey, prepared = result.survey, result.prepared
            has_crds = await leftovers.has_crds(self.cluster, self._ref, latest.number)
            outside = await self._outside_the_manifest(has_crds=has_crds)
            survey = replace(survey, gaps=(*survey.gaps, *outside))
        else:
            survey, prepared = await self._scan_failed(latest, open_symptoms), None
        return PlanResult(replace(survey, health_seen=survey.health_seen | {release}), prepared)

    async def _scan_failed(self, latest: Revision, open_symptoms: Sequence[Symptom]) -> Survey:
        """Report a failed or stuck release as a symptom, without comparing its objects.

        The cluster has objects of two revisions, so a fix can't aim for either.
        """
        health = await self.health(await self.learn_secrets(), open_symptoms)
        summary = "failed release" if latest.status == "failed" else "stuck release"
        evidence = (
            f"revision {latest.number} is {latest.status}: {self._helm.quote(latest.description)}"
        )
        number = self._way_out()
        offer = Order(HELM_ROLLBACK.name) if number else None
        lines = [one_line(evidence)]
        if latest.status != "failed":
            lines.append(
                "Helm refuses every upgrade until this ends. If no Helm is still at work on it, "
                f"the way out is a rollback to revision {number}."
            )
        own = Symptom(self.address(self._ref), summary, tuple(lines), offer)
        return replace(
            health,
            seen=frozenset([own.about]),
            gaps=(*health.gaps, Gap(f"the objects of a {summary}", address="")),
            symptoms=(own, *(replace(symptom, offer=None) for symptom in health.symptoms)),
        )

    async def _outside_the_manifest(
        self, hooks: Sequence[Json] | None = None, *, has_crds: bool
    ) -> list[Gap]:
        """Return gaps for what the chart installs outside the release's manifest."""
        number, redactor = self._history[-1].number, self.cluster.redactor
        try:
            hooks = await self._helm.objects(number, "hooks") if hooks is None else hooks
            staying = filter(leftovers.stays_in_cluster, hooks)
            names = sorted({self.address(Ref.of(hook)) for hook in staying})
            texts = [f"the release's hooks: {some(names, 3)}"] if names else []
        except BackendError:
            texts = ["the release's hooks, which can't be read"]
        if has_crds:
            texts.append(leftovers.CRDS)
        return [Gap(redactor.text(text)) for text in texts]

    def _offer_in_scope(self, ref: Ref, offer: Order | None) -> Order | None:
        offer = super()._offer_in_scope(ref, offer)
        if offer and offer.action == "undo-rollout" and self._previous():
            return Order(HELM_ROLLBACK.name)
        return offer

    async def plan_order(self, order: Order) -> Prepared | None:
        await self._load_history()
        return await super().plan_order(order)

    async def draft_for(self, order: Order) -> Draft:
        if order.action != HELM_ROLLBACK.name:
            return await super().draft_for(order)
        latest, known = self._history[-1], {each.number: each for each in self._history[:-1]}
        if self._way_out() == latest.number:
            known[latest.number] = latest
        number = int(order.args.get("revision") or self._way_out() or 0)
        if number not in known:
            kept = (
                f"It has {some([str(earlier) for earlier in reversed(known)], 10)}."
                if known
                else "It has none."
            )
            raise Refusal(
                Code.NOT_FOUND,
                f"The release has no such earlier revision. {kept}",
                field="revision",
            )
        release_edits = [Edit(("revision",), latest.number, number)]
        if latest.chart != known[number].chart:
            release_edits.append(Edit(("chart",), latest.chart, known[number].chart))
        release = Write(self._ref, Action.UPDATE, None, None, release_edits, verb="roll back")
        hooks = [
            f"the hook {self.address(Ref.of(hook))}"
            for hook in await self._helm.objects(number, "hooks")
            if leftovers.runs(hook, "rollback")
        ]
        worked = latest.status == "deployed"
        status = known[number].status
        lead = "A revert goes" if worked else "helm-rollback can go"
        caution = "" if status in _SUCCEEDED else f"The status of revision {number} is {status}."
        if number == latest.number:
            caution += " This applies its objects again, but doesn't run its install hooks."
        old = await resolve(self.cluster, await self._objects(number), by_helm=True)
        return Rollback(
            [release, *await self._rollback_writes(old)],
            [f"{lead} to revision {latest.number} again."],
            subject=self._ref.name,
            caution=caution,
            unchecked=hooks,
            inverse=Order(HELM_ROLLBACK.name, {"revision": str(latest.number)}) if worked else None,
            declared=old.objects,
            revision=number,
        )

    async def _rollback_writes(self, old: Declared) -> list[Write]:
        """Return the writes that a rollback to a revision with these objects would make.

        Helm overwrites whatever it declares, and leaves other clients' fields alone.
        """

        async def overwritten(live: Json, declared: Json, *, with_additions: bool = True) -> Json:
            return fields.wanted(
                live, declared, self.deployers if with_additions else (), replicas=True
            )

        comparer = Comparer(self.cluster, overwritten)
        current = await self.resolved()
        found = await comparer.compare(old)
        for ref, why in (current.errors | found.errors).items():
            raise BackendError(f"{self.address(ref)}: {why}")
        writes, staying = found.writes, set(map(self.address, old.objects))
        for ref in (each for each in current.objects if self.address(each) not in staying):
            live = await self.cluster.get(ref)
            if live and not leftovers.is_kept(live):
                writes.append(
                    Write(ref, Action.DELETE, live, None, notes=["that revision didn't have it"])
                )
        for write in writes:
            write.cause = Cause.ORDERED
            if write.action is Action.REPLACE:
                raise nothing_to_fix(
                    f"Helm would fail: {self.address(write.ref)} can't be changed in place."
                )
            if write.action is Action.DELETE and write.ref.kind in KINDS_WITH_DATA:
                raise nothing_to_fix(
                    f"That would delete {self.address(write.ref)} and its data, so do it by hand."
                )
        return writes

    async def _last_working(self) -> Mapping[Ref, Json]:
        worked = [each.number for each in self._history if each.status in _SUCCEEDED]
        if not worked:
            return {}
        return (await resolve(self.cluster, await self._objects(worked[-1]), by_helm=True)).objects

    def prepared(self, plan: Plan, applier: Applier) -> Prepared:
        latest = self._history[-1] if self._history else None
        run = HelmApplier(
            self._helm, self._ref, latest, applier, self.deployer(()), self._last_working
        )
        return replace(super().prepared(plan, applier), apply=run.apply, verify=run.verify)
