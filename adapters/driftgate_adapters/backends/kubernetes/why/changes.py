"""What changed before a workload became unhealthy: its pod template, ConfigMaps and Secrets."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from driftgate_adapters.backends.kubernetes import edits, secrets
from driftgate_adapters.backends.kubernetes.objects import (
    Json,
    Ref,
    dig,
    is_workload,
    parse_time,
)
from driftgate_adapters.backends.kubernetes.revisions import Revision, record_kind, revisions_of
from driftgate_adapters.backends.kubernetes.why.reader import Reader
from driftgate_core.model.diagnosis import RecentChange
from driftgate_core.redaction import Redactor

_RECENT = timedelta(days=1)
_RESTARTED = "kubectl.kubernetes.io/restartedAt"
_EARLIER_NUMBERS = "deployment.kubernetes.io/revision-history"
# The fields of a pod that name a ConfigMap or a Secret, at any depth.
_REFERENCES = {
    **dict.fromkeys(("configMap", "configMapRef", "configMapKeyRef"), "ConfigMap"),
    **dict.fromkeys(("secret", "secretRef", "secretKeyRef", "nodePublishSecretRef"), "Secret"),
}


def is_recent(at: datetime | None) -> bool:
    return at is not None and datetime.now(UTC) - at < _RECENT


@dataclass(frozen=True)
class Rollout:
    """A workload's latest change of template."""

    previous: Revision
    current: Revision
    at: datetime | None
    by: str

    @property
    def edits(self) -> list[edits.Edit]:
        """The differences, without the mark that a restart leaves."""
        before, after = (_without_restart(each.template) for each in (self.previous, self.current))
        return edits.between(before, after)

    def shown(self, redactor: Redactor) -> RecentChange:
        diffs = [
            diff for edit in self.edits for diff in secrets.redacted_diffs("Pod", edit, redactor)
        ]
        summary = f"Revision {self.current.number} replaced {self.previous.number}"
        summary += "" if diffs else ", in a restart that changed nothing"
        return RecentChange(summary, self.at, self.by, tuple(diffs))


def _without_restart(template: Json) -> Json:
    """Return the template within an object, as a workload has it."""
    metadata = dict(template["metadata"])
    annotations = metadata.pop("annotations", {})
    metadata["annotations"] = {key: annotations[key] for key in annotations if key != _RESTARTED}
    whole = {"template": {**template, "metadata": metadata}}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {}, "spec": whole}


def _last_write(item: Json, *fields: str) -> tuple[datetime | None, str]:
    """Return the time and the client of the latest write by an owner of this field."""
    entries = dig(item, "metadata", "managedFields") or ()
    owners = [entry for entry in entries if dig(entry, "fieldsV1", *fields) is not None]
    newest: Json = max(reversed(owners), key=lambda entry: entry.get("time", ""), default={})
    return parse_time(newest.get("time")), newest.get("manager", "")


async def latest_rollout(reader: Reader, workload: Json | None) -> Rollout | None:
    if workload is None or not is_workload(workload):
        return None
    records = await reader.listed(record_kind(workload), Ref.of(workload).namespace)
    revisions = revisions_of(workload, records or ())
    if len(revisions) < 2:
        return None
    previous, current = revisions[-2:]
    for revision in (previous, current):
        secrets.learn_from(reader.cluster.redactor, revision.template)
    written, by = _last_write(workload, "f:spec", "f:template")
    at = written if _is_reused(current, previous) else _created(current)
    return Rollout(previous, current, at, by)


def _created(revision: Revision) -> datetime | None:
    return parse_time(revision.record["metadata"]["creationTimestamp"])


def _is_reused(current: Revision, previous: Revision) -> bool:
    """Whether it went back to an earlier template, which takes up that one's old record again."""
    if dig(current.record, "metadata", "annotations", _EARLIER_NUMBERS):
        return True
    renumbered, _ = _last_write(current.record, "f:revision")
    created = _created(current)
    return any(created and at and created < at for at in (renumbered, _created(previous)))


def _references(value: object) -> Iterator[tuple[str, str]]:
    if isinstance(value, list):
        for item in value:
            yield from _references(item)
    elif isinstance(value, dict):
        for key, inner in value.items():
            name = dig(inner, "name") or dig(inner, "secretName")
            if key in _REFERENCES and name:
                yield _REFERENCES[key], name
            yield from _references(inner)


def used_by(spec: Json, namespace: str) -> list[Ref]:
    """Return the ConfigMaps and Secrets that a pod's spec names."""
    return [Ref("v1", kind, namespace, name) for kind, name in dict.fromkeys(_references(spec))]


def of_settings(reader: Reader, used: Sequence[Json], workload: Json) -> Iterator[RecentChange]:
    """Yield the recent writes to ConfigMaps and Secrets. The cluster keeps no earlier values."""
    born = parse_time(workload["metadata"]["creationTimestamp"])
    for item in used:
        at, by = _last_write(item, "f:data")
        is_new = at == parse_time(item["metadata"]["creationTimestamp"])
        if at and born and at > born and is_recent(at):
            verb = "created" if is_new else "changed"
            yield RecentChange(f"{reader.address(item)} was {verb}", at, by)
