"""The deployed revision of a release against the cluster, and going back to an earlier one."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from datetime import UTC, datetime

from driftgate_adapters.infra.helm.program import Helm, Revision
from driftgate_adapters.infra.helm.settings import HelmSettings
from driftgate_adapters.infra.kubernetes.actions import cannot
from driftgate_adapters.infra.kubernetes.catalog import HELM_ROLLBACK
from driftgate_adapters.infra.kubernetes.cluster import Cluster, connect
from driftgate_adapters.infra.kubernetes.compare import Comparer
from driftgate_adapters.infra.kubernetes.edits import Edit
from driftgate_adapters.infra.kubernetes.kubectl import Kubectl
from driftgate_adapters.infra.kubernetes.objects import CONTAINERS, Json, Ref, dig
from driftgate_adapters.infra.kubernetes.plans import Draft
from driftgate_adapters.infra.kubernetes.session import ClusterSession
from driftgate_adapters.infra.kubernetes.writes import Write
from driftgate_adapters.infra.settings import Provisions
from driftgate_core.errors import BackendError, Code, Refusal, Unsettled
from driftgate_core.model.catalog import Order
from driftgate_core.model.plan import Action, Cause, Plan
from driftgate_core.model.proposal import Step
from driftgate_core.model.survey import Gap, Survey
from driftgate_core.model.symptom import Symptom
from driftgate_core.ports import Journal, Session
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
            yield _Release(cluster, Helm(settings, kubectl), settings, self._provisions)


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
        # The revision that the last plan goes back to, if it is a rollback.
        self._back_to: int | None = None

    async def _look_up(self) -> Revision:
        self._history, self._back_to = await self._helm.history(), None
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
            for key, added in marks.items():
                item["metadata"][key] = {**(item["metadata"].get(key) or {}), **added}
        return objects

    async def declared(self) -> list[Json]:
        return await self._objects(self._history[-1].number)

    def _previous(self) -> int | None:
        return next(
            (it.number for it in reversed(self._history[:-1]) if it.status in _WORKED), None
        )

    async def plan(self, only: Sequence[str] = ()) -> Survey:
        latest = await self._look_up()
        if latest.status == "deployed":
            return await super().plan(only)
        # The cluster now holds some of each revision, so neither is the one to heal towards.
        self._start_afresh()
        declared = await self.learn_secrets()
        summary = "failed release" if latest.status == "failed" else "stuck release"
        evidence = (
            f"revision {latest.number} is {latest.status}: {self._helm.quote(latest.description)}"
        )
        offer = Order(HELM_ROLLBACK.name) if self._previous() else None
        own = Symptom(self.address(self._ref), summary, (one_line(evidence),), offer)
        others = [replace(it, offer=None) for it in await self.symptoms(declared)]
        gap = Gap(f"the objects of a {summary}", address="")
        return Survey(None, frozenset([own.about]), gaps=(gap,), symptoms=(own, *others))

    def _within_reach(self, ref: Ref, offer: Order | None) -> Order | None:
        offer = super()._within_reach(ref, offer)
        if offer and offer.action == "undo-rollout" and self._previous():
            return Order(HELM_ROLLBACK.name)
        return offer

    async def prepare(self, order: Order) -> Plan | None:
        await self._look_up()
        return await super().prepare(order)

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
        self._back_to, worked = number, latest.status == "deployed"
        way = "A revert goes" if worked else "helm-rollback can go"
        return Draft(
            [release, *await self._rollback_writes(number)],
            [f"{way} to revision {latest.number} again."],
            subject=self._ref.name,
            caution=f"Revision {number} was {known[number].status}."
            * (known[number].status not in _WORKED),
            unchecked=hooks,
            inverse=Order(HELM_ROLLBACK.name, {"revision": str(latest.number)}) if worked else None,
        )

    async def _rollback_writes(self, number: int) -> list[Write]:
        """Helm overwrites whatever it declares, and leaves other clients' fields alone."""
        comparer = Comparer(
            self.cluster, self.around, self.settings, self.deployers, overwrites=True
        )
        then, now = (
            await comparer.placed(await self._objects(number)),
            await comparer.placed(await self.declared()),
        )
        found = await comparer.compare(then)
        for ref, why in found.missed.items():
            raise BackendError(f"{self.address(ref)}: {why}")
        writes, staying = found.writes, set(map(self.address, then))
        for ref in (each for each in now if self.address(each) not in staying):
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

    async def apply(self, journal: Journal) -> None:
        if (await self._helm.history())[-1] != self._history[-1]:
            raise BackendError(
                "Nothing was changed: the release moved on after it was checked. Scan again."
            )
        if self._back_to is None or self.draft is None:
            return await super().apply(journal)
        addresses = [self.address(write.ref) for write in self.draft.writes]
        for address in addresses:
            journal.step(address, Step.STARTED)
        journal.output(await self._helm.roll_back(self._back_to))
        for address in addresses:
            journal.step(address, Step.DONE)
        if self.draft.inverse:
            journal.undo_with(self.draft.inverse)
        # The release itself is no object to wait for.
        del self.draft.writes[0]
        return None

    async def settle(self) -> None:
        await super().settle()
        if self._back_to and (status := (await self._helm.history())[-1].status) != "deployed":
            raise Unsettled(f"The release is {status}.")
