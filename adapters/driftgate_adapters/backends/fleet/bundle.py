"""One bundle, as Fleet's summary describes it."""

import json
from collections.abc import Iterator

from driftgate_adapters.backends.kubernetes import edits, secrets
from driftgate_adapters.backends.kubernetes.kubectl import without_input
from driftgate_adapters.backends.kubernetes.objects import Json, Ref, dig, name_of
from driftgate_core.digest import Digester
from driftgate_core.errors import BackendError
from driftgate_core.model.address import Address
from driftgate_core.model.plan import Action, Cause, Change, Diff
from driftgate_core.model.survey import Gap
from driftgate_core.model.symptom import Symptom
from driftgate_core.redaction import Redactor
from driftgate_core.text import clip, count, one_line

# Fleet stops listing a cluster's modified resources at this many.
_MAX_LISTED = 10


def bundle_of(address: str) -> str:
    return Address(address).owner


def _ref(resource: Json) -> Ref:
    return Ref(*(resource.get(key) or "" for key in ("apiVersion", "kind", "namespace", "name")))


def _lists_all(cluster: Json) -> bool:
    """Whether Fleet lists every modified resource of a cluster that isn't ready."""
    listed = len(cluster.get("modifiedStatus") or ())
    compared = cluster.get("bundleState") in ("Modified", "NotReady")
    return compared and listed < _MAX_LISTED


class Bundle:
    def __init__(self, item: Json, redactor: Redactor, digest: Digester) -> None:
        self.name, self._redactor, self._digest = name_of(item), redactor, digest
        summary, observed = (dig(item, "status", key) for key in ("summary", "observedGeneration"))
        if summary is None:
            raise BackendError("Fleet hasn't reported on it yet.")
        if observed is not None and observed < item["metadata"]["generation"]:
            raise BackendError("Fleet hasn't reported on its latest version yet.")
        # The clusters where it isn't ready, as far as Fleet names them.
        self._unready_clusters: list[Json] = summary.get("nonReadyResources") or []
        ready, self.clusters = summary.get("ready", 0), summary.get("desiredReady", 0)
        self._unnamed = max(0, self.clusters - ready - len(self._unready_clusters))
        self.changes = [
            change for cluster in self._unready_clusters for change in self._modified(cluster)
        ]
        self.gaps = [Gap(one_line(text)) for text in self._gap_texts()]
        self.symptoms: list[Symptom] = []
        if ready + (summary.get("modified", 0) if self.changes else 0) < self.clusters:
            evidence = [f"{ready} of {self.clusters} clusters are ready"]
            evidence += [
                line for cluster in self._unready_clusters for line in self._evidence(cluster)
            ]
            self.symptoms.append(Symptom(self.name, "bundle not ready", tuple(evidence[:10])))

    def covers(self, address: str) -> bool:
        """Whether the summary would list this resource if it were modified."""
        for cluster in self._unready_clusters:
            if address.endswith(one_line(f" on {cluster.get('name')}")):
                return _lists_all(cluster)
        return bool(self.clusters) and not self._unnamed

    def _gap_texts(self) -> Iterator[str]:
        if not self.clusters:
            yield f"{self.name}, which is deployed to no cluster"
        if self._unnamed:
            yield f"{self.name} on {count(self._unnamed, 'cluster')} that Fleet doesn't name"
        for cluster in self._unready_clusters:
            if not _lists_all(cluster):
                yield f"{self.name} on {cluster.get('name')}, where Fleet's list may be partial"

    def _modified(self, cluster: Json) -> Iterator[Change]:
        for resource in cluster.get("modifiedStatus") or ():
            ref, action = _ref(resource), Action.UPDATE
            if resource.get("missing") or resource.get("delete"):
                action = Action.CREATE if resource.get("missing") else Action.DELETE
            address = one_line(f"{self.name}: {ref.address('')} on {cluster.get('name')}")
            diffs = tuple(self._diffs(ref, resource.get("patch") or "{}"))
            yield Change(address, action, Cause.OUTSIDE, self._digest(address, resource), diffs)

    def _diffs(self, ref: Ref, patch: str) -> Iterator[Diff]:
        """Yield the diffs in Fleet's corrective patch.

        Fleet gives only that patch, and may have truncated it.
        """
        try:
            wanted = {**json.loads(patch), "kind": ref.kind}
        except (ValueError, TypeError):
            return
        secrets.learn_from(self._redactor, wanted)
        for edit in edits.between({}, wanted):
            for diff in secrets.redacted_diffs(ref.kind, edit, self._redactor):
                yield Diff("", None, f"{diff.path} should be {diff.after}")

    def _evidence(self, cluster: Json) -> Iterator[str]:
        if cluster.get("bundleState") == "Modified":
            return
        lines = [
            f"{cluster.get('name')} is {cluster.get('bundleState')}: {cluster.get('message') or ''}"
        ]
        for resource in cluster.get("nonReadyStatus") or ():
            why = "; ".join(dig(resource, "summary", "message") or ())
            lines.append(f"{_ref(resource).address('')}: {why}")
        for line in lines:
            yield clip(one_line(self._redactor.text(without_input(line.rstrip(": ")))), 400)
