"""The bundles that Fleet itself reports as modified or not ready."""

import json
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager

from driftgate_adapters.infra.fleet.settings import FleetSettings
from driftgate_adapters.infra.kubernetes import edits, secrets
from driftgate_adapters.infra.kubernetes.cluster import Cluster, connect
from driftgate_adapters.infra.kubernetes.kubectl import Kubectl, without_input
from driftgate_adapters.infra.kubernetes.objects import Json, Ref, dig, name_of
from driftgate_adapters.infra.observing import Observing, observed
from driftgate_adapters.infra.settings import Provisions
from driftgate_core.digest import Digester
from driftgate_core.model.plan import Action, Cause, Change, Diff
from driftgate_core.model.survey import Gap, Survey
from driftgate_core.model.symptom import Symptom
from driftgate_core.ports import Session
from driftgate_core.text import clip, one_line


class FleetBackend:
    def __init__(self, settings: FleetSettings, provisions: Provisions) -> None:
        self._settings, self._provisions = settings, provisions

    @asynccontextmanager
    async def session(self) -> AsyncIterator[Session]:
        async with connect(Kubectl(self._settings, self._provisions)) as cluster:
            yield _Bundles(cluster, self._settings.selector, self._provisions.digest)


def _ref(resource: Json) -> Ref:
    return Ref(*(resource.get(key) or "" for key in ("apiVersion", "kind", "namespace", "name")))


class _Bundles(Observing):
    def __init__(self, cluster: Cluster, selector: str | None, digest: Digester) -> None:
        self._cluster, self._digest = cluster, digest
        self._query = {"labelSelector": selector} if selector else {}

    async def plan(self, only: Sequence[str] = ()) -> Survey:
        cluster = self._cluster
        bundles = await cluster.list(
            "fleet.cattle.io/v1alpha1", "Bundle", cluster.home, **self._query
        )
        changes, symptoms, missed = list[Change](), list[Symptom](), {}
        for bundle in bundles:
            name, summary = name_of(bundle), dig(bundle, "status", "summary")
            if summary is None:
                missed[name] = "Fleet hasn't reported on it yet."
                continue
            places = summary.get("nonReadyResources") or ()
            modified = [change for place in places for change in self._modified(name, place)]
            changes += modified
            ready, wanted = summary.get("ready", 0), summary.get("desiredReady", 0)
            if ready + (summary.get("modified", 0) if modified else 0) < wanted:
                evidence = [f"{ready} of {wanted} clusters are ready"]
                evidence += [said for place in places for said in self._unready(place)]
                symptoms.append(Symptom(name, "bundle not ready", tuple(evidence[:10])))
        return Survey(
            plan=observed(changes, "Fleet", "the bundle", self._digest),
            seen=frozenset(map(name_of, bundles)),
            gaps=tuple(Gap.failure(name, why) for name, why in missed.items()),
            health_seen=frozenset(map(name_of, bundles)) - missed.keys(),
            symptoms=tuple(symptoms),
        )

    def _modified(self, bundle: str, place: Json) -> Iterator[Change]:
        for resource in place.get("modifiedStatus") or ():
            ref, action = _ref(resource), Action.UPDATE
            if resource.get("missing") or resource.get("delete"):
                action = Action.CREATE if resource.get("missing") else Action.DELETE
            address = one_line(f"{bundle}: {ref.address('')} on {place.get('name')}")
            diffs = tuple(self._diffs(ref, resource.get("patch") or "{}"))
            yield Change(address, action, Cause.OUTSIDE, self._digest(address, resource), diffs)

    def _diffs(self, ref: Ref, patch: str) -> Iterator[Diff]:
        """Fleet gives only the patch that would mend it, and may have cut that short."""
        try:
            wanted = {**json.loads(patch), "kind": ref.kind}
        except (ValueError, TypeError):
            return
        secrets.learn_from(self._cluster.redactor, wanted)
        for edit in edits.between({}, wanted):
            for diff in secrets.shown(ref.kind, edit, self._cluster.redactor):
                yield Diff("", None, f"{diff.path} should be {diff.after}")

    def _unready(self, place: Json) -> Iterator[str]:
        if place.get("bundleState") == "Modified":
            return
        said = [f"{place.get('name')} is {place.get('bundleState')}: {place.get('message') or ''}"]
        for resource in place.get("nonReadyStatus") or ():
            why = "; ".join(dig(resource, "summary", "message") or ())
            said.append(f"{_ref(resource).address('')}: {why}")
        for each in said:
            yield clip(one_line(self._cluster.redactor.text(without_input(each.rstrip(": ")))), 400)
