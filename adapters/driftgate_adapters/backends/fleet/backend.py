"""The Fleet backend, which reports the bundles that Fleet calls modified or not ready."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from driftgate_adapters.backends._shared.locations import track_locations
from driftgate_adapters.backends._shared.observe_only import observe_only_session, observed
from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends.fleet.bundle import Bundle, bundle_of
from driftgate_adapters.backends.fleet.settings import FleetSettings
from driftgate_adapters.backends.kubernetes.cluster import Cluster, connect
from driftgate_adapters.backends.kubernetes.kubectl import Kubectl
from driftgate_adapters.backends.kubernetes.objects import SHAPE_ERRORS, Json, name_of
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
            yield observe_only_session(bundles.scan)


class _Bundles:
    def __init__(self, cluster: Cluster, selector: str | None, provisions: Provisions) -> None:
        self._cluster, self._digest, self._memory = cluster, provisions.digest, provisions.memory
        self._query = {"labelSelector": selector} if selector else {}

    async def _list(self, **query: str) -> list[Json]:
        cluster = self._cluster
        return await cluster.list(
            "fleet.cattle.io/v1alpha1", "Bundle", cluster.default_namespace, **query
        )

    async def scan(self) -> Survey:
        bundles, errors = dict[str, Bundle](), dict[str, str]()
        for item in await self._list(**self._query):
            try:
                bundles[name_of(item)] = Bundle(item, self._cluster.redactor, self._digest)
            except BackendError as error:
                errors[name_of(item)] = str(error)
            except SHAPE_ERRORS:
                errors[name_of(item)] = "Its status isn't shaped like a bundle's."
        failures = [Gap.failure(name, why) for name, why in errors.items()]
        if failures and not bundles:
            raise BackendError("\n".join(gap.text for gap in failures))
        earlier = await self._memory.open_findings()
        unlisted = [
            finding for finding in earlier if bundle_of(finding.name) not in {*bundles, *errors}
        ]
        deleted, dropped = await self._check_unlisted(unlisted)
        changes = [change for bundle in bundles.values() for change in bundle.changes]
        covered = [
            finding.address
            for finding in earlier
            if isinstance(finding.subject, Change)
            and (bundle := bundles.get(bundle_of(finding.address)))
            and bundle.covers(finding.address)
        ]
        survey = Survey(
            plan=observed(changes, "Fleet", "the bundle", self._digest),
            seen=frozenset([*bundles, *covered, *(change.address for change in changes)]),
            gaps=(*failures, *dropped, *(gap for each in bundles.values() for gap in each.gaps)),
            symptoms=tuple(symptom for each in bundles.values() for symptom in each.symptoms),
            health_seen=frozenset(
                [*deleted, *(bundle.name for bundle in bundles.values() if bundle.clusters)]
            ),
        )
        return await track_locations(survey, self._memory, lambda _: self._cluster.location)

    async def _check_unlisted(self, findings: Sequence[Finding]) -> tuple[set[str], list[Gap]]:
        """Check the findings whose bundle wasn't listed.

        Return the deleted bundles, and the gaps.
        """
        names = {bundle_of(finding.name) for finding in findings}
        existing = set(map(name_of, await self._list())) if names and self._query else set()
        drifted = {
            bundle_of(finding.name) for finding in findings if isinstance(finding.subject, Change)
        }
        gaps = [
            Gap(f"{name}, which the selector no longer picks", name)
            for name in sorted(names & existing)
        ]
        gaps += (
            Gap(f"what the deleted bundle {name} left behind", name)
            for name in sorted(drifted - existing)
        )
        return names - existing, gaps
