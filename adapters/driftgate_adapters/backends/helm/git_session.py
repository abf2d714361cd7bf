"""Comparing git with a release and with the cluster, and planning the upgrade that mends both."""

from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import replace

from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends.helm import leftovers, origin
from driftgate_adapters.backends.helm.applying import Upgrade
from driftgate_adapters.backends.helm.chart import Source, source_copy
from driftgate_adapters.backends.helm.difference import Difference, Renderer, difference
from driftgate_adapters.backends.helm.program import Helm, NoRelease, Revision
from driftgate_adapters.backends.helm.release import ReleaseSession
from driftgate_adapters.backends.helm.settings import HelmSettings
from driftgate_adapters.backends.helm.upgrade import LIVE_DRIFT, Preview
from driftgate_adapters.backends.kubernetes import plans
from driftgate_adapters.backends.kubernetes.catalog import HELM_ROLLBACK
from driftgate_adapters.backends.kubernetes.cluster import Cluster
from driftgate_adapters.backends.kubernetes.compare import Declared, resolve
from driftgate_adapters.backends.kubernetes.objects import KINDS_WITH_DATA, Json
from driftgate_adapters.backends.kubernetes.session import ClusterSession
from driftgate_adapters.backends.kubernetes.writes import Write
from driftgate_core.model.catalog import Order
from driftgate_core.model.envelope import Reversibility
from driftgate_core.model.patch import Rewrite
from driftgate_core.model.plan import Action, Change, Plan
from driftgate_core.model.survey import Gap, Survey
from driftgate_core.model.symptom import Symptom
from driftgate_core.ports.backend import PlanResult, Prepared, Session
from driftgate_core.text import one_line, some


class GitSession(ReleaseSession):
    def __init__(
        self,
        cluster: Cluster,
        helm: Helm,
        settings: HelmSettings,
        provisions: Provisions,
        copies: AsyncExitStack,
    ) -> None:
        super().__init__(cluster, helm, settings, provisions)
        self._helm_settings, self._copies = settings, copies
        # What git says, during a scan. Orders go by the release's record, and need no chart.
        self._from_git: list[Json] | None = None
        # By address, what the last scan's upgrade changes, whether or not it could be offered.
        self._upgrade_writes: dict[str, Write] = {}
        self._renderer = Renderer(helm, cluster)

    async def declared(self) -> list[Json]:
        return await super().declared() if self._from_git is None else self._from_git

    async def plan_order(self, order: Order) -> Prepared | None:
        self._from_git, self.source = None, ReleaseSession.source
        return await super().plan_order(order)

    def session(self) -> Session:
        return replace(super().session(), rewrite=self._rewrite)

    async def _rewrite(self, addresses: Sequence[str]) -> Rewrite:
        from driftgate_adapters.backends.helm import accept

        return await accept.rewrite(
            self._upgrade_writes or self.drift,
            addresses,
            helm=self._helm,
            settings=self._helm_settings,
            cluster=self.cluster,
            release=self.address(self._ref),
            revision=self._history[-1].number if self._history else None,
        )

    async def resolved(self) -> Declared:
        return await resolve(self.cluster, await self.declared(), by_helm=True)

    async def scan(
        self, only: Sequence[str], drifted: Sequence[Change], open_symptoms: Sequence[Symptom]
    ) -> PlanResult:
        self._from_git, self._history, self._upgrade_writes, latest = None, [], {}, None
        with suppress(NoRelease):
            latest = await self._load_history()
        if latest and latest.status != "deployed" and self._way_out():
            return await super().scan(only, drifted, open_symptoms)
        source = await self._copies.enter_async_context(
            source_copy(self._helm, self._helm_settings, self.cluster.redactor)
        )
        renderings = await self._renderer.renderings(source, latest)
        found = await difference(self.cluster, source, renderings, self.digest)
        self._from_git, self.source = self._as_installed(found.objects), "git"
        release = self.address(self._ref)
        drifted = [change for change in drifted if change.address != release]
        symptoms = [symptom for symptom in open_symptoms if symptom.about != release]
        # A first install that failed has nothing to go back to, so an upgrade is its way out.
        if found.agrees and latest and latest.status == "deployed":
            await origin.note_agreement(self._provisions.memory, *found.digests)
            result = await self._scan_objects(only, drifted, symptoms, is_deployed=True)
        elif only and {release, *found.desired.differing}.isdisjoint(only):
            result = await self._scan_objects(only, drifted, symptoms, is_deployed=True)
            gaps = (*result.survey.gaps, Gap(f"{release}, which wasn't asked for", release))
            result = replace(result, survey=replace(result.survey, gaps=gaps))
        else:
            result = await self._scan_objects((), drifted, symptoms, is_deployed=False)
            result = await self._with_upgrade(result.survey, source, found, latest, only)
        survey = replace(
            result.survey,
            seen=result.survey.seen | {release},
            health_seen=result.survey.health_seen | {release},
            gaps=(*result.survey.gaps, *await self._gaps(source, found)),
        )
        return replace(result, survey=survey)

    async def _scan_objects(
        self,
        only: Sequence[str],
        drifted: Sequence[Change],
        symptoms: Sequence[Symptom],
        *,
        is_deployed: bool,
    ) -> PlanResult:
        """Compare git's objects with the cluster. The plan writes straight to the cluster."""
        self.already_deployed = is_deployed
        result = await ClusterSession.scan(self, only, drifted, symptoms)
        if not (is_deployed and result.prepared):
            return result
        plan = result.prepared.plan
        noted = (_with_note(change, LIVE_DRIFT) for change in plan.changes)
        return _with_plan(result.survey, result.prepared, replace(plan, changes=tuple(noted)))

    async def _gaps(self, source: Source, found: Difference) -> list[Gap]:
        gaps = []
        if found.recorded:
            gaps = await self._outside_the_manifest(found.recorded.hooks, has_crds=source.has_crds)
        if changed := found.desired.changed_secrets:
            text = f"the generated values of {some(changed, 3)}, changed since the release and kept"
            gaps.append(Gap(self.cluster.redactor.text(text)))
        return gaps

    async def _with_upgrade(
        self,
        survey: Survey,
        source: Source,
        found: Difference,
        latest: Revision | None,
        only: Sequence[str],
    ) -> PlanResult:
        """Return a survey of the objects, with an upgrade in place of its plan."""
        cause = await origin.cause_of_difference(self._provisions.memory, *found.digests)
        preview = Preview(self.cluster, self._ref, found.git, found.recorded, found.desired, cause)
        writes, staying = await preview.writes(list(self.drift.values()))
        if latest and latest.status == "failed":
            writes[0].notes = [f"its install failed: {self._helm.quote(latest.description)}"]
        addresses = [self.address(write.ref) for write in writes]
        self._upgrade_writes = dict(zip(addresses, writes, strict=True))
        gaps = tuple(gap for gap in survey.gaps if gap.failed or gap.address not in addresses)
        survey = replace(survey, seen=survey.seen.union(addresses), gaps=gaps)
        if obstacle := self._obstacle(survey, writes, found):
            return await self._without_upgrade(survey, writes, found, obstacle)
        emptied = await preview.emptied_by_hooks()
        lost = [*(self.address(write.ref) for write in writes if _loses_data(write)), *emptied]
        draft = await self._upgrade(preview, writes, source, found, latest, lost)
        cautions = [await preview.also_overwritten(draft.declared, self._classifier.wanted)]
        if only and (unasked := [each for each in addresses if each not in only]):
            cautions.insert(
                0,
                f"An upgrade is all or nothing, so this also changes {some(unasked, 3)}, "
                "even if muted or not asked for.",
            )
        if emptied:
            cautions.append(f"Helm DELETES {some(emptied, 3)} and makes it anew, as it is a hook.")
        if latest and (new := found.desired.new_secrets):
            cautions.append(f"The chart generates new values for {some(new, 3)}.")
        draft.caution = self.cluster.redactor.text(" ".join(filter(None, cautions)))
        if staying:
            draft.remark = f"Helm keeps {some(staying, 3)}, by its resource policy."
        prepared = await self._prepare(draft, None, only=tuple(only))
        return _with_plan(survey, prepared, self._as_upgrade(prepared.plan, draft, found, lost))

    async def _without_upgrade(
        self, survey: Survey, writes: Sequence[Write], found: Difference, obstacle: str
    ) -> PlanResult:
        """Report what needs the upgrade, and plan a fix for the drift that doesn't."""
        redactor, needs_upgrade = self.cluster.redactor, found.desired.differing
        release, *objects = writes
        release.notes.append(f"no upgrade is offered: {obstacle}")
        blocked = {change.address for change in survey.unmanaged}
        by_address = {self.address(write.ref): write for write in objects}
        rest = [each for each in by_address if each not in needs_upgrade | blocked]
        unmanaged = tuple(
            plans.blocked_change(write, self.address(write.ref), redactor, self._provisions)
            for write in writes
            if self.address(write.ref) not in rest
        )
        survey = replace(survey, plan=None, unmanaged=unmanaged)
        fix = (await self._scan_objects(rest, (), (), is_deployed=True)).prepared if rest else None
        return _with_plan(survey, fix, fix.plan) if fix else PlanResult(survey)

    def _obstacle(self, survey: Survey, writes: Sequence[Write], found: Difference) -> str:
        """Return why no upgrade can be offered, with the way forward. Empty if one can."""
        if rotation := found.desired.would_rotate:
            return f"{rotation}. Set the value in a values file, or upgrade by hand"
        fixed = [self.address(write.ref) for write in writes if write.action is Action.REPLACE]
        if fixed:
            return (
                f"Helm can't change {some(fixed, 3)} in place. Undo that change, or delete the "
                "object by hand and scan again"
            )
        if refused := [change.address for change in survey.unmanaged]:
            return f"the server would refuse {some(refused, 3)}. Settle that first"
        unplanned = [gap.address or gap.text for gap in survey.gaps if gap.failed]
        return f"{some(unplanned, 3)} can't be previewed. Correct that first" if unplanned else ""

    async def _upgrade(
        self,
        preview: Preview,
        writes: list[Write],
        source: Source,
        found: Difference,
        latest: Revision | None,
        lost: Sequence[str],
    ) -> Upgrade:
        unchecked, inverse = [f"the hook {address}" for address in preview.hooks()], None
        notes = ["There is no working revision to go back to. To undo this, run helm uninstall."]
        if latest and latest.status == "deployed":
            inverse = Order(HELM_ROLLBACK.name, {"revision": str(latest.number)})
            notes = [f"A revert restores the objects of revision {latest.number}, without edits."]
        if unchecked:
            notes.append("Nothing undoes what the hooks did.")
        if lost:
            notes.insert(0, f"The data of {some(lost, 3)} comes back only from a backup.")
        if not latest and source.has_crds:
            unchecked.append(leftovers.CRDS)
        return Upgrade(
            writes,
            notes,
            subject=self._ref.name,
            unchecked=list(map(self.cluster.redactor.text, unchecked)),
            inverse=inverse,
            declared=(await self.resolved()).objects,
            source=source,
            pinned=found.pinned,
            compare=self._compare_revision,
        )

    async def _compare_revision(self, number: int) -> list[Write]:
        self.cluster.forget_kinds()
        declared = await resolve(self.cluster, await self._objects(number), by_helm=True)
        return (await self.comparer.compare(declared)).writes

    def _as_upgrade(
        self, plan: Plan, draft: Upgrade, found: Difference, lost: Sequence[str]
    ) -> Plan:
        """Return the plan with what sets an upgrade apart from writes to single objects."""
        git, release = found.digests[0], self.address(self._ref)
        # A rollback brings back a deleted object, though not the data in it.
        deletes = any(write.action.destroys for write in draft.writes)
        is_lost = lost or (deletes and not draft.inverse)
        reversibility = Reversibility.IRREVERSIBLE if is_lost else Reversibility.RECOVERABLE
        desired = found.desired
        return replace(
            plan,
            changes=tuple(
                replace(change, fingerprint=git) if change.address == release else change
                for change in plan.changes
            ),
            envelope=replace(plan.envelope, reversibility=reversibility),
            digest=self.digest(plan.digest, git, desired.masked, desired.masked_hooks),
            safe=(),
        )


def _loses_data(write: Write) -> bool:
    is_deleted = write.action.destroys and (
        write.ref.kind in KINDS_WITH_DATA or write.ref.is_custom
    )
    return is_deleted or plans.loses_volumes(write)


def _with_note(change: Change, note: str) -> Change:
    return replace(change, note=one_line("; ".join(filter(None, [change.note, note]))))


def _with_plan(survey: Survey, prepared: Prepared, plan: Plan) -> PlanResult:
    return PlanResult(replace(survey, plan=plan), replace(prepared, plan=plan))
