"""The bundles that Fleet itself reports as modified or not ready."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from driftgate_adapters.backends._shared.locations import tied_to_place
from driftgate_adapters.backends._shared.observe_only import observe_only_session, observed
from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends.fleet.bundle import Bundle, bundle_of
from driftgate_adapters.backends.fleet.settings import FleetSettings
from driftgate_adapters.backends.kubernetes.cluster import Cluster, connect
from driftgate_adapters.backends.kubernetes.kubectl import Kubectl
from driftgate_adapters.backends.kubernetes.objects import MISSHAPEN, Json, name_of
from driftgate_core.errors import BackendError
from driftgate_core.model.finding import Finding
from driftgate_core.model.plan import Change
from driftgate_core.model.survey import Gap, Survey
from driftgate_core.ports.backend import Session


class FleetBackend:
    def __init__(self, settings: FleetSettings, provisions: Provisions) -> None:
        self._settings, self._provisions = settings, provisions

    @asynccontextmanager
    async def session(self) -> AsyncIterator[Session]:
        async with connect(Kubectl(self._settings, self._provisions)) as cluster:
            bundles = _Bundles(cluster, self._settings.selector, self._provisions)
            yield observe_only_session(bundles.look)


class _Bundles:
    def __init__(self, cluster: Cluster, selector: str | None, provisions: Provisions) -> None:
        self._cluster, self._digest, self._memory = cluster, provisions.digest, provisions.memory
        self._query = {"labelSelector": selector} if selector else {}

    async def _list(self, **query: str) -> list[Json]:
        cluster = self._cluster
        return await cluster.list("fleet.cattle.io/v1alpha1", "Bundle", cluster.home, **query)

    async def look(self) -> Survey:
        bundles, missed = dict[str, Bundle](), dict[str, str]()
        for item in await self._list(**self._query):
            try:
                bundles[name_of(item)] = Bundle(item, self._cluster.redactor, self._digest)
            except BackendError as error:
                missed[name_of(item)] = str(error)
            except MISSHAPEN:
                missed[name_of(item)] = "Its status isn't shaped like a bundle's."
        failures = [Gap.failure(name, why) for name, why in missed.items()]
        if failures and not bundles:
            raise BackendError("\n".join(gap.text for gap in failures))
        earlier = await self._memory.open_findings()
        unlisted = [it for it in earlier if bundle_of(it.name) not in {*bundles, *missed}]
        deleted, dropped = await self._revisit(unlisted)
        changes = [change for bundle in bundles.values() for change in bundle.changes]
        mended = [
            finding.address
            for finding in earlier
            if isinstance(finding.subject, Change)
            and (bundle := bundles.get(bundle_of(finding.address)))
            and bundle.covers(finding.address)
        ]
        survey = Survey(
            plan=observed(changes, "Fleet", "the bundle", self._digest),
            seen=frozenset([*bundles, *mended, *(change.address for change in changes)]),
            gaps=(*failures, *dropped, *(gap for each in bundles.values() for gap in each.gaps)),
            symptoms=tuple(symptom for each in bundles.values() for symptom in each.symptoms),
            health_seen=frozenset([*deleted, *(it.name for it in bundles.values() if it.clusters)]),
        )
        return await tied_to_place(survey, self._memory, lambda _: self._cluster.place)

    async def _revisit(self, findings: Sequence[Finding]) -> tuple[set[str], list[Gap]]:
        """Of the bundles that weren't listed: those that are deleted, and what stays unseen."""
        names = {bundle_of(finding.name) for finding in findings}
        existing = set(map(name_of, await self._list())) if names and self._query else set()
        drifted = {bundle_of(it.name) for it in findings if isinstance(it.subject, Change)}
        gaps = [
            Gap(f"{it}, which the selector no longer picks", it) for it in sorted(names & existing)
        ]
        gaps += (
            Gap(f"what the deleted bundle {it} left behind", it)
            for it in sorted(drifted - existing)
        )
        return names - existing, gaps
